// Package children makes, repairs and deletes the children of an owner. It keeps three rules.
//
// A child matches its intent. When Ensure returns nil, each field that the intent sets holds
// its value, each that it no longer sets is as a fresh create would leave it, and what others
// added has stayed unless it clashed.
//
// A child is deleted only when it is certainly unwanted. Every deletion is decided by
// decideRemoval, and in doubt there is none.
//
// Identity survives a restore. A child belongs to whichever object has the kind,
// namespace and name of the owner that it was made for.
//
// The decisions are pure functions of facts, in decide.go. The rest gathers the facts and acts.
package children

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/primary"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// A Parent is one controller, as its children know it. It is safe for concurrent use.
type Parent struct {
	intent.Manager
	Operator string
	Former   []string // field managers whose fields it takes over
	Names    primary.Names
	Owns     []schema.GroupVersionKind
	OwnsAny  bool
	Skipped  func() // is called for each Ensure that has nothing to send

	unreferenced unreferenced
	orphaning    sync.Map // the UIDs of the owners that were seen with the orphan finalizer
}

// MayOwn reports whether objects of kind can be children.
func (p *Parent) MayOwn(kind schema.GroupVersionKind) bool {
	return p.OwnsAny || slices.Contains(p.Owns, kind)
}

// HasChildren reports whether the controller can have any.
func (p *Parent) HasChildren() bool { return p.OwnsAny || len(p.Owns) > 0 }

// A Pass is what a Set needs of the pass that it serves.
type Pass struct {
	Client  *access.Client
	Primary *primary.Object
	// FirstUID is the UID that the owner had before any restore.
	FirstUID types.UID
	Run      *track.Run
	Trace    *explain.Trace
	Memory   *Memory
	Warn     func(reason, message string) // emits an Event
	// Unreadable is told of a child in the operator's own cluster that could not be read.
	Unreadable func(schema.GroupVersionKind, error)
	// Visit returns the owner's children in a target. Its error is a NotFound only if the kubeconfig's Secret has gone.
	Visit func(context.Context, owner.Target) (*Set, error)
}

// A family is all the children of one owner, during one pass.
type family struct {
	*Parent
	Pass
	owner owner.Owner
	home  *Set

	stateMu sync.Mutex // held across writes to the owner, so that goroutines do not repeat them
	state   primary.State

	visits visits
}

// A Set is the part of a family that is in one site. It is safe for concurrent use.
type Set struct {
	*family
	// Client has the site's cluster and rights. Only the home set's writes to the owner.
	Client  *access.Client
	cluster *cluster.Cluster
	site    owner.Site // zero at home
	siteID  string
	notes   notes
}

// Begin returns the children of the pass's object in the operator's own cluster. It leads to the others.
func (p *Parent) Begin(pass Pass) *Set {
	pass.Memory.begin(pass.Primary.Owner.UID)
	f := &family{Parent: p, Pass: pass, owner: pass.Primary.Owner, state: pass.Primary.StateOf(pass.Primary.Working, p.Names)}
	f.home = &Set{family: f, Client: pass.Client, cluster: pass.Client.Cluster}
	return f.home
}

// Own makes the owner the controller of child, which the user goes on to write.
func (s *Set) Own(child object.Object) error {
	kind, err := s.kindOf("Own", child)
	if err != nil {
		return err
	}
	child.SetNamespace(cmp.Or(child.GetNamespace(), s.owner.Namespace))
	if s.site.IsRemote() {
		return fmt.Errorf("an owner reference cannot reach from another cluster to %s; use Ensure for such a child", s.owner)
	}
	if !s.owner.CanReference(child) {
		return fmt.Errorf("an owner reference cannot reach from namespace %q to %s; use Ensure for such a child", child.GetNamespace(), s.owner)
	}
	if !slices.Contains(s.Owns, kind) {
		s.Run.Keep(s.home.cluster.Cache, kind, child.GetNamespace()) // no read or inventory leads back to such a child
	}
	return s.owner.Reference(child)
}

func (s *Set) kindOf(call string, child object.Object) (schema.GroupVersionKind, error) {
	kind, err := s.cluster.Kinds.Of(child)
	if err == nil && !s.MayOwn(kind) {
		err = fmt.Errorf("%s of a %s (%s), which controller %q does not own; add it to Controller.Owns", call, kind.Kind, kind.GroupVersion(), s.Controller)
	}
	return kind, err
}

// BeginWrite stops a write that would tie an object to the owner in a way that ends badly.
func (s *Set) BeginWrite(ctx context.Context, wr *access.Write) error {
	o, old := s.owner, wr.Record.Effect.Old
	wr.Record.Child = slices.Contains(s.Owns, wr.Resource.Kind) || s.OwnsAny && (wr.Options.Call == ensureCall || owner.Refers(wr.Object, o.UID))
	if s.site.IsRemote() && owner.Refers(wr.Object, o.UID) && wr.Method != http.MethodDelete {
		return fmt.Errorf("%s refers to %s, which is in another cluster, so it would be garbage-collected; use Ensure, and set no owner reference", wr.Target(), o)
	}
	if wr.Method == http.MethodDelete || wr.Subresource != "" || wr.Options.Probe {
		return nil
	}
	if ref := metav1.GetControllerOfNoCopy(wr.Object); wr.Record.Child && ref != nil && ref.UID == o.UID && o.Namespace != "" && !wr.Resource.Namespaced {
		// Own cannot know the child's scope, and the garbage collector would never collect it.
		return fmt.Errorf("an owner reference cannot reach from %s, at cluster scope, to %s; use Ensure for such a child", wr.Target(), o)
	}
	switch {
	case wr.Method == http.MethodPost:
		return s.confirmOwnerIfInDoubt(ctx)
	case wr.Record.Child && old != nil && old.UID() != o.UID && !slices.Contains(old.Owners(), o.UID) && bytes.Contains(wr.Body, []byte(o.UID)):
		return s.confirmOwner(ctx) // adopting an orphan of a deleted owner has the garbage collector delete it
	}
	return nil
}

// confirmOwner asks the server whether the owner is still alive, before it is given
// a child. The garbage collector may know of a deletion before our watch does.
func (s *Set) confirmOwner(ctx context.Context) error {
	return s.Run.ConfirmOwner(func() error { return s.Primary.Confirm(ctx, s.home.Client) })
}

// confirmOwnerIfInDoubt is confirmOwner if a child has gone since it was last done.
func (s *Set) confirmOwnerIfInDoubt(ctx context.Context) error {
	if s.Run.LostChildren() == 0 {
		return nil
	}
	return s.confirmOwner(ctx)
}

// recordUnsent puts a write that was not made in the record of the pass.
func (s *Set) recordUnsent(verb string, kind schema.GroupVersionKind, key object.Key, result, why string) {
	s.Trace.Wrote(explain.Written{Write: explain.Write{Verb: verb, Object: explain.RefIn(s.cluster.Cache, kind, key), Result: result, Error: why}})
}
