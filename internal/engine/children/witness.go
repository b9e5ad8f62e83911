package children

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// When an owner is deleted with orphan propagation, the garbage collector strips the references
// to it and then removes its orphan finalizer, often before a pass has seen that. So an owner
// with children beyond the collector's reach has a witness: an object beside it, with a
// reference to it. If the witness has lost that reference, the children are to be orphaned.
//
// It is a ControllerRevision, which nothing acts on unless it has labels.
const (
	witnessOf = owner.Domain + "/witness-of" // an annotation: the owner's UID, which voids a witness from before a restore
	// witnessRecheck is how long a pass trusts an earlier one's look at the witness, whose kind is not watched.
	witnessRecheck = time.Hour
	witnessRetry   = 5 * time.Minute
)

func (s *Set) witnessKey(r owner.Record) object.Key {
	sum := sha256.Sum256([]byte(string(s.owner.ID()) + "\x00" + s.Names.Record))
	return object.Key{Namespace: cmp.Or(s.owner.Namespace, r.WitnessIn), Name: fmt.Sprintf("%s-witness-%x", s.Controller, sum[:8])}
}

// readWitness returns nil if there is none.
func (s *Set) readWitness(ctx context.Context, r owner.Record) (object.Object, error) {
	read := cache.Read{Kind: appsv1.SchemeGroupVersion.WithKind("ControllerRevision"), Like: &metav1.PartialObjectMetadata{}, Live: true}
	obj, err := s.cluster.Cache.Get(ctx, read, s.witnessKey(r))
	if err != nil {
		if apierrors.IsNotFound(err) {
			err = nil
		}
		return nil, err
	}
	return obj.(object.Object), nil
}

// ensureWitness is called under stateMu. An operator that may not make a witness works on without one.
func (s *Set) ensureWitness(ctx context.Context) error {
	m := s.Memory
	m.mu.Lock()
	due := m.witnessDue
	m.mu.Unlock()
	if time.Now().Before(due) || s.Primary.Terminating() || s.Client.DryRun {
		return nil
	}
	due = time.Now().Add(witnessRecheck)
	if err := s.mendWitness(ctx); isDenial(err) {
		due = time.Now().Add(witnessRetry)
		s.Warn("NoWitness", fmt.Sprintf("Deleting this object with orphan propagation while the operator is down may delete its children elsewhere; let the operator get, create and delete controllerrevisions.apps: %v", err))
	} else if err != nil {
		return fmt.Errorf("making the witness of orphaning: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.witnessDue = due
	return nil
}

func (s *Set) mendWitness(ctx context.Context) error {
	old, err := s.readWitness(ctx, s.state.Record)
	if err != nil || old != nil && owner.Refers(old, s.owner.UID) && old.GetAnnotations()[witnessOf] == string(s.owner.UID) {
		return err
	}
	if old != nil {
		if err := s.confirmOwner(ctx); err != nil { // or it may be telling of a deletion that this pass has yet to hear of
			return err
		}
		if err := s.Client.Delete(ctx, old, access.WriteOptions{Call: "Delete"}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	key, witness := s.witnessKey(s.state.Record), &unstructured.Unstructured{Object: patch.Object{"apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": int64(1), "data": patch.Object{}}}
	witness.SetNamespace(key.Namespace)
	witness.SetName(key.Name)
	witness.SetAnnotations(map[string]string{witnessOf: string(s.owner.UID)})
	witness.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: s.owner.APIVersion, Kind: s.owner.Kind, Name: s.owner.Name, UID: s.owner.UID}})
	return s.Client.Create(ctx, witness, access.WriteOptions{Call: "Create"})
}

// ObserveOwner takes in a change to an owner, under a store's lock. The watch shows every version
// of it, so while the operator runs it sees the orphan finalizer even if no pass does.
func (p *Parent) ObserveOwner(c cache.Change) {
	if c.Old != nil && (c.New == nil || c.New.UID() != c.Old.UID()) {
		p.orphaning.Delete(c.Old.UID())
	}
	if c.New == nil || !c.New.Terminating() || !p.HasChildren() {
		return
	}
	obj, err := c.Store.DecodeCold(c.New, &metav1.PartialObjectMetadata{})
	if err == nil && hasOrphanFinalizer(obj.(metav1.Object)) {
		p.orphaning.Store(c.New.UID(), nil)
	}
}

func hasOrphanFinalizer(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

func (s *Set) sawOrphanFinalizer() bool {
	_, seen := s.orphaning.Load(s.owner.UID)
	return seen || hasOrphanFinalizer(s.Primary.Read)
}

// orphaned reports whether the owner is being deleted with orphan propagation. The collector
// strips the witness before it removes the finalizer, so one of the two always shows it.
// A witness that has gone was deleted by foreground propagation.
func (s *Set) orphaned(ctx context.Context) (bool, error) {
	if s.sawOrphanFinalizer() || !s.Primary.Terminating() || !s.record().Witness {
		return s.sawOrphanFinalizer(), nil
	}
	witness, err := s.readWitness(ctx, s.record())
	if err != nil && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("reading the witness of orphaning: %w", err)
	}
	return witness != nil && witness.GetAnnotations()[witnessOf] == string(s.owner.UID) && !owner.Refers(witness, s.owner.UID), nil
}

// Orphaned reports whether the owner was deleted with orphan propagation, for code that deletes children itself.
func (s *Set) Orphaned(ctx context.Context) (bool, error) { return s.orphaned(ctx) }

// deleteWitness is for when no child needs it any more. An orphaned one would stay for ever.
func (s *Set) deleteWitness(ctx context.Context) error {
	if !s.record().Witness {
		return nil
	}
	key, witness := s.witnessKey(s.record()), &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ControllerRevision"}}
	witness.Namespace, witness.Name = key.Namespace, key.Name
	if err := s.Client.Delete(ctx, witness, access.WriteOptions{Call: "Delete"}); err != nil && !apierrors.IsNotFound(err) && !isDenial(err) {
		return fmt.Errorf("deleting the witness of orphaning: %w", err)
	}
	s.Memory.mu.Lock()
	defer s.Memory.mu.Unlock()
	s.Memory.witnessDue = time.Time{}
	return nil
}
