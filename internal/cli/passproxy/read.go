package passproxy

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle/internal/engine/access"
)

// Reads are live, so the program sees all that its rights allow, whatever the cache's
// namespaces and selectors are. One that cannot be tracked, for want of the right to
// watch, is made without that.

func (x *Proxy) get(ctx context.Context, q *request, subresource string, tracked bool) (*unstructured.Unstructured, error) {
	o := access.ReadOptions{Call: "Get", Kind: q.resource.Kind, Live: true, Untracked: !tracked}
	if subresource != "" {
		o.Subresource = access.Subresource{Of: q.target(), Name: subresource}
	}
	obj, err := access.Get[*unstructured.Unstructured](ctx, x.client, q.key(), o)
	if tracked && err != nil && !apierrors.IsNotFound(err) {
		return x.get(ctx, q, subresource, false)
	}
	return obj, err
}

// list returns all in one page, as a server may.
func (x *Proxy) list(ctx context.Context, q *request) (*unstructured.UnstructuredList, error) {
	o := access.ReadOptions{Call: "List", Kind: q.resource.Kind, Live: true, Untracked: !x.options.Tracks(q.resource)}
	byFields, err := fields.ParseSelector(q.query.Get("fieldSelector"))
	if err == nil {
		o.Query.Labels, err = labels.Parse(q.query.Get("labelSelector"))
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	o.Query.Namespace = q.namespace
	o.Query.SelectFields(byFields)
	found, err := access.List[*unstructured.Unstructured](ctx, x.client, o)
	if err != nil && !o.Untracked {
		o.Untracked = true
		found, err = access.List[*unstructured.Unstructured](ctx, x.client, o)
	}
	list := &unstructured.UnstructuredList{Object: map[string]any{"metadata": map[string]any{}}}
	list.SetGroupVersionKind(q.resource.Kind.GroupVersion().WithKind(q.resource.Kind.Kind + "List"))
	for _, obj := range found {
		list.Items = append(list.Items, *obj)
	}
	return list, err
}
