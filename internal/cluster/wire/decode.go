package wire

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/wire/fastproto"
)

// Decode fills into, which must be fresh, as apimachinery's decoders would, and sets its apiVersion
// and kind. Protobuf needs the kind's generated type or PartialObjectMetadata; JSON fits any type,
// unstructured included. into never aliases Data, and errors never quote the object's values.
func (o Object) Decode(kind schema.GroupVersionKind, into runtime.Object) (err error) {
	defer func() {
		if recover() != nil { // its value may quote the object's
			err = fmt.Errorf("decoding it into %T panics; mend that type's own Unmarshal methods", into)
		}
	}()
	decode := decodeJSON
	if o.Encoding == Protobuf {
		decode = decodeProtobuf
	}
	if err := decode(o.Data, into); err != nil {
		return err
	}
	into.GetObjectKind().SetGroupVersionKind(kind)
	return nil
}

func decodeProtobuf(data []byte, into runtime.Object) error {
	message, ok := into.(fastproto.Message)
	if !ok {
		return fmt.Errorf("%T has no protobuf form; read this kind as JSON", into)
	}
	if err := fastproto.Unmarshal(data, message); err != nil {
		return fmt.Errorf("the protobuf does not fit %T: %w", into, err)
	}
	return nil
}
