package children

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// unreferenced indexes a controller's cached children that have no owner reference, by the ID
// of their owner. After a restore, nothing else leads to a child that no pass names.
type unreferenced struct {
	mu      sync.Mutex
	byOwner map[owner.ID]map[childKey]unreferencedChild
	owners  map[childKey]owner.ID
	swept   int // how many the last sweep left
}

// minSweep is how many children are too few to sweep.
const minSweep = 256

type childKey struct {
	kind schema.GroupVersionKind
	key  object.Key
}

type unreferencedChild struct {
	childKey
	store    *store.Store // that it was seen in
	marker   types.UID    // of the owner that its marker names, if it has one
	retained bool
	orphaned bool // the garbage collector or a pass cut it loose on purpose
}

// set files c under id, or nowhere if that is empty.
func (x *unreferenced) set(id owner.ID, c unreferencedChild) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.removeLocked(c.childKey); id == "" {
		return
	}
	if len(x.owners) >= max(2*x.swept, minSweep) {
		x.sweepLocked()
	}
	if x.owners == nil {
		x.byOwner, x.owners = map[owner.ID]map[childKey]unreferencedChild{}, map[childKey]owner.ID{}
	}
	if x.byOwner[id] == nil {
		x.byOwner[id] = map[childKey]unreferencedChild{}
	}
	x.byOwner[id][c.childKey], x.owners[c.childKey] = c, id
}

func (x *unreferenced) removeLocked(key childKey) {
	if old, ok := x.owners[key]; ok {
		delete(x.owners, key)
		if delete(x.byOwner[old], key); len(x.byOwner[old]) == 0 {
			delete(x.byOwner, old)
		}
	}
}

// sweepLocked removes the children whose watch has stopped, since nothing will report their deletion.
func (x *unreferenced) sweepLocked() {
	for key, id := range x.owners {
		if x.byOwner[id][key].store.Cleared() {
			x.removeLocked(key)
		}
	}
	x.swept = len(x.owners)
}

func (x *unreferenced) of(id owner.ID) []unreferencedChild {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.SortedFunc(maps.Values(x.byOwner[id]), func(a, b unreferencedChild) int {
		return cmp.Or(cmp.Compare(a.kind.Kind, b.kind.Kind), cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
	})
}

// Observe takes in a change to an object of a kind that the controller may own. If that is a
// child which no reference or marker of a known owner leads to, it returns the ID of the
// owner to wake. known reports whether a UID is an owner's. It is called under a store's lock.
func (p *Parent) Observe(c cache.Change, known func(types.UID) bool) (wake owner.ID) {
	id, child := owner.ID(""), unreferencedChild{childKey: childKey{c.Kind, c.Entry().Key()}}
	if obj := withoutReference(c); obj != nil {
		id, child = p.describeUnreferenced(c.Kind, obj)
		child.store = c.Store
	}
	if p.unreferenced.set(id, child); child.orphaned || !c.Initial && known(child.marker) {
		return ""
	}
	return id
}

// withoutReference returns the changed object if it may be a child without an owner reference. It decodes no other.
func withoutReference(c cache.Change) metav1.Object {
	if c.New == nil {
		return nil
	}
	if _, marked := c.New.Label(owner.Label); !marked && len(c.New.Owners()) > 0 {
		return nil
	}
	if raw, err := c.New.Raw(); err != nil || !bytes.Contains(raw.Data, []byte(owner.HashPrefix)) {
		return nil
	}
	obj, err := c.Store.DecodeCold(c.New, &metav1.PartialObjectMetadata{})
	if err != nil || metav1.GetControllerOfNoCopy(obj.(metav1.Object)) != nil {
		return nil
	}
	return obj.(metav1.Object)
}

// describeUnreferenced returns an empty ID unless the controller made obj.
func (p *Parent) describeUnreferenced(kind schema.GroupVersionKind, obj metav1.Object) (id owner.ID, c unreferencedChild) {
	marker, marked := owner.MarkerOf(kind.GroupKind(), obj)
	stamp, stamped := owner.Stamps(kind.GroupKind(), obj)[p.Controller]
	c = unreferencedChild{
		childKey: childKey{kind, object.KeyOf(obj)}, marker: marker.UID, retained: marker.Retain || stamp.Retain,
		orphaned: !marked && p.HasEntry(obj) && !p.SetReference(obj),
	}
	switch {
	case stamped && (stamp.Operator != p.Operator || stamp.Site != ""):
	case marked && obj.GetAnnotations()[owner.HashPrefix+p.Controller] != "":
		id = marker.ID()
	case stamped && !marked:
		id = stamp.Owner
	}
	return id, c
}

// readUnreferenced returns nil if u has gone from the cache.
func (s *Set) readUnreferenced(ctx context.Context, u unreferencedChild) (*child, error) {
	resource, err := s.cluster.Wire.Resolve(ctx, u.kind)
	if err == nil {
		obj, getErr := s.cluster.Cache.Get(ctx, cache.Read{Kind: u.kind, Like: &metav1.PartialObjectMetadata{}}, u.key)
		if err = getErr; err == nil {
			return &child{obj.(*metav1.PartialObjectMetadata), resource}, nil
		}
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || s.hasLeft(u.kind.GroupKind(), u.key.Namespace) { // while it was not watched
		s.unreferenced.set("", u)
		return nil, nil
	}
	return nil, err
}

// Prepare brings the owner's children up to date with it before the user's function runs: it
// ties restored ones to it again, and records the runs that have finished.
func (s *Set) Prepare(ctx context.Context) error {
	var errs []error
	s.stateMu.Lock()
	s.state = s.Primary.StateOf(s.Primary.Working, s.Names) // which may have gained its finalizer since Begin
	if s.state.Finalizer && s.state.Record.Witness {
		errs = append(errs, s.ensureWitness(ctx))
	}
	s.stateMu.Unlock()
	for _, u := range s.unreferenced.of(s.owner.ID()) {
		if !u.orphaned { // which waits until a pass asks for it by name
			errs = append(errs, s.reclaim(ctx, u))
		}
	}
	return errors.Join(append(errs, s.observeRuns(ctx))...)
}

func (s *Set) reclaim(ctx context.Context, u unreferencedChild) error {
	if u.marker == s.owner.UID {
		return s.hold(ctx, u.kind, u.key.Namespace, u.retained, false) // the inventory may lack it
	}
	c, err := s.readUnreferenced(ctx, u)
	if c == nil || c.DeletionTimestamp != nil {
		return err
	}
	kind := u.kind.GroupKind()
	if facts, _ := s.claimFacts(kind, c); decideClaim(facts) != claimReclaim {
		return nil
	}
	if err := s.hold(ctx, u.kind, u.key.Namespace, u.retained, false); err != nil {
		return err
	}
	// The write first confirms that the owner is alive.
	_, err = s.editMetadata(ctx, u.kind, c, func(child metav1.Object) error {
		return s.mendTie(kind, child, s.retained(owner.Stamps(kind, child), u.retained))
	})
	return err
}
