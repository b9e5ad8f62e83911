package ctrlclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// continuePrefix begins a continue token. The rest is the key of the page's last object.
const continuePrefix = "after:"

func (a *adapter) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	raw := new(client.GetOptions).ApplyOptions(opts).AsGetOptions()
	return a.with(obj, func(obj object.Object) error {
		return a.get(ctx, key, obj, access.ReadOptions{Kind: obj.GetObjectKind().GroupVersionKind(), Live: needsServer(raw.ResourceVersion)})
	})
}

func (a *adapter) get(ctx context.Context, key client.ObjectKey, obj object.Object, o access.ReadOptions) error {
	fresh, err := access.Get[object.Object](ctx, a.access, key, reading("Get", obj, o))
	if err != nil {
		return err
	}
	// If obj is the pass's own, this drops its unsaved changes, and fresh is what later ones start from.
	object.Overwrite(obj, fresh)
	return a.access.Caller.Refill(obj, fresh, true)
}

// reading completes o for objects of like's Go type.
func reading(call string, like object.Object, o access.ReadOptions) access.ReadOptions {
	if o.Call, o.Like = call, like; !object.IsGeneric(like) {
		o.Kind = schema.GroupVersionKind{}
	}
	return o
}

// needsServer reports whether a read asks for a version that the cache may not have reached.
func needsServer(resourceVersion string) bool { return resourceVersion != "" && resourceVersion != "0" }

func (a *adapter) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	listKind, err := a.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	options := new(client.ListOptions).ApplyOptions(opts)
	o, err := a.listing(list, listKind.GroupVersion().WithKind(strings.TrimSuffix(listKind.Kind, "List")), options)
	if err != nil {
		return err
	}
	found, next, err := a.page(ctx, o, options.Limit)
	if err != nil {
		return err
	}
	items := make([]runtime.Object, len(found))
	for i, obj := range found {
		items[i] = obj
	}
	list.SetContinue(next)
	list.SetResourceVersion("")
	list.SetRemainingItemCount(nil)
	return meta.SetList(list, items)
}

// page returns up to limit objects, or all if it is not positive, and the token for the rest.
func (a *adapter) page(ctx context.Context, o access.ReadOptions, limit int64) (found []object.Object, next string, err error) {
	if limit <= 0 {
		found, err = access.List[object.Object](ctx, a.access, o)
		return found, "", err
	}
	for obj, err := range access.All[object.Object](ctx, a.access, o) {
		if err != nil {
			return nil, "", err
		}
		if int64(len(found)) == limit {
			return found, continuePrefix + object.KeyOf(found[limit-1]).String(), nil
		}
		found = append(found, obj)
	}
	return found, "", nil
}

// listing translates the options of a list of kind.
func (a *adapter) listing(list client.ObjectList, kind schema.GroupVersionKind, options *client.ListOptions) (o access.ReadOptions, err error) {
	raw := cmp.Or(options.Raw, &metav1.ListOptions{})
	if raw.ResourceVersionMatch == metav1.ResourceVersionMatchExact {
		return o, errors.New("the cache holds no past versions; to list at an exact one, make a client from Manager.Config()")
	}
	like, err := a.itemOf(list, kind)
	if err != nil {
		return o, err
	}
	o = reading("List", like, access.ReadOptions{Kind: kind, Live: needsServer(raw.ResourceVersion)})
	if o.Query, err = selection(options); err != nil {
		return o, err
	}
	for i, t := range o.Query.Fields {
		if a.access.Cluster.Cache.HasIndex(kind, t.Field) {
			o.Query.Fields[i].Index = t.Field
		}
	}
	if options.Continue != "" {
		key, ours := strings.CutPrefix(options.Continue, continuePrefix)
		if o.Query.After.Namespace, o.Query.After.Name, _ = strings.Cut(key, "/"); !ours || o.Query.After.Name == "" {
			return o, apierrors.NewBadRequest("the continue token is not valid; pass the one from this client's last page")
		}
	}
	return o, nil
}

// itemOf returns an object of the Go type that list holds.
func (a *adapter) itemOf(list client.ObjectList, kind schema.GroupVersionKind) (object.Object, error) {
	switch list.(type) {
	case runtime.Unstructured:
		return &unstructured.Unstructured{}, nil
	case *metav1.PartialObjectMetadataList:
		return &metav1.PartialObjectMetadata{}, nil
	}
	item, err := a.Scheme().New(kind)
	like, ok := item.(object.Object)
	if err == nil && !ok {
		err = fmt.Errorf("the items of a %T have no metadata; pass a list of objects", list)
	}
	return like, err
}

// selection returns the namespace and the selectors of options. Raw's count unless they are replaced.
func selection(options *client.ListOptions) (q store.Query, err error) {
	raw, byFields := cmp.Or(options.Raw, &metav1.ListOptions{}), options.FieldSelector
	q.Namespace, q.Labels = options.Namespace, options.LabelSelector
	if q.Labels == nil && raw.LabelSelector != "" {
		q.Labels, err = labels.Parse(raw.LabelSelector)
	}
	if byFields == nil && err == nil {
		byFields, err = fields.ParseSelector(raw.FieldSelector)
	}
	if err != nil {
		return q, apierrors.NewBadRequest(err.Error())
	}
	q.SelectFields(byFields)
	return q, nil
}
