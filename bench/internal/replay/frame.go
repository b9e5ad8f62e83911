package replay

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// A Frame is one watch event, as an API server writes it.
type Frame []byte

type message interface{ Marshal() ([]byte, error) }

// Encode returns the frame of an event, in protobuf if obj has that form. obj must name its kind.
func Encode(eventType watch.EventType, obj runtime.Object) (Frame, error) {
	if body, ok := obj.(message); ok {
		return encodeProtobuf(eventType, obj, body)
	}
	return encodeJSON(eventType, obj)
}

func encodeProtobuf(eventType watch.EventType, obj runtime.Object, body message) (Frame, error) {
	raw, bodyErr := body.Marshal()
	envelope := runtime.Unknown{Raw: raw}
	envelope.APIVersion, envelope.Kind = obj.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	wrapped, envelopeErr := envelope.Marshal()
	event := metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: append([]byte("k8s\x00"), wrapped...)}}
	data, eventErr := event.Marshal()
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...), errors.Join(bodyErr, envelopeErr, eventErr)
}

// encodeJSON goes through a map, as the server does, which sorts the members.
func encodeJSON(eventType watch.EventType, obj runtime.Object) (Frame, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(struct {
		Type   watch.EventType `json:"type"`
		Object map[string]any  `json:"object"`
	}{eventType, content})
	return append(data, '\n'), err
}
