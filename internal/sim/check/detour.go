package check

import (
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// A Variation is a way to derive more runs from a scenario.
type Variation string

// The variations. Package settletest says what each does.
const (
	FreshStart   Variation = "fresh-start"
	EarlyStep    Variation = "early-step"
	EarlyDelete  Variation = "early-delete"
	Recreate     Variation = "recreate"
	DeleteChild  Variation = "delete-child"
	EditChild    Variation = "edit-child"
	RemoveField  Variation = "remove-field"
	StaleRestart Variation = "stale-restart"
	RepeatFault  Variation = "repeat-fault"
	PairFaults   Variation = "pair-faults"
)

// AllVariations returns every variation, in the order they are tried.
func AllVariations() []Variation {
	return []Variation{FreshStart, EarlyStep, EarlyDelete, Recreate, DeleteChild, EditChild, RemoveField, StaleRestart, RepeatFault, PairFaults}
}

// detourBudget is the most runs of a seed for each variation of the steps.
const detourBudget = 16

// A detour follows the scenario as far as one Settle, and then takes steps of its own
// and ends. So the scenario's code sets up the controllers and their fakes, and none
// of its assertions sees a state that it was not written for.
type detour struct {
	variation Variation
	id, words string
	stage     int   // of that Settle
	down      bool  // the controllers do not run during the stage's own steps
	at        point // if set, the controllers are held there until play lets them go on
	// play returns what judge is to see.
	play func(r *Run) []snapshot
	// judge is called after the run, so it may play others to compare with.
	judge func(seen []snapshot) problem
	// mayNotSettle says that the steps can leave a correct controller retrying for ever.
	mayNotSettle bool
	// isFaithful, if set, reports whether the steps mean what they do in the scenario.
	isFaithful func() bool
}

// An excursion is the state of a run's detour.
type excursion struct {
	begun           bool
	seen            []snapshot
	arrived, resume chan struct{} // closed when the controllers reach the detour's point, and when they may go on
}

func (t trial) isDownIn(stage int) bool {
	return t.detour != nil && t.detour.down && t.detour.stage == stage
}

// takeDetour does not return.
func (r *Run) takeDetour(d *detour) {
	r.locked(func() { r.excursion.begun, r.traffic.injected = true, true })
	seen := d.play(r)
	r.locked(func() { r.excursion.seen = seen })
	r.cancel()
	panic(stopped{})
}

// holdForDetour keeps a write or a call waiting, if the detour's steps are to come just before it.
func (r *Run) holdForDetour(v *visit) {
	if d := r.trial.detour; d != nil && d.at == v.masked {
		close(r.excursion.arrived)
		select {
		case <-r.excursion.resume:
		case <-r.ctx.Done():
		}
	}
}

// interrupt takes steps while the controllers are held, and reports whether they got to the point.
func (r *Run) interrupt(steps []step) bool {
	select {
	case <-r.excursion.arrived:
	case <-time.After(r.timing.quiet + r.timing.patience):
		return false
	case <-r.ctx.Done():
		return false
	}
	r.noteFault("these steps come in the middle of the controller's work")
	r.repeat(steps...)
	r.sleep(r.timing.lag / 1000) // for their events to arrive
	close(r.excursion.resume)
	return true
}

// verdict returns the failure of a run that took d, unless the detour may be to blame for it.
func (d *detour) verdict(r *Run) *Failure {
	var e excursion
	r.locked(func() { e = r.excursion })
	if r.failure() == nil && e.seen != nil {
		if wrong := d.judge(e.seen); wrong.exists() {
			r.blame(wrong)
		}
	} else if f := r.failure(); f == nil || !e.begun || !f.breaks(rulePanic, rulePermission) && (d.mayNotSettle || !f.breaks(ruleUnsettled)) {
		return nil
	}
	if r.failure() == nil || d.isFaithful != nil && !d.isFaithful() {
		return nil
	}
	return r.failure()
}

// A reference returns the end of a run that others are compared with, if it has one.
// The run is played when it is first needed.
type reference func() (snapshot, bool)

func (s *search) reference(stage int, down bool, play func(*Run) snapshot) reference {
	return sync.OnceValues(func() (snapshot, bool) {
		r, err := s.play(trial{seed: s.seed, detour: &detour{stage: stage, down: down, play: func(r *Run) []snapshot { return []snapshot{play(r)} }}}, s.base)
		var seen []snapshot
		var bypassed bool // its steps came before the controllers had ever served their webhooks
		r.locked(func() { seen, bypassed = r.excursion.seen, down && stage == 0 && r.servedWebhooks })
		if bypassed || err != nil || r.failure() != nil || seen == nil {
			return snapshot{}, false
		}
		return seen[0], true
	})
}

// unseen is the reference in which the controllers are down for a stage's steps and some more.
func (s *search) unseen(stage int, more []step) reference {
	return s.reference(stage, true, func(r *Run) snapshot {
		r.repeat(more...)
		r.boot()
		return r.awaitState(nil)
	})
}

// detours returns the trials that vary the steps.
func (s *search) detours() (all []trial) {
	if s.base.followsClock {
		return nil
	}
	p := planner{search: s, stages: s.clean.stages}
	p.fresh = p.freshStarts()
	plans := map[Variation]func() []*detour{
		FreshStart: p.freshComparisons, EarlyStep: p.earlySteps, EarlyDelete: p.earlyDeletions, Recreate: p.recreations,
		DeleteChild: p.childDeletions, EditChild: p.childEdits, RemoveField: p.removals, StaleRestart: p.staleRestarts,
	}
	for _, v := range AllVariations() {
		if plans[v] == nil || !s.opts.varies(v) {
			continue
		}
		var trials []trial
		for _, d := range plans[v]() {
			d.variation = v
			trials = append(trials, trial{seed: s.seed, detour: d})
		}
		all = append(all, s.sample(trials, detourBudget)...)
	}
	return all
}

// A planner derives detours from the clean run.
type planner struct {
	*search
	stages []stage
	fresh  []reference // by stage, as far as every step can be repeated
}

// creations returns the steps of a stage that made an object which the controllers look after.
func (p planner) creations(n int) []step {
	st := p.stages[n]
	return slices.DeleteFunc(slices.Clone(st.steps), func(s step) bool { return st.opaque || s.before != nil || !st.isPrimary(s.at) })
}

// isPrimary reports whether an object of the scenario's has a child, a finalizer or a status of the controllers'.
func (s snapshot) isPrimary(at ref) bool {
	obj := s.objects[at]
	if obj == nil || s.made[at] || obj.GetDeletionTimestamp() != nil || at.Kind == "CustomResourceDefinition" {
		return false
	}
	return isCustom(obj) || len(s.childrenOf(at)) > 0 || len(obj.GetFinalizers()) > 0 && at.Kind != "PersistentVolumeClaim"
}

func isCustom(obj *unstructured.Unstructured) bool {
	return !scheme.Scheme.Recognizes(obj.GroupVersionKind())
}

// ownerOf returns the object that controls a child, if the snapshot has it.
func (s snapshot) ownerOf(child ref) (ref, bool) {
	if owner := metav1.GetControllerOfNoCopy(s.objects[child]); owner != nil {
		for at, obj := range s.objects {
			if obj.GetUID() == owner.UID && obj.GetDeletionTimestamp() == nil {
				return at, true
			}
		}
	}
	return ref{}, false
}

func (s snapshot) childrenOf(owner ref) []ref {
	return slices.DeleteFunc(s.refs(), func(child ref) bool {
		at, ok := s.ownerOf(child)
		return !ok || at != owner || !s.made[child]
	})
}
