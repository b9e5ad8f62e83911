package check

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// A ref names an object.
type ref struct {
	schema.GroupKind
	types.NamespacedName
	cluster string
}

func (c *Cluster) refOf(obj *unstructured.Unstructured) ref {
	return ref{obj.GroupVersionKind().GroupKind(), types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}, c.name}
}

func (r ref) String() string {
	return r.Kind + " " + path.Join(r.Namespace, r.Name) + inCluster(r.cluster)
}

// unnamed stands for the objects beside r that the server named.
func (r ref) unnamed() ref {
	r.Name = ""
	return r
}

// A world is what a run knows of its cluster and of the outside systems.
type world struct {
	objects map[ref]*unstructured.Unstructured // never altered
	// touched holds what the controllers or the scenario wrote to, and whether that
	// was its status. Only these are compared: the rest follows from them. A ref
	// without a name stands for the objects that the server named.
	touched      map[ref]bool
	made         map[ref]bool // what the controllers created
	version      string       // the first cluster's latest resourceVersion
	outside      []*outside
	alternatives []alternative
	invariants   []invariant

	history []fact // each value that a key of a Secret took

	activeAt, settledAt time.Time
	latest              change
	frozen              bool // any change by the controllers is a failure
}

type outside struct {
	name  string
	read  func() any
	facts []fact
}

type invariant struct {
	name  string
	holds func() error
}

func newWorld() world {
	return world{objects: map[ref]*unstructured.Unstructured{}, touched: map[ref]bool{}, made: map[ref]bool{}}
}

// Invariant has holds called now, and after every change.
func (r *Run) Invariant(name string, holds func() error) {
	r.observing.Lock()
	defer r.observing.Unlock()
	r.locked(func() { r.world.invariants = append(r.world.invariants, invariant{name, holds}) })
	r.checkInvariants()
}

// Outside makes what read returns a part of the run's state.
func (r *Run) Outside(name string, read func() any) {
	r.observing.Lock()
	defer r.observing.Unlock()
	o := &outside{name: name, read: read}
	o.facts = r.readOutside(o)
	r.locked(func() { r.world.outside = append(r.world.outside, o) })
}

// touch returns the object that a write is aimed at, and has the run follow it.
func (r *Run) touch(req faults.Request) ref {
	c := r.clusterAt(req.Host)
	res, ok := c.follow(req.Group, req.Resource)
	if !ok { // a review, which is not stored, or a mistake, which the server will refuse
		return ref{}
	}
	target := ref{res.kind.GroupKind(), types.NamespacedName{Namespace: req.Namespace, Name: req.Name}, c.name}
	r.locked(func() { r.world.touched[target] = r.world.touched[target] || req.Subresource == "status" })
	return target
}

func (w *world) isTouched(at ref, obj *unstructured.Unstructured) bool {
	_, named := w.touched[at]
	_, generated := w.touched[at.unnamed()]
	return named || generated && obj.GetGenerateName() != ""
}

// observe catches up with all that has changed.
func (r *Run) observe() {
	for _, c := range r.allClusters() {
		c.server.catchUp()
	}
	r.observeOutside(nil)
}

// take notes that the object at a ref is now obj, or gone if that is nil. The
// caller holds observing, and checks the invariants if anything changed.
func (r *Run) take(at ref, obj *unstructured.Unstructured) (changed bool) {
	if at.Kind == "Event" && isHousekeeping(at.Group, "events") || at.Kind == "Lease" && isHousekeeping(at.Group, "leases") {
		r.locked(func() {
			r.putLocked(at, obj)
			r.traffic.refused = r.traffic.refused || obj != nil && obj.Object["type"] == "Warning"
		})
		return false
	}
	skip := skipping(r.checker.opts.Ignored, at.Kind)
	r.mu.Lock()
	w := &r.world
	old := w.objects[at]
	r.putLocked(at, obj)
	if !w.isTouched(at, cmp.Or(obj, old)) {
		if !slices.Contains(skip, "") {
			w.activeAt, w.latest = time.Now(), change{where: at.Kind, detail: "  " + at.String() + ", by the cluster"}
		}
		r.mu.Unlock()
		return true
	}
	after := objectFacts(at, obj, false, skip...)
	c := changeOf(objectFacts(at, old, false, skip...), after, true)
	w.history = append(w.history, slices.DeleteFunc(after, func(f fact) bool { return !f.isSecretData() })...)
	cause := r.traffic.causeOf(at)
	switch {
	case cause == nil && c.exists():
		r.story.add(byCluster, at.String()).outcome = c.summary
	case cause != nil && cause.line.by == byTest && (old != nil || obj != nil):
		r.noteStepLocked(cause, step{at, old, obj})
	case cause != nil && old == nil:
		w.made[at] = true
	}
	r.mu.Unlock()
	r.changed(c, cause)
	return true
}

func (r *Run) putLocked(at ref, obj *unstructured.Unstructured) {
	w := &r.world
	if obj == nil {
		delete(w.objects, at)
		return
	}
	w.objects[at] = obj
	if at.cluster == "" {
		w.version = obj.GetResourceVersion()
	}
	r.checker.secrets.Add(obj)
	r.checker.secrets.Public(obj)
	r.checker.secrets.PublicKind(obj.GroupVersionKind())
}

// causeOf returns the write under way that is aimed at an object, if there is one.
func (t *traffic) causeOf(at ref) *visit {
	for _, v := range t.pending {
		if !v.changed && (v.target == at || v.target == at.unnamed()) {
			return v
		}
	}
	return nil
}

// changed notes a change, and the write or call that made it, if any did.
func (r *Run) changed(c change, cause *visit) {
	if !c.exists() {
		return
	}
	r.mu.Lock()
	r.world.activeAt, r.world.latest = time.Now(), c
	if cause != nil {
		cause.changed, cause.line.outcome = true, c.summary
	}
	forbidden := r.world.frozen && cause != nil
	r.mu.Unlock()
	if forbidden {
		r.failWith(newProblem(ruleUnstable, c.where, "A further pass changes what had settled.\n%s%s", c.detail, r.checker.ignoreHint(c.facts)))
	}
}

// observeOutside reads the outside systems, after the call of a visit or at any other time.
func (r *Run) observeOutside(cause *visit) {
	r.observing.Lock()
	defer r.observing.Unlock()
	var systems []*outside
	r.locked(func() { systems = r.world.outside })
	for _, o := range systems {
		facts := r.readOutside(o)
		c := changeOf(o.facts, facts, false)
		r.locked(func() { o.facts = facts })
		if c.exists() {
			c.summary += " changed"
			r.changed(c, cause)
		}
	}
	if cause != nil || len(systems) > 0 {
		r.checkInvariants()
	}
}

func (r *Run) readOutside(o *outside) (facts []fact) {
	r.guard("The function given to Outside", func() {
		var value any
		encoded, err := json.Marshal(o.read())
		if err == nil {
			decoder := json.NewDecoder(strings.NewReader(string(encoded)))
			decoder.UseNumber()
			err = decoder.Decode(&value)
		}
		if err != nil {
			r.Fatalf("The outside state %q must be a value that encoding/json can encode: %v", o.name, err)
		}
		facts = outsideFacts(o.name, value, skipping(r.checker.opts.Ignored, o.name))
	})
	return facts
}

// checkInvariants needs observing held.
func (r *Run) checkInvariants() {
	var invariants []invariant
	r.locked(func() {
		if !r.excursion.begun { // they were written for the scenario's own steps
			invariants = r.world.invariants
		}
	})
	for _, inv := range invariants {
		if r.ctx.Err() != nil {
			return
		}
		r.guard("An invariant", func() {
			if err := inv.holds(); err != nil {
				r.failWith(newProblem("invariant", inv.name, "The invariant %q is broken: %v", inv.name, err))
			}
		})
	}
}

// list returns the objects of a kind, by namespace and name. They are not the caller's to alter.
func (c *Cluster) list(kind schema.GroupKind) (objects []*unstructured.Unstructured) {
	r := c.Run
	r.mu.Lock()
	defer r.mu.Unlock()
	refs := slices.DeleteFunc(slices.Collect(maps.Keys(r.world.objects)), func(at ref) bool { return at.GroupKind != kind || at.cluster != c.name })
	slices.SortFunc(refs, func(a, b ref) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)) })
	for _, at := range refs {
		objects = append(objects, r.world.objects[at])
	}
	return objects
}
