package ctrlcache

import (
	"encoding/json"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

type protobufMessage interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// A codec goes between a feed's encoded objects and the Go values that the user's functions take.
type codec struct {
	kind      *kind
	transform toolscache.TransformFunc // may be nil
	log       logr.Logger
	// The transform fills in TypeMeta, which protobuf does not keep.
	setsTypeMeta atomic.Bool
}

// asHeld returns obj as controller-runtime would hold it. Its typed objects have no TypeMeta until a
// read copies them, so handlers and indexes see none.
func (c *codec) asHeld(obj runtime.Object) runtime.Object {
	if c.kind.form == typedForm && !c.setsTypeMeta.Load() {
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
	return obj
}

func (c *codec) decode(encoded wire.Object) (client.Object, error) {
	obj := c.kind.newObject()
	if err := encoded.Decode(c.kind.gvk, obj); err != nil {
		return nil, err
	}
	c.asHeld(obj)
	return obj, nil
}

// transformEncoded is the store's Transform.
func (c *codec) transformEncoded(encoded wire.Object) (wire.Object, error) {
	obj := c.kind.newObject()
	if encoded.Decode(c.kind.gvk, obj) != nil {
		return encoded, nil // it is stored, so that reading it is an error and not a NotFound
	}
	var before []byte // if set, only what differs from it is stored anew
	if c.kind.form == typedForm {
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		if encoded.Encoding == wire.JSON {
			before, _ = json.Marshal(obj) // the transform may yet remove what cannot be written
		}
	}
	key := client.ObjectKeyFromObject(obj)
	result, err := c.transform(obj)
	if err != nil {
		c.log.Error(err, "The transform failed, so this version is left out", "object", key)
		return wire.Object{}, store.ErrSkip
	}
	transformed, ok := result.(client.Object)
	if !ok || reflect.TypeOf(result) != reflect.TypeOf(obj) || reflect.ValueOf(result).IsNil() {
		return wire.Object{}, fmt.Errorf("the transform turned %s into %T: make it return a %T that is not nil", key, result, obj)
	}
	if !transformed.GetObjectKind().GroupVersionKind().Empty() {
		c.setsTypeMeta.Store(true)
	}
	if encoded.Data, err = reencode(encoded, before, transformed); err != nil { // it may quote a value
		return wire.Object{}, fmt.Errorf("what the transform made of %s cannot be written as %s: make it return what the API could serve", key, encoded.Encoding)
	}
	return encoded, nil
}

func reencode(served wire.Object, before []byte, transformed client.Object) ([]byte, error) {
	if message, ok := transformed.(protobufMessage); ok && served.Encoding == wire.Protobuf {
		return message.Marshal()
	}
	after, err := json.Marshal(transformed)
	if err != nil || before == nil {
		return after, err
	}
	return splice(served.Data, before, after)
}
