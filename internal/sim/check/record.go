package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// A record is what is kept of a run.
type record struct {
	stages   []stage
	visits   []*visit
	history  []fact
	complete bool // the scenario came to its end
}

// A stage is the steps before one Settle, and where they led.
type stage struct {
	script
	snapshot
}

// A snapshot is a run at one moment.
type snapshot struct {
	state   state                              // what is to be the same in every run
	objects map[ref]*unstructured.Unstructured // that the state is of
	made    map[ref]bool                       // by the controllers
	outcome string                             // the alternatives that hold
	version string                             // the first cluster's resourceVersion
	refused bool                               // since the last Settle, a write was invalid or forbidden, or a Warning was emitted
	elapsed time.Duration
}

func (r *Run) record() record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return record{slices.Clone(r.stages), slices.Clone(r.traffic.visits), slices.Clone(r.world.history), r.complete}
}

func (r *Run) snapshot() snapshot {
	s := snapshot{objects: map[ref]*unstructured.Unstructured{}, outcome: r.outcome()}
	r.mu.Lock()
	defer r.mu.Unlock()
	w := &r.world
	s.made, s.version, s.refused, s.elapsed = maps.Clone(w.made), w.version, r.traffic.refused, time.Since(r.story.start)
	for at, obj := range w.objects {
		skip := skipping(r.checker.opts.Ignored, at.Kind)
		if !w.isTouched(at, obj) {
			// A StatefulSet's claims outlive it, so one that a controller failed to delete must show.
			if at.Group == corev1.GroupName && at.Kind == "PersistentVolumeClaim" && !slices.Contains(skip, "") {
				s.objects[at], s.state = obj, append(s.state, fact{object: at.String(), path: namePath, value: at.Name})
			}
			continue
		}
		// The status of a built-in kind tells of the path taken, as in a Deployment's revisions.
		if scheme.Scheme.Recognizes(obj.GroupVersionKind()) && !w.touched[at] {
			skip = append(skip, "status")
		}
		if facts := objectFacts(at, obj, true, skip...); len(facts) > 0 {
			s.objects[at], s.state = obj, append(s.state, facts...)
		}
	}
	for _, o := range w.outside {
		s.state = append(s.state, o.facts...)
	}
	slices.SortStableFunc(s.state, func(a, b fact) int { return cmp.Compare(a.object, b.object) })
	return s
}

// refs returns the objects in a fixed order.
func (s snapshot) refs() []ref {
	return slices.SortedFunc(maps.Keys(s.objects), func(a, b ref) int { return cmp.Compare(a.String(), b.String()) })
}

// An alternative is an outcome that the scenario allows besides the clean run's.
type alternative struct {
	name  string
	holds func() bool
}

// Allow lets runs differ from a Settle at which they disagree on holds.
func (r *Run) Allow(name string, holds func() bool) {
	if name == "" || holds == nil {
		r.Fatalf("Allow needs a name for the outcome, and a function that recognises it.")
	}
	r.locked(func() { r.world.alternatives = append(r.world.alternatives, alternative{name, holds}) })
}

func (r *Run) outcome() string {
	var all []alternative
	r.locked(func() { all = r.world.alternatives })
	var names []string
	for _, a := range all {
		if a.holds() {
			names = append(names, a.name)
		}
	}
	return strings.Join(names, ", ")
}
