package access

import (
	"cmp"
	"context"
	"errors"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/patch"
)

// Edit calls change, which alters obj, and sends only what it altered. After a
// conflict it reads obj again, and calls change again.
func (c *Client) Edit(ctx context.Context, obj object.Object, change func() error, o WriteOptions) error {
	if change == nil {
		return errors.New("the change function of Edit is nil; pass one that alters the object")
	}
	wr, err := c.Plan(ctx, obj, o)
	if err != nil {
		return err
	}
	for attempt := range MaxConflicts {
		if attempt > 0 || obj.GetResourceVersion() == "" {
			if err := c.reload(ctx, wr); err != nil {
				return err
			}
		}
		before := object.DeepCopy(obj)
		c.Caller.Secrets().Add(before)
		err = change()
		if c.Caller.Secrets().Add(obj); err != nil {
			return err
		}
		if err = c.sendEdit(ctx, wr, before); !apierrors.IsConflict(err) {
			return err
		}
		object.Overwrite(obj, before)
	}
	return err
}

// reload reads the write's object again, unless another has taken its name.
func (c *Client) reload(ctx context.Context, wr *Write) error {
	fresh, err := c.readLive(ctx, wr)
	if err != nil {
		return err
	}
	if uid := wr.Object.GetUID(); uid != "" && uid != fresh.GetUID() {
		return Stale(wr.Resource, wr.Key, "it was deleted, and another object has its name")
	}
	return c.fill(wr, fresh)
}

// sendEdit sends the difference between before and the write's object, if there is one.
func (c *Client) sendEdit(ctx context.Context, wr *Write, before object.Object) error {
	edit, err := patch.NewEdit(before, wr.Object)
	if err != nil {
		return err
	}
	changes := patch.Diff(edit.Before, edit.After)
	if changes == nil {
		return nil
	}
	limit := c.limit(wr)
	if edit.Type = limit; edit.NeedsStored() {
		stored, err := c.storedAt(ctx, wr, before.GetResourceVersion())
		if err != nil {
			return err
		}
		if stored != nil {
			changes = patch.Diff(stored, edit.Apply(stored))
		}
	}
	if changes == nil {
		return nil
	}
	refusal := c.SendMergePatch(ctx, wr, changes, before.GetResourceVersion())
	if limit == nil || !apierrors.HasStatusCause(refusal, metav1.CauseTypeFieldValueRequired) {
		return refusal
	}

	// The schema may have come to require a field whose value is zero, and which so looks unchanged.
	stored, err := c.storedAt(ctx, wr, before.GetResourceVersion())
	if stored == nil {
		return cmp.Or(err, refusal)
	}
	edited := edit.Apply(stored)
	completed := maps.Clone(edited)
	for name, value := range edit.Complete(edited) {
		if name != "metadata" && changes[name] != nil {
			completed[name] = value
		}
	}
	if patch.Diff(edited, completed) == nil {
		return refusal
	}
	return c.SendMergePatch(ctx, wr, patch.Diff(stored, completed), before.GetResourceVersion())
}
