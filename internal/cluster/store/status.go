package store

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// OnlyStatus reports whether c is known to have changed nothing but an object's status, and
// what the server notes of that in its metadata. It takes no lock, so an observer may call it.
func (s *Store) OnlyStatus(c Change) bool {
	old, e := c.Old, c.New
	if old == nil || e == nil || old.UID() != e.UID() || old.Generation() != e.Generation() || old.tags != e.tags || old.encoding != e.encoding {
		return false
	}
	before, ok := s.split(old)
	after, ok2 := s.split(e)
	switch {
	case !ok || !ok2 || !reflect.DeepEqual(before.metadata, after.metadata):
		return false
	case len(before.rest)+len(after.rest) == 0: // the store may hold metadata alone
		return e.Generation() > 0 && after.hasStatusWriter
	}
	return maps.EqualFunc(before.rest, after.rest, bytes.Equal)
}

// sections are the parts of an object that a change of status leaves alone.
type sections struct {
	metadata        metav1.ObjectMeta
	rest            map[string][]byte // the other top-level fields, encoded
	hasStatusWriter bool
}

func (s *Store) split(e *Entry) (parts sections, ok bool) {
	work := s.borrow()
	defer s.scratch.Put(work)
	raw, err := e.expand(&work.workspace)
	var partial metav1.PartialObjectMetadata
	if err != nil || raw.Decode(s.config.Kind, &partial) != nil {
		return parts, false
	}
	m, writers := partial.ObjectMeta, len(partial.ManagedFields)
	m.ResourceVersion = ""
	m.ManagedFields = slices.DeleteFunc(m.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" })
	parts.metadata, parts.hasStatusWriter = m, len(m.ManagedFields) < writers
	if len(m.ManagedFields) == 0 {
		parts.metadata.ManagedFields = nil
	}
	if raw.Encoding == wire.JSON {
		parts.rest, ok = restOfJSON(raw.Data)
	} else {
		parts.rest, ok = restOfProtobuf(raw.Data, s.statusNumber())
	}
	return parts, ok
}

func restOfJSON(object []byte) (rest map[string][]byte, ok bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return nil, false
	}
	rest = map[string][]byte{}
	for name, value := range fields {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, name) {
			rest[name] = value
		}
	}
	return rest, true
}

func restOfProtobuf(object []byte, status protowire.Number) (rest map[string][]byte, ok bool) {
	const metadata = 1
	rest = map[string][]byte{}
	for len(object) > 0 {
		number, _, length := protowire.ConsumeField(object)
		if length < 0 {
			return nil, false
		}
		if name := strconv.Itoa(int(number)); number != metadata && number != status {
			rest[name] = append(rest[name], object[:length]...)
		}
		object = object[length:]
	}
	return rest, true
}

// statusNumber returns the protobuf field that holds the kind's status, or 0.
func (s *Store) statusNumber() protowire.Number {
	if s.config.New == nil {
		return 0
	}
	goType := reflect.TypeOf(s.config.New()).Elem()
	if goType.Kind() != reflect.Struct {
		return 0
	}
	field, _ := goType.FieldByName("Status")
	_, tag, _ := strings.Cut(field.Tag.Get("protobuf"), ",") // as in "bytes,3,opt,name=status"
	tag, _, _ = strings.Cut(tag, ",")
	number, _ := strconv.ParseInt(tag, 10, 32)
	return protowire.Number(number)
}
