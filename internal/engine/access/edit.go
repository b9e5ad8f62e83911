package access

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/cluster/cache"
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
	if wr.ReturnsObject() && !cache.IsMetadata(wr.Object) && edit.NeedsStored() {
		stored, _, err := c.Cluster.Cache.GetWhole(ctx, cache.Read{Kind: wr.Kind, Like: wr.Object, Subresource: wr.Subresource}, wr.Key, before.GetResourceVersion())
		if err != nil {
			return err
		}
		if stored.GetResourceVersion() != before.GetResourceVersion() {
			return Stale(wr.Resource, wr.Key, "it has changed since it was read")
		}
		if changes = patch.Diff(stored.Object, edit.Apply(stored.Object)); changes == nil {
			return nil
		}
	}
	return c.SendMergePatch(ctx, wr, changes, before.GetResourceVersion())
}
