package settle

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/patch"
)

// maxConflicts is how often one call tries again on fresh data.
const maxConflicts = 10

func (w writer) edit(ctx context.Context, obj Object, change func() error, opts []WriteOption) error {
	if change == nil {
		return errors.New("the change function of Edit is nil; pass one that alters the object")
	}
	wr, err := w.plan(ctx, "Edit", obj, opts)
	if err != nil {
		return err
	}
	for attempt := range maxConflicts {
		if attempt > 0 || obj.GetResourceVersion() == "" {
			if err := w.reload(ctx, wr); err != nil {
				return err
			}
		}
		before := deepCopy(obj)
		w.pass.hide(before)
		err = change()
		if w.pass.hide(obj); err != nil {
			return err
		}
		if err = w.sendEdit(ctx, wr, before); !apierrors.IsConflict(err) {
			return err
		}
		overwrite(obj, before)
	}
	return err
}

// reload reads the write's object again, unless another has taken its name.
func (w writer) reload(ctx context.Context, wr *write) error {
	fresh, err := w.readLive(ctx, wr)
	if err != nil {
		return err
	}
	if uid := wr.obj.GetUID(); uid != "" && uid != fresh.GetUID() {
		return stale(wr.Resource, wr.Key, "it was deleted, and another object has its name")
	}
	return w.fill(wr, fresh)
}

// sendEdit sends the difference between before and the write's object, if there is one.
func (w writer) sendEdit(ctx context.Context, wr *write, before Object) error {
	from, err := content(before)
	if err != nil {
		return err
	}
	to, err := content(wr.obj)
	if err != nil {
		return err
	}
	changes := patch.Diff(from, to)
	if changes == nil {
		return nil
	}
	// A merge patch replaces a list whole, so its items need the fields that the Go type dropped.
	if !isGeneric(wr.obj) && wr.ReturnsObject() && !w.m.cache.Format(wr.kind).Protobuf && patch.ReplacesObjects(changes) {
		live, err := w.readWhole(ctx, wr, before.GetResourceVersion())
		if err != nil {
			return err
		}
		if changes = patch.Diff(live, patch.Rebase(from, to, live)); changes == nil {
			return nil
		}
	}
	return w.mergePatch(ctx, wr, changes, before.GetResourceVersion())
}

// readWhole returns every field of the write's object at resourceVersion, or a conflict.
func (w writer) readWhole(ctx context.Context, wr *write, resourceVersion string) (patch.Object, error) {
	for _, live := range []bool{false, true} {
		if !live && !w.m.cache.Watching(wr.kind) {
			continue
		}
		obj, err := w.m.cache.Get(ctx, cache.Read{Kind: wr.kind, Like: &unstructured.Unstructured{}, Live: live}, wr.Key)
		if whole, ok := obj.(*unstructured.Unstructured); ok && whole.GetResourceVersion() == resourceVersion {
			return whole.Object, nil
		}
		if live && err != nil {
			return nil, err
		}
	}
	return nil, stale(wr.Resource, wr.Key, "it has changed since it was read")
}
