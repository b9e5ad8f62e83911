package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// envelopeMagic precedes the runtime.Unknown that wraps every protobuf object.
const envelopeMagic = "k8s\x00"

var (
	errBrokenProtobuf = errors.New("malformed protobuf")
	errNoEnvelope     = errors.New("malformed protobuf: no Kubernetes envelope")
)

// firstTwoFields returns fields 1 and 2 of a message, which is all that matters
// of an envelope, a TypeMeta, a WatchEvent or a RawExtension.
func firstTwoFields(message []byte) (first, second []byte, err error) {
	for len(message) > 0 {
		number, wireType, n := protowire.ConsumeTag(message)
		if n < 0 {
			return nil, nil, errBrokenProtobuf
		}
		message = message[n:]
		switch {
		case number > 2:
			n = protowire.ConsumeFieldValue(number, wireType, message)
		case wireType != protowire.BytesType:
			return nil, nil, errBrokenProtobuf
		case number == 1:
			first, n = protowire.ConsumeBytes(message)
		default:
			second, n = protowire.ConsumeBytes(message)
		}
		if n < 0 {
			return nil, nil, errBrokenProtobuf
		}
		message = message[n:]
	}
	return first, second, nil
}

func openEnvelope(body []byte) (typeMeta, message []byte, err error) {
	envelope, ok := bytes.CutPrefix(body, []byte(envelopeMagic))
	if !ok {
		return nil, nil, errNoEnvelope
	}
	return firstTwoFields(envelope)
}

func isProtobufStatus(typeMeta []byte) bool {
	apiVersion, kind, _ := firstTwoFields(typeMeta)
	return string(kind) == "Status" && (string(apiVersion) == "v1" || string(apiVersion) == "meta.k8s.io/v1")
}

// readProtobufEvent reads the next event of a watch. ok is false at a clean end.
func readProtobufEvent(w *window) (eventType []byte, obj Object, ok bool, err error) {
	if w.atEnd() {
		return nil, Object{}, false, nil
	}
	if err := w.need(4); err != nil {
		return nil, Object{}, false, err
	}
	frame, err := takeFrame(w, uint64(binary.BigEndian.Uint32(w.take(4))))
	if err != nil {
		return nil, Object{}, false, err
	}
	eventType, extension, err := firstTwoFields(frame)
	if err != nil {
		return nil, Object{}, false, err
	}
	embedded, _, err := firstTwoFields(extension)
	if err != nil {
		return nil, Object{}, false, err
	}
	_, message, err := openEnvelope(embedded)
	return eventType, Object{Encoding: Protobuf, Data: message}, err == nil, err
}

func takeFrame(w *window, size uint64) ([]byte, error) {
	if size > maxFrameBytes {
		return nil, errFrameTooLarge
	}
	if err := w.need(int(size)); err != nil {
		return nil, err
	}
	return w.take(int(size)), nil
}

// A protobufCursor reads the fields of a message that is too long to hold.
type protobufCursor struct {
	w    *window
	left uint64 // bytes of the message not yet read
}

func (c *protobufCursor) varint() (uint64, error) {
	for {
		v, n := protowire.ConsumeVarint(c.w.bytes())
		switch {
		case n > 0:
			_, err := c.take(uint64(n))
			return v, err
		case !errors.Is(protowire.ParseError(n), io.ErrUnexpectedEOF):
			return 0, errBrokenProtobuf
		}
		if err := c.w.more(); err != nil {
			return 0, err
		}
	}
}

func (c *protobufCursor) take(size uint64) ([]byte, error) {
	if size > c.left {
		return nil, errBrokenProtobuf
	}
	c.left -= size
	return takeFrame(c.w, size)
}

// field reads a field's header, and returns the size of what remains of it.
func (c *protobufCursor) field() (number protowire.Number, size uint64, err error) {
	tag, err := c.varint()
	if err != nil {
		return 0, 0, err
	}
	number, wireType := protowire.DecodeTag(tag)
	switch {
	case wireType == protowire.BytesType && number > 0:
		size, err = c.varint()
	case number <= 2: // in envelopes and lists alike, these two are delimited
		err = errBrokenProtobuf
	case wireType == protowire.VarintType:
		_, err = c.varint()
	case wireType == protowire.Fixed32Type:
		size = 4
	case wireType == protowire.Fixed64Type:
		size = 8
	default:
		err = errBrokenProtobuf
	}
	return number, size, err
}

// readProtobufList passes on each item of a list.
func readProtobufList(w *window, each func(Object) error) (metav1.ListMeta, error) {
	const metadataField, itemsField = 1, 2
	var listMeta metav1.ListMeta
	list, err := enterEnvelope(w)
	for err == nil && list.left > 0 {
		var number protowire.Number
		var size uint64
		var value []byte
		if number, size, err = list.field(); err != nil {
			break
		}
		if value, err = list.take(size); err != nil {
			break
		}
		switch number {
		case metadataField:
			err = listMeta.Unmarshal(value)
		case itemsField:
			err = each(Object{Encoding: Protobuf, Data: value})
		}
	}
	return listMeta, err
}

// enterEnvelope reads up to the list that an envelope wraps.
func enterEnvelope(w *window) (protobufCursor, error) {
	const typeMetaField, rawField = 1, 2
	envelope := protobufCursor{w: w, left: math.MaxUint64}
	magic, err := envelope.take(uint64(len(envelopeMagic)))
	if err != nil {
		return protobufCursor{}, err
	}
	if string(magic) != envelopeMagic {
		return protobufCursor{}, errNoEnvelope
	}
	for {
		number, size, err := envelope.field()
		if err != nil || number == rawField {
			return protobufCursor{w: w, left: size}, err
		}
		value, err := envelope.take(size)
		if err != nil {
			return protobufCursor{}, err
		}
		if number == typeMetaField && isProtobufStatus(value) {
			return protobufCursor{}, errNotAList
		}
	}
}
