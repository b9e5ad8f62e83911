package cache

import (
	"encoding/json"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/patch"
)

// Format returns what to ask the server for, to get whole objects of gvk.
func (c *Cache) Format(gvk schema.GroupVersionKind) wire.Format {
	_, protobuf := c.prototype(gvk).(interface{ Unmarshal([]byte) error })
	return wire.Format{Protobuf: protobuf && !c.Scope(gvk.GroupKind()).JSON}
}

// Expect notes that users read gvk as like's type. If that is unstructured, its watches
// from now on are in JSON, which alone can show the fields that the scheme's type lacks.
func (c *Cache) Expect(gvk schema.GroupVersionKind, like runtime.Object) {
	if IsUnstructured(like) && c.storedFormat(gvk).Protobuf {
		c.unstructured.Store(gvk, nil)
	}
}

// storedFormat is Format for what goes into the stores.
func (c *Cache) storedFormat(gvk schema.GroupVersionKind) wire.Format {
	_, whole := c.unstructured.Load(gvk)
	return c.formatOrJSON(gvk, whole)
}

// formatOrJSON is Format, or JSON for a caller that needs every field. Protobuf
// is decoded through the scheme's type, which drops the fields that it lacks.
func (c *Cache) formatOrJSON(gvk schema.GroupVersionKind, whole bool) wire.Format {
	if whole {
		return wire.Format{}
	}
	return c.Format(gvk)
}

// prototype returns an empty value of the scheme's type for gvk, or nil.
func (c *Cache) prototype(gvk schema.GroupVersionKind) runtime.Object {
	if !c.Scheme.Recognizes(gvk) {
		return nil
	}
	obj, _ := c.Scheme.New(gvk)
	return obj
}

// Decode returns obj as a new value of like's type. like may be a nil pointer.
func (c *Cache) Decode(obj wire.Object, gvk schema.GroupVersionKind, like runtime.Object) (runtime.Object, error) {
	if IsUnstructured(like) && obj.Encoding == wire.Protobuf {
		typed := c.prototype(gvk)
		if typed == nil {
			return nil, fmt.Errorf("the server sent %s as protobuf, which was not asked for", gvk.Kind)
		}
		if err := obj.Decode(gvk, typed); err != nil {
			return nil, err
		}
		content, err := patch.Content(typed)
		return &unstructured.Unstructured{Object: content}, err
	}
	into := reflect.New(reflect.TypeOf(like).Elem()).Interface().(runtime.Object)
	return into, obj.Decode(gvk, into)
}

// IsMetadata reports whether like is the metadata-only type.
func IsMetadata(like runtime.Object) bool {
	_, ok := like.(*metav1.PartialObjectMetadata)
	return ok
}

// IsUnstructured reports whether like is the type that holds any field.
func IsUnstructured(like runtime.Object) bool {
	_, ok := like.(*unstructured.Unstructured)
	return ok
}

func keyOf(m wire.Meta) types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
}

// DecodeAsNamed is Decode for JSON whose kind is not the resource's own, such as a Scale.
func (c *Cache) DecodeAsNamed(obj wire.Object, like runtime.Object) (runtime.Object, error) {
	var named metav1.TypeMeta
	if err := json.Unmarshal(obj.Data, &named); err != nil {
		return nil, fmt.Errorf("decoding the server's reply: %w", err)
	}
	return c.Decode(obj, named.GroupVersionKind(), like)
}
