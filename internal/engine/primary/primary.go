// Package primary holds the object that a pass is for, and makes the runtime's
// writes to it. Each patches a difference, under the resourceVersion that it was
// worked out from.
package primary

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// ErrGone ends a pass quietly. The change that caused it runs the key again.
var ErrGone = outcome.Declare(outcome.Skipped, "Deleted", "the object was deleted during the pass")

// An Object is the object that a pass is for.
type Object struct {
	Kind    schema.GroupVersionKind
	Owner   owner.Owner
	Read    object.Object // as the pass found it; never changed
	Saved   object.Object // what Working would be without its unsaved changes; replaced, never changed
	Working object.Object // the user's to change
	Stray   bool          // it is outside the cache's selectors, so it is read live

	mu       sync.Mutex
	trail    []version // what the pass knows to have become of Saved's status, oldest first
	conflict error     // of the unsaved status with a change that Working has since taken in
}

// New returns the primary object of a pass that read it.
func New(kind schema.GroupVersionKind, read object.Object) *Object {
	return &Object{Kind: kind, Owner: owner.For(kind, read), Read: read, Saved: read, Working: object.DeepCopy(read)}
}

// Unchanged returns the object as the pass read it.
func (o *Object) Unchanged() *Object {
	fresh := New(o.Kind, o.Read)
	fresh.Stray = o.Stray
	return fresh
}

// Reference is what an Event about the object refers to.
func (o *Object) Reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: o.Owner.APIVersion, Kind: o.Owner.Kind, Namespace: o.Owner.Namespace, Name: o.Owner.Name, UID: o.Owner.UID}
}

// Terminating reports whether the object was being deleted when the pass read it.
func (o *Object) Terminating() bool { return o.Read.GetDeletionTimestamp() != nil }

// Confirm asks the server whether the object is still as alive as it was when the pass read it.
func (o *Object) Confirm(ctx context.Context, c *access.Client) error {
	live, err := o.current(ctx, c, cache.Read{Like: &metav1.PartialObjectMetadata{}, Live: true})
	if err == nil && live.GetDeletionTimestamp() != nil && !o.Terminating() {
		return ErrGone
	}
	return err
}

// patch sends what changes makes of the newest known version, of like's Go type,
// and tries again if the server has a newer one.
func (o *Object) patch(ctx context.Context, c *access.Client, like object.Object, subresource string, changes func(live object.Object) (patch.Object, error)) (err error) {
	for range access.MaxConflicts {
		if err = o.patchOnce(ctx, c, like, subresource, changes); !apierrors.IsConflict(err) {
			break
		}
	}
	if apierrors.IsNotFound(err) {
		return ErrGone
	}
	return err
}

func (o *Object) patchOnce(ctx context.Context, c *access.Client, like object.Object, subresource string, changes func(object.Object) (patch.Object, error)) error {
	live, err := o.current(ctx, c, cache.Read{Like: like})
	if err != nil {
		return err
	}
	body, err := changes(live)
	if body == nil || err != nil {
		return err
	}
	reply := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: o.Owner.Namespace, Name: o.Owner.Name}}
	reply.SetGroupVersionKind(o.Kind)
	wr, err := c.Plan(ctx, reply, access.WriteOptions{Call: "Patch"})
	if err != nil {
		return err
	}
	wr.Subresource = subresource
	if err := c.SendMergePatch(ctx, wr, body, live.GetResourceVersion()); err != nil {
		return err
	}
	if o.Working.GetResourceVersion() == live.GetResourceVersion() { // so that the user's next write is no conflict
		o.Working.SetResourceVersion(reply.ResourceVersion)
	}
	return nil
}

// current reads the object again, untracked. A later object of its name does not count.
func (o *Object) current(ctx context.Context, c *access.Client, read cache.Read) (object.Object, error) {
	read.Kind, read.Live = o.Kind, read.Live || o.Stray
	obj, err := c.Cluster.Cache.Get(ctx, read, object.KeyOf(o.Read))
	if apierrors.IsNotFound(err) || err == nil && obj.(object.Object).GetUID() != o.Owner.UID {
		return nil, ErrGone
	}
	if err != nil {
		return nil, err
	}
	return obj.(object.Object), nil
}

// IgnoreGone returns nil in place of ErrGone.
func IgnoreGone(err error) error {
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}
