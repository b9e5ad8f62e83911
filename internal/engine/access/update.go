package access

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/patch"
)

// Update replaces the object with obj, unless it has changed since obj was read.
// It keeps the fields that obj's Go type lacks.
func (c *Client) Update(ctx context.Context, obj object.Object, o WriteOptions) error {
	wr, err := c.Plan(ctx, obj, o)
	if err != nil {
		return err
	}
	wr.Method, wr.Precondition = http.MethodPut, obj.GetResourceVersion()
	if err := wr.encodeWhole(); err != nil {
		return err
	}
	if err := c.keepUnknown(ctx, wr); err != nil {
		return err
	}
	return c.send(ctx, wr)
}

// keepUnknown adds to the body of an update the stored fields that its object could not hold.
func (c *Client) keepUnknown(ctx context.Context, wr *Write) error {
	if c.limit(wr) == nil {
		return nil
	}
	stored, limit, err := c.readWhole(ctx, wr, wr.Precondition)
	if stored == nil || limit == nil {
		return err
	}
	edit := patch.Edit{Type: limit}
	if edit.Before, err = edit.View(stored); err != nil {
		return nil //nolint:nilerr // the update may be what repairs an object that does not decode
	}
	if edit.After, err = patch.Content(wr.whole()); err != nil {
		return err
	}
	// The body has the object's own resourceVersion, so if stored is another the server refuses it.
	wr.Body, err = json.Marshal(edit.Complete(edit.Apply(stored)))
	return err
}

// limit returns the Go type that may have hidden stored fields from the write's object, or nil.
func (c *Client) limit(wr *Write) reflect.Type {
	if !wr.ReturnsObject() || wr.Kind != wr.Resource.Kind || cache.IsMetadata(wr.Object) {
		return nil
	}
	return c.Cluster.Cache.Limit(wr.Kind, wr.Object)
}

// readWhole is [cache.Cache.GetWhole] for the write's object. It returns nil if the
// object is missing or may not be read: the write then goes ahead, for the server to judge.
func (c *Client) readWhole(ctx context.Context, wr *Write, resourceVersion string) (stored patch.Object, limit reflect.Type, err error) {
	whole, limit, err := c.Cluster.Cache.GetWhole(ctx, cache.Read{Kind: wr.Kind, Like: wr.Object, Subresource: wr.Subresource}, wr.Key, resourceVersion)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	c.Caller.Secrets().Add(whole)
	return whole.Object, limit, nil
}

// storedAt is readWhole for exactly that version.
func (c *Client) storedAt(ctx context.Context, wr *Write, resourceVersion string) (patch.Object, error) {
	stored, _, err := c.readWhole(ctx, wr, resourceVersion)
	if metadata, _ := stored["metadata"].(patch.Object); stored != nil && metadata["resourceVersion"] != resourceVersion {
		return nil, Stale(wr.Resource, wr.Key, "it has changed since it was read")
	}
	return stored, err
}
