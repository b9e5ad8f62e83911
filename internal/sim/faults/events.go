package faults

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// An event is one frame of a watch, as it was sent.
type event struct {
	frame    []byte
	kind     watch.EventType
	endsList bool
}

// An eventReader returns the next event, or io.EOF after the last.
type eventReader func() (event, error)

func newEventReader(contentType string, body io.Reader) eventReader {
	if strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		return func() (event, error) { return readProtobufEvent(body) }
	}
	decoder := json.NewDecoder(body)
	var rest io.Reader // from where the stream stopped being JSON, which is the client's to judge
	return func() (event, error) {
		if rest == nil {
			e, err := readJSONEvent(decoder)
			if _, garbled := errors.AsType[*json.SyntaxError](err); !garbled {
				return e, err
			}
			rest = io.MultiReader(decoder.Buffered(), body)
		}
		chunk := make([]byte, 4<<10)
		n, err := io.ReadAtLeast(rest, chunk, 1)
		return event{frame: chunk[:n]}, err
	}
}

func readProtobufEvent(body io.Reader) (event, error) {
	var length [4]byte
	if _, err := io.ReadFull(body, length[:]); err != nil {
		return event{}, err
	}
	frame := bytes.NewBuffer(length[:])
	if _, err := io.CopyN(frame, body, int64(binary.BigEndian.Uint32(length[:]))); errors.Is(err, io.EOF) {
		return event{}, io.ErrUnexpectedEOF
	} else if err != nil {
		return event{}, err
	}
	var parsed metav1.WatchEvent
	_ = parsed.Unmarshal(frame.Bytes()[len(length):]) // a malformed event is the client's to refuse
	return newEvent(frame.Bytes(), parsed.Type), nil
}

func readJSONEvent(decoder *json.Decoder) (event, error) {
	var frame json.RawMessage
	if err := decoder.Decode(&frame); err != nil {
		return event{}, err
	}
	var parsed struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal(frame, &parsed) // a malformed event is the client's to refuse
	return newEvent(append(frame, '\n'), parsed.Type), nil
}

func newEvent(frame []byte, eventType string) event {
	kind := watch.EventType(eventType)
	// A bookmark holds no user's text, so finding the annotation's key is enough.
	return event{frame, kind, kind == watch.Bookmark && bytes.Contains(frame, []byte(metav1.InitialEventsAnnotationKey))}
}
