package explain

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// A Target is the object that a diagnosis is about. Its zero value is the whole controller.
type Target struct {
	Kind schema.GroupVersionKind // filled in by the journal
	Key  types.NamespacedName
	UID  types.UID
}

// A Finding is a problem that the runtime noticed itself.
type Finding struct {
	Problem      Problem
	About        Ref // tells apart findings of one problem for one target
	Message, Fix string
	// At is when it becomes a problem, if that is later.
	At time.Time
	// Until is when it closes unless it is found again, if it has such an end.
	Until time.Time
	// UntilNextPass closes it after a pass that does not find it again. Otherwise it lasts until Resolve.
	UntilNextPass bool
	// EventTarget takes the Event of a finding about the whole controller.
	EventTarget Target
}

// A finding is a diagnosis that is open, or will be when its timer fires.
type finding struct {
	Diagnosis
	about        Ref
	target       Target
	until        time.Time // zero: no end
	lastsOnePass bool
	stale        bool // the pass under way has yet to find it again
	timer        *time.Timer
}

func (d *finding) isOpen() bool {
	return d.timer == nil && (d.until.IsZero() || time.Now().Before(d.until))
}

// Diagnose opens a diagnosis, or refreshes it without announcing it again.
func (j *Journal) Diagnose(s Target, f Finding) {
	d := &finding{about: f.About, until: f.Until, lastsOnePass: f.UntilNextPass, target: f.EventTarget}
	d.Problem, d.Message, d.Fix = f.Problem, f.Message, f.Fix
	j.mu.Lock()
	if wait := time.Until(f.At); wait > 0 {
		d.timer = time.AfterFunc(wait, func() { j.openDue(s.Key, d) })
	}
	opened := j.open(s.Key, s.UID, d)
	j.mu.Unlock()
	j.tell(opened...)
}

func (j *Journal) openDue(k key, d *finding) {
	j.mu.Lock()
	current := slices.Contains(j.diagnoses[k], d)
	d.timer, d.Since = nil, time.Now()
	j.mu.Unlock()
	if current {
		j.tell(d)
	}
}

// Resolve closes a diagnosis, if it is open.
func (j *Journal) Resolve(k key, problem Problem, about Ref) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closeWhere(k, func(d *finding) bool { return d.Problem == problem && d.about == about })
}

// open stores d in place of any diagnosis of the same problem, and returns it if it needs announcing.
func (j *Journal) open(k key, uid types.UID, d *finding) []*finding {
	d.Controller, d.Object, d.Since = j.controller, RefTo(j.kind, k), time.Now()
	if d.target.UID == "" {
		d.target = Target{Key: k, UID: uid}
	}
	d.target.Kind = j.kind
	isNews := d.isOpen()
	j.closeWhere(k, func(old *finding) bool {
		same := old.Problem == d.Problem && old.about == d.about
		if same && old.isOpen() {
			d.Since, isNews = old.Since, false
		}
		return same || old.timer == nil && !old.isOpen()
	})
	j.diagnoses[k] = append(j.diagnoses[k], d)
	if !isNews {
		return nil
	}
	return []*finding{d}
}

func (j *Journal) closeWhere(k key, closes func(*finding) bool) {
	found := j.diagnoses[k]
	if len(found) == 0 {
		return
	}
	j.diagnoses[k] = slices.DeleteFunc(found, func(d *finding) bool {
		closed := closes(d)
		if closed && d.timer != nil {
			d.timer.Stop()
		}
		return closed
	})
	if len(j.diagnoses[k]) == 0 {
		delete(j.diagnoses, k)
	}
}

// tell announces diagnoses. The lock is not held.
func (j *Journal) tell(opened ...*finding) {
	for _, d := range opened {
		j.mu.Lock()
		diagnosis, target, closed := d.Diagnosis, d.target, j.closed
		j.mu.Unlock()
		if !closed {
			j.announce(diagnosis, target)
		}
	}
}

func (j *Journal) openFor(k key) (open []Diagnosis) {
	for _, d := range j.diagnoses[k] {
		if d.isOpen() {
			open = append(open, d.Diagnosis)
		}
	}
	return open
}
