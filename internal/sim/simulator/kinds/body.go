package kinds

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	strictjson "sigs.k8s.io/json"
)

// A Body is an encoded object: JSON, unless it says otherwise.
type Body struct {
	Data     []byte
	Protobuf bool
}

// message is what k8s.io/api's types have for protobuf.
type message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Into decodes b into a k8s.io/api type, and lists unknown and repeated fields.
func (b Body) Into(obj runtime.Object) (strict []error, err error) {
	if !b.Protobuf {
		return strictjson.UnmarshalStrict(b.Data, obj)
	}
	m, ok := obj.(message)
	if !ok {
		return nil, errors.New("it has no protobuf form")
	}
	var envelope runtime.Unknown
	if _, _, err := protobuf.NewSerializer(nil, nil).Decode(b.Data, nil, &envelope); err != nil {
		return nil, err
	}
	obj.GetObjectKind().SetGroupVersionKind(envelope.GroupVersionKind())
	return nil, m.Unmarshal(envelope.Raw)
}

func wrongVersion(got, want schema.GroupVersion) error {
	return fmt.Errorf("the API version in the data (%s) does not match the expected API version (%s)", got, want)
}
