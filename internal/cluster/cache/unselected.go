package cache

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// Selector returns the scope's selectors as text, or "" if it has none. Owners' records store it.
func (s Scope) Selector() string { return Scope{Labels: s.Labels, Fields: s.Fields}.String() }

// ListUnselected asks the server for the metadata of each object in the kind's namespaces, whatever
// its selectors, and keeps none of it. A namespace that fails does not hide the others.
func (c *Cache) ListUnselected(ctx context.Context, gvk schema.GroupVersionKind, each func(*metav1.PartialObjectMetadata)) error {
	resource, err := c.Client.Resolve(ctx, gvk)
	if err != nil {
		return err
	}
	namespaces, err := c.namespacesToList(ctx, resource)
	if err != nil {
		return err
	}
	var errs []error
	for _, namespace := range namespaces {
		selection := wire.Selection{Resource: resource, Namespace: namespace, Format: wire.Format{Protobuf: true, MetadataOnly: true}}
		_, err := c.Client.List(ctx, selection, func(raw wire.Object) error {
			obj := &metav1.PartialObjectMetadata{}
			err := raw.Decode(gvk, obj)
			if err == nil {
				each(obj)
			}
			return err
		})
		errs = append(errs, c.unserved(gvk, err))
	}
	return errors.Join(errs...)
}
