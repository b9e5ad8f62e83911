package wire

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/types"
)

// Field numbers from k8s.io/apimachinery/pkg/apis/meta/v1/generated.proto.
const (
	objectMetadata = 1

	metaName              = 1
	metaNamespace         = 3
	metaUID               = 5
	metaResourceVersion   = 6
	metaGeneration        = 7
	metaDeletionTimestamp = 9
	metaLabels            = 11
	metaAnnotations       = 12
	metaOwnerReferences   = 13

	ownerReferenceUID = 4

	mapEntryKey = 1
)

// usualLabels is room for the labels of most objects.
const usualLabels = 8

var errMetaProtobuf = errors.New("malformed protobuf")

// messageField is one field of a protobuf message.
type messageField struct {
	number protowire.Number
	whole  []byte // the tag and the value
	bytes  []byte // the content of a length-delimited field
	varint uint64
}

func eachMessageField(message []byte, visit func(messageField) error) error {
	for len(message) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			return errMetaProtobuf
		}
		field, size := messageField{number: number}, 0
		switch value := message[tagSize:]; wireType {
		case protowire.BytesType:
			field.bytes, size = protowire.ConsumeBytes(value)
		case protowire.VarintType:
			field.varint, size = protowire.ConsumeVarint(value)
		default:
			size = protowire.ConsumeFieldValue(number, wireType, value)
		}
		if size < 0 {
			return errMetaProtobuf
		}
		field.whole, message = message[:tagSize+size], message[tagSize+size:]
		if err := visit(field); err != nil {
			return err
		}
	}
	return nil
}

// eachMetadataField visits the fields of an object's ObjectMeta.
func eachMetadataField(object []byte, visit func(messageField) error) error {
	return eachMessageField(object, func(f messageField) error {
		if f.number != objectMetadata {
			return nil
		}
		return eachMessageField(f.bytes, visit)
	})
}

// stringField returns a string field of the message that f holds.
func (f messageField) stringField(number protowire.Number) (value string, err error) {
	err = eachMessageField(f.bytes, func(inner messageField) error {
		if inner.number == number {
			value = string(inner.bytes)
		}
		return nil
	})
	return value, err
}

func (m *Meta) scanProtobuf(object []byte) error {
	return eachMetadataField(object, func(f messageField) error {
		switch f.number {
		case metaName:
			m.Name = string(f.bytes)
		case metaNamespace:
			m.Namespace = string(f.bytes)
		case metaUID:
			m.UID = types.UID(f.bytes)
		case metaResourceVersion:
			m.ResourceVersion = string(f.bytes)
		case metaGeneration:
			m.Generation = int64(f.varint)
		case metaDeletionTimestamp:
			m.Terminating = true
		case metaLabels:
			key, value, err := firstTwoFields(f.bytes)
			if m.Labels == nil {
				m.Labels = make([]Label, 0, usualLabels)
			}
			m.Labels = append(m.Labels, Label{string(key), string(value)})
			return err
		case metaOwnerReferences:
			uid, err := f.stringField(ownerReferenceUID)
			m.Owners = append(m.Owners, types.UID(uid))
			return err
		}
		return nil
	})
}

func metadataOnlyProtobuf(object []byte) ([]byte, error) {
	var metadata []byte
	err := eachMetadataField(object, func(f messageField) error {
		if f.number == metaAnnotations {
			if key, err := f.stringField(mapEntryKey); err != nil || key == lastApplied {
				return err
			}
		}
		metadata = append(metadata, f.whole...)
		return nil
	})
	return protowire.AppendBytes(protowire.AppendTag(nil, objectMetadata, protowire.BytesType), metadata), err
}
