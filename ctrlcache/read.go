package ctrlcache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/internal/cluster/store"
)

const (
	// noContinue is the token of every list, so that code which pages fails instead of stopping short.
	noContinue = "continue-not-supported"
	// scanSize is the length above which a list leaves the hot set alone.
	scanSize = 256
)

func (a *adapter) Get(ctx context.Context, key client.ObjectKey, out client.Object, opts ...client.GetOption) error {
	id, err := a.identify(out)
	if err != nil {
		return err
	}
	feeds, err := a.readable(ctx, id, holding(key.Namespace))
	if err != nil {
		return err
	}
	f := feeds[0]
	if !f.kind.resource.Namespaced {
		key.Namespace = ""
	}
	entry, _ := f.store.Get(key)
	if entry == nil {
		return apierrors.NewNotFound(schema.GroupResource{Group: id.gvk.Group, Resource: id.gvk.Kind}, key.Name)
	}
	if reflect.TypeOf(out) != reflect.TypeOf(f.kind.blank) {
		return fmt.Errorf("the cache holds %s as %T, but %T was asked for", id.gvk.Kind, f.kind.blank, out)
	}
	obj, err := f.store.Decode(entry, out)
	if err != nil {
		return err
	}
	if f.skipsCopies || ptr.Deref(new(client.GetOptions).ApplyOptions(opts).UnsafeDisableDeepCopy, false) {
		f.asHeld(obj)
	}
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(obj).Elem())
	return nil
}

func (a *adapter) List(ctx context.Context, out client.ObjectList, opts ...client.ListOption) error {
	id, err := a.identify(out)
	if err != nil {
		return err
	}
	id.gvk.Kind = strings.TrimSuffix(id.gvk.Kind, "List")
	options := new(client.ListOptions).ApplyOptions(opts)
	within := allNamespaces
	if options.Namespace != cache.AllNamespaces {
		within = holding(options.Namespace)
	}
	feeds, err := a.readable(ctx, id, within)
	if err != nil {
		return err
	}
	if options.Continue != "" {
		return errors.New("continue list option is not supported by the cache")
	}

	var items []runtime.Object
	for _, f := range feeds {
		limit := 0
		if options.Limit > 0 {
			if limit = int(options.Limit) - len(items); limit == 0 {
				break
			}
		}
		entries, err := f.selected(options, limit)
		if err != nil {
			return err
		}
		if items, err = f.appendItems(items, entries, ptr.Deref(options.UnsafeDisableDeepCopy, false)); err != nil {
			return err
		}
	}
	if err := meta.SetList(out, items); err != nil {
		return err
	}
	out.SetContinue(noContinue)
	return nil
}

// readable returns the feeds that a read needs, once they have synced.
func (a *adapter) readable(ctx context.Context, id kindID, within scope) (feeds, error) {
	feeds, err := a.open(id, within, !a.settings.ReaderFailOnMissingInformer)
	if err != nil {
		return nil, err
	}
	if !a.started.raised() {
		return nil, &cache.ErrCacheNotStarted{}
	}
	return feeds, feeds.awaitSync(ctx)
}

// selected returns the first limit entries that match, or with 0 all of them.
func (f *feed) selected(options *client.ListOptions, limit int) ([]*store.Entry, error) {
	queries, err := f.queries(options)
	if err != nil {
		return nil, err
	}
	first, others := queries[0], queries[1:]
	first.Labels = options.LabelSelector
	if len(others) == 0 {
		entries, _, err := f.store.Page(first, client.ObjectKey{}, limit)
		return entries, err
	}
	entries, _, err := f.store.List(first)
	for _, q := range others {
		entries = slices.DeleteFunc(entries, func(e *store.Entry) bool {
			values, ok := e.IndexValues(q.Index)
			if !ok {
				err = fmt.Errorf("the function of the index %q failed for %s %s", q.Index, f.kind.gvk.Kind, e.Key())
			}
			return !slices.Contains(values, q.Value)
		})
	}
	if limit > 0 && len(entries) > limit {
		entries = entries[:limit]
	}
	return entries, err
}

// queries returns one query for each field that is selected by, or else one for the namespace.
func (f *feed) queries(options *client.ListOptions) (queries []store.Query, err error) {
	if options.FieldSelector == nil {
		return []store.Query{{Namespace: options.Namespace}}, nil
	}
	inexact := errors.New("non-exact field matches are not supported by the cache")
	for _, r := range options.FieldSelector.Requirements() {
		if r.Operator != selection.Equals && r.Operator != selection.DoubleEquals {
			return nil, inexact
		}
		q, err := f.byField(options.Namespace, r.Field, r.Value)
		if err != nil {
			return nil, err
		}
		queries = append(queries, q)
	}
	if len(queries) == 0 {
		return nil, inexact
	}
	return queries, nil
}

func (f *feed) appendItems(items []runtime.Object, entries []*store.Entry, skipCopies bool) ([]runtime.Object, error) {
	decode := f.store.Decode
	if len(entries) > scanSize {
		decode = f.store.DecodeCold
	}
	items = slices.Grow(items, len(entries))
	for _, e := range entries {
		obj, err := decode(e, f.kind.blank)
		if err != nil {
			return nil, err
		}
		if skipCopies || f.skipsCopies {
			f.asHeld(obj)
		}
		items = append(items, obj)
	}
	return items, nil
}
