package property

import (
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// A model knows what the story has asked for, what each pass has done, and every stored change.
// It judges each change as it is stored, and the whole cluster whenever that has come to rest.
type model struct {
	finalizes map[string]bool // the controllers that have a Finalize, and an outside resource for it to clean up
	began     time.Time

	mu        sync.Mutex
	owners    []*owner // by serial
	byUID     map[types.UID]*owner
	objects   map[ref]*record
	tokens    map[string]*tenure
	restoring bool
	activity  int // grows with each change and fault
	story     []line
	problem   *line // the first
}

// A line of the story is about one object, or about none.
type line struct {
	about ref
	text  string
}

// An owner is one parent, from its creation to its deletion, through any restores.
type owner struct {
	name     string
	serial   int
	plans    map[string]Plan            // only the story's goroutine uses it
	deletion metav1.DeletionPropagation // once it has been asked for
	gone     bool
	tenures  map[string]*tenure // by controller
}

func (o *owner) String() string { return fmt.Sprintf("%s#%d", o.name, o.serial) }

// A tenure is one controller's dealings with one owner.
type tenure struct {
	latest    *pass
	tried     map[ref]bool // what any pass has tried to ensure
	finalized bool         // since the latest pass
	token     string       // of the outside resource, while there is one
	adrift    bool         // the owner was restored, and the controller has had no chance to take its children back
}

// A record is what the model knows of an object that is, or might be taken for, a child.
type record struct {
	at         ref
	stored     *unstructured.Unstructured
	holder     *owner // nil if it was never a child
	retainedBy []string
	retained   bool            // since before its holder was deleted
	everShared bool            // with somebody else's owner reference
	late       bool            // it became the holder's when that was already being deleted
	inherited  map[string]bool // controllers whose key is from a former holder's time
}

// keys returns the controllers whose key obj has.
func (r *record) keys(obj *unstructured.Unstructured) []string {
	return slices.DeleteFunc(controllers(), func(controller string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(obj.Object, r.at.keyOf(controller)...)
		return !found
	})
}

func (r *record) has(controller string) bool { return slices.Contains(r.keys(r.stored), controller) }

func (r *record) isAdrift() bool {
	return slices.ContainsFunc(r.keys(r.stored), func(controller string) bool { return r.holder.tenures[controller].adrift })
}

func newModel(finalizes map[string]bool) *model {
	return &model{finalizes: finalizes, began: time.Now(), byUID: map[types.UID]*owner{}, objects: map[ref]*record{}, tokens: map[string]*tenure{}}
}

func (m *model) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *model) tellLocked(about ref, format string, args ...any) {
	m.activity++
	m.story = append(m.story, line{about, fmt.Sprintf("%9.3fs  ", time.Since(m.began).Seconds()) + fmt.Sprintf(format, args...)})
}

func (m *model) tell(about ref, format string, args ...any) {
	m.locked(func() { m.tellLocked(about, format, args...) })
}

func (m *model) failLocked(about ref, format string, args ...any) {
	if m.problem == nil {
		m.problem = &line{about, fmt.Sprintf(format, args...)}
		m.tellLocked(ref{}, "that is where it goes wrong")
	}
}

func (m *model) newOwner(name string, plans map[string]Plan) *owner {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := &owner{name: name, serial: len(m.owners) + 1, plans: plans, tenures: map[string]*tenure{}}
	for _, controller := range controllers() {
		o.tenures[controller] = &tenure{tried: map[ref]bool{}}
	}
	m.owners = append(m.owners, o)
	return o
}

// pruning is how much of what a pass did not ensure may go.
type pruning int

const (
	pruneNothing pruning = iota
	pruneDataless
	pruneAll
)

// A pass is one call of Reconcile.
type pass struct {
	model      *model
	owner      *owner
	controller string
	results    map[ref]error // of each Ensure
	allows     pruning       // nothing, until it calls Prune
}

func (m *model) beginPass(parent *Parent, controller, token string) *pass {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := m.owners[parent.Spec.Serial-1]
	t := o.tenures[controller]
	t.latest, t.finalized = &pass{model: m, owner: o, controller: controller, results: map[ref]error{}}, false
	if m.finalizes[controller] {
		m.checkTokenLocked(o, controller, token)
		t.token, m.tokens[token] = token, t
	}
	return t.latest
}

func (m *model) finalized(parent *Parent, controller, token string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := m.owners[parent.Spec.Serial-1]
	m.tellLocked(ref{}, "%s's Finalize of %s returns", controller, o)
	m.checkTokenLocked(o, controller, token)
	o.tenures[controller].finalized, o.tenures[controller].token = true, ""
}

func (m *model) checkTokenLocked(o *owner, controller, token string) {
	switch t := o.tenures[controller]; {
	case t.token != "" && t.token != token:
		m.failLocked(ref{}, "An idempotency key changed while its outside resource exists: %s's, for %s.", controller, o)
	case m.tokens[token] != nil && m.tokens[token] != t:
		m.failLocked(ref{}, "An idempotency key is another parent's too: %s's, for %s.", controller, o)
	}
}

func (p *pass) ensure(s slot, at ref, ensure func() error) error {
	m := p.model
	m.locked(func() { p.results[at], p.owner.tenures[p.controller].tried[at] = errCrashed, true })
	err := ensure()
	m.mu.Lock()
	defer m.mu.Unlock()
	p.results[at] = err
	if r := m.objects[at]; err == nil && r != nil && r.holder == p.owner && r.has(p.controller) {
		delete(r.inherited, p.controller)
		r.retained = r.retained || slices.Contains(s.retainedBy, p.controller) && p.owner.deletion == ""
	}
	return err
}

func (p *pass) allow(pruning pruning) { p.model.locked(func() { p.allows = pruning }) }

// drops reports whether the pass has given up the child at a place.
func (p *pass) drops(at ref) bool {
	if p == nil {
		return false
	}
	_, tried := p.results[at]
	return !tried && (p.allows == pruneAll || p.allows == pruneDataless && !at.holdsData())
}
