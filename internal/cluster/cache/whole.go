package cache

import (
	"bytes"
	"context"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/patch"
)

// Limit returns the Go type that may hide fields from an ordinary read of like, or nil if
// none can. For an unstructured object it is the scheme's, if the kind is read as protobuf.
func (c *Cache) Limit(gvk schema.GroupVersionKind, like runtime.Object) reflect.Type {
	limit := patch.TypeOf(like)
	if limit == nil && c.Format(gvk).Protobuf {
		return patch.TypeOf(c.prototype(gvk))
	}
	return limit
}

// GetWhole returns every field of the object at key, for a write that must not drop
// those that r.Like lacks. It makes no request if the cache holds resourceVersion whole.
// Otherwise it returns the server's version, which may be another.
//
// limit is the Go type that hides fields from an ordinary read of r.Like, or nil if none does.
func (c *Cache) GetWhole(ctx context.Context, r Read, key types.NamespacedName, resourceVersion string) (whole *unstructured.Unstructured, limit reflect.Type, err error) {
	limit = patch.TypeOf(r.Like)
	obj, held := c.heldAt(r.Kind, key, resourceVersion)
	if !held {
		r.Whole = limit != nil // an unstructured read has a limit only if the server answers it in protobuf
		if obj, err = c.fetchAsAllowed(ctx, r, key); err != nil {
			return nil, nil, err
		}
	}
	if c.hidesFields(r.Kind, obj) {
		if r.Whole = true; limit == nil {
			limit = patch.TypeOf(c.prototype(r.Kind))
		}
		if obj, err = c.fetchAsAllowed(ctx, r, key); err != nil {
			return nil, nil, err
		}
	}
	decoded, err := c.decodeNamed(obj, r.Kind, key, whole)
	whole, _ = decoded.(*unstructured.Unstructured)
	return whole, limit, err
}

func (c *Cache) heldAt(gvk schema.GroupVersionKind, key types.NamespacedName, resourceVersion string) (wire.Object, bool) {
	for _, p := range c.partitions(gvk, key.Namespace) {
		if e, _ := p.store.Get(key); e != nil && e.ResourceVersion() == resourceVersion {
			return p.heldBody(e)
		}
	}
	return wire.Object{}, false
}

// fetchAsAllowed reads one object by whichever verb RBAC allows, and passes it on to the stores.
func (c *Cache) fetchAsAllowed(ctx context.Context, r Read, key types.NamespacedName) (obj wire.Object, err error) {
	resource, err := c.Client.Resolve(ctx, r.Kind)
	if err != nil {
		return obj, err
	}
	obj, err = c.fetch(ctx, resource, key, "", r.Whole)
	if apierrors.IsForbidden(err) && r.Subresource != "" {
		obj, err = c.fetch(ctx, resource, key, r.Subresource, r.Whole)
	}
	if apierrors.IsForbidden(err) {
		named := fields.OneTermEqualSelector("metadata.name", key.Name).String()
		selection := wire.Selection{Resource: resource, Namespace: key.Namespace, Fields: named, Format: c.formatOrJSON(r.Kind, r.Whole)}
		_, err = c.Client.List(ctx, selection, func(item wire.Object) error {
			obj = wire.Object{Encoding: item.Encoding, Data: bytes.Clone(item.Data)}
			return nil
		})
		if err == nil && obj.Data == nil {
			err = apierrors.NewNotFound(resource.GroupResource(), key.Name)
		}
	}
	if apierrors.IsNotFound(err) {
		c.doubtPresence(r.Kind.GroupKind(), key)
	}
	if err != nil {
		return obj, err
	}
	return obj, c.learn(r.Kind, obj, learnOptions{})
}

// hidesFields reports whether obj may have fields that cannot be decoded. Protobuf
// has no field names, so only those of the scheme's type can.
func (c *Cache) hidesFields(gvk schema.GroupVersionKind, obj wire.Object) bool {
	if obj.Encoding != wire.Protobuf {
		return false
	}
	typed := c.prototype(gvk)
	message, ok := typed.(interface{ Marshal() ([]byte, error) })
	if !ok || obj.Decode(gvk, typed) != nil {
		return true
	}
	again, err := message.Marshal()
	return err != nil || !containsFields(again, obj.Data)
}

// containsFields reports whether the protobuf message outer has every field of inner, at
// any depth. It may have more: a type that is newer than the server encodes its own zeros.
func containsFields(outer, inner []byte) bool {
	if bytes.Equal(outer, inner) {
		return true
	}
	have, ok := splitFields(outer)
	want, ok2 := splitFields(inner)
	if !ok || !ok2 {
		return false
	}
	for number, values := range want {
		if len(values) != len(have[number]) {
			return false
		}
		for i, value := range values {
			if other := have[number][i]; !bytes.Equal(other.data, value.data) && (!value.nested || !containsFields(other.data, value.data)) {
				return false
			}
		}
	}
	return true
}

type protobufValue struct {
	data   []byte
	nested bool // it has a length, so it may be a message
}

func splitFields(message []byte) (byNumber map[protowire.Number][]protobufValue, ok bool) {
	byNumber = map[protowire.Number][]protobufValue{}
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, false
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		value := protobufValue{message[tagLength:length], wireType == protowire.BytesType}
		if value.nested {
			value.data, _ = protowire.ConsumeBytes(value.data)
		}
		byNumber[number], message = append(byNumber[number], value), message[length:]
	}
	return byNumber, true
}
