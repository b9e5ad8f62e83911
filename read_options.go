package settle

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// A ReadOption changes a [Get], [List] or [All]. One that does not apply to the
// call, or contradicts another, makes it fail.
type ReadOption interface {
	applyToRead(*access.ReadOptions) error
}

// readOptions gathers the options of a call.
func readOptions(call string, opts []ReadOption) (o access.ReadOptions) {
	o.Call = call
	for _, opt := range opts {
		if opt == nil {
			o.Err = fmt.Errorf("%s was given a nil option; leave it out", call)
		} else if o.Err == nil {
			o.Err = opt.applyToRead(&o)
		}
	}
	return o
}

type readOption func(*access.ReadOptions) error

func (f readOption) applyToRead(o *access.ReadOptions) error { return f(o) }

// filter returns an option that narrows a list.
func filter(name string, narrow func(*store.Query) error) ReadOption {
	return readOption(func(o *access.ReadOptions) error {
		if o.Call == "Get" {
			return fmt.Errorf("%s narrows a list, and Get takes a key; remove it, or use List", name)
		}
		return narrow(&o.Query)
	})
}

// setOnce sets a query's field, unless an earlier option set it to something else.
func setOnce[V comparable](option string, field *V, value V) error {
	var unset V
	if *field != unset && *field != value {
		return fmt.Errorf("%s is given twice, as %v and %v; make a list for each", option, *field, value)
	}
	*field = value
	return nil
}

// InNamespace lists one namespace. The empty one stands for all that are cached.
func InNamespace(namespace string) ReadOption {
	return filter("InNamespace", func(q *store.Query) error { return setOnce("InNamespace", &q.Namespace, namespace) })
}

// Matching lists the objects whose labels match selector. Given twice, both must match.
func Matching(selector labels.Selector) ReadOption {
	return filter("Matching", func(q *store.Query) error {
		if selector == nil {
			return errors.New("the selector in Matching is nil; pass labels.Everything(), or leave the option out")
		}
		if requirements, selectable := selector.Requirements(); q.Labels != nil && selectable {
			q.Labels = q.Labels.Add(requirements...)
		} else {
			q.Labels = selector
		}
		return nil
	})
}

// MatchingFields lists the objects whose fields match selector, as the server would.
// Given twice, both must match. The fields are those that the server allows for the
// kind: metadata.name, metadata.namespace, built-in ones such as a Pod's spec.nodeName,
// and a CRD's selectableFields. For any other, the error satisfies apierrors.IsBadRequest.
//
// A field is indexed from its first use. One that the cache does not hold, such as
// the type of a Secret whose body is fetched on demand, makes the read [Live].
func MatchingFields(selector fields.Selector) ReadOption {
	return filter("MatchingFields", func(q *store.Query) error {
		if selector == nil {
			return errors.New("the selector in MatchingFields is nil; pass fields.Everything(), or leave the option out")
		}
		q.SelectFields(selector)
		return nil
	})
}

// OwnedBy lists the children of owner: the objects with an owner reference to
// it, and those that [Pass.Ensure] made for it without one.
func OwnedBy(owner Object) ReadOption {
	return filter("OwnedBy", func(q *store.Query) error {
		if object.IsNil(owner) || owner.GetUID() == "" {
			return errors.New("the owner in OwnedBy has no UID; pass an object that was read from the cluster")
		}
		return setOnce("OwnedBy", &q.Owner, owner.GetUID())
	})
}

// ByIndex lists the objects that the named [Index] files under value.
func ByIndex(name, value string) ReadOption {
	return filter("ByIndex", func(q *store.Query) error {
		if name == "" || q.Index != "" {
			return errors.New("a list takes one ByIndex, with the Name of an index; to combine two, index their joined values")
		}
		q.Index, q.Value = name, value
		return nil
	})
}

// OfKind names the kind of an unstructured or metadata-only read.
func OfKind(kind schema.GroupVersionKind) ReadOption {
	return readOption(func(o *access.ReadOptions) error { return setOnce("OfKind", &o.Kind, kind) })
}

// Live asks the server instead of the cache, and is not bound by its selectors
// or to its namespaces. A pass still depends on what it read, and for that the
// kind is watched. If the watch may miss it, the pass runs again within 30 seconds.
// Add [Untracked] to read without any watch.
func Live() ReadOption {
	return readOption(func(o *access.ReadOptions) error { o.Live = true; return nil })
}

// Only makes a pass depend on a part of what it reads. A change then wakes the key only if
// it changes which objects the read returns, or what view returns for one of them, as
// reflect.DeepEqual sees it. So view must return all that the pass uses of an object.
// The read still returns whole objects, and a child's changes still wake its owner.
//
// view runs after the pass, on other goroutines. It must be quick, must not change its
// argument, and may use only variables that no longer change. If it panics or hangs, the change counts.
// A [Client] tracks no reads, so there Only changes nothing.
func Only[T Object](view func(T) any) ReadOption {
	v := &cache.View{Like: *new(T), Of: func(obj runtime.Object) any { return view(obj.(T)) }}
	return readOption(func(o *access.ReadOptions) error {
		switch {
		case view == nil:
			return errors.New("the view in Only is nil; pass a function, or leave the option out")
		case o.View != nil:
			return errors.New("a read takes one Only; have its view return both parts")
		}
		o.View = v
		return nil
	})
}

// Untracked keeps a pass from depending on this read. A [Client] tracks no
// reads, so there it changes nothing.
func Untracked() ReadOption {
	return readOption(func(o *access.ReadOptions) error { o.Untracked = true; return nil })
}
