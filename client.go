package settle

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/engine/access"
)

// A Client reads and writes outside a pass. It is safe for concurrent use.
//
// Once a write has returned, every read through the same manager shows it or
// something newer. Except for Delete, each write fills obj from the server's
// reply. The server's refusals satisfy apierrors.IsConflict and its kin.
type Client struct {
	lender
	access *access.Client
}

func newClient(c *access.Client) *Client { return &Client{access.Lend(c), c} }

func (c *Client) reader() *access.Client { return c.access }

// Create creates obj.
//
// A metadata.generateName is expanded here and not by the server, so that a
// request whose reply was lost can be resent without making a second object.
func (c *Client) Create(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.access.Create(ctx, obj, writeOptions("Create", opts))
}

// Update replaces the object with obj, unless it has changed since obj was read.
// Fields that obj's Go type does not know are kept. They come from the cache, or
// else from one read; an operator that may neither get nor list the object drops them.
func (c *Client) Update(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.access.Update(ctx, obj, writeOptions("Update", opts))
}

// Patch sends patch as it is, to the object that obj names. An apply patch has
// the field manager of [Client.Apply].
func (c *Client) Patch(ctx context.Context, obj Object, patchType types.PatchType, patch []byte, opts ...WriteOption) error {
	return c.access.Patch(ctx, obj, patchType, patch, writeOptions("Patch", opts))
}

// Apply sends obj as a server-side apply. Build obj afresh with only the fields to
// own. In a typed object, an optional field that is not a pointer and is zero counts
// as unset.
//
// The field manager is Options.Name. Once a controller or task is registered it is
// MANAGER:Client, which is treated as [Pass.Apply] describes.
func (c *Client) Apply(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.access.Apply(ctx, obj, writeOptions("Apply", opts))
}

// Edit calls change, which alters obj, and sends only what it altered, provided
// that the object has not changed since obj was read. If it has, Edit reads it
// into obj again and calls change again. If change alters nothing, nothing is
// sent. An obj without a resourceVersion is read first. An edit never lands on a
// later object of the same name, and keeps the fields that obj's Go type does not know.
func (c *Client) Edit(ctx context.Context, obj Object, change func() error, opts ...WriteOption) error {
	return c.access.Edit(ctx, obj, change, writeOptions("Edit", opts))
}

// Delete deletes the object that obj names, and only that very one if obj has a
// UID. Its children are deleted in the background, whatever its kind's default.
func (c *Client) Delete(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.access.Delete(ctx, obj, writeOptions("Delete", opts))
}
