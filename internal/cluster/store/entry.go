package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// An object beyond these limits is held by its metadata alone, and reading it is an error.
// An API server stores neither: it takes 3 MiB in a request, and JSON up to this depth.
const (
	MaxObjectBytes = 16 << 20
	MaxNesting     = 10_000
)

// An Entry is one version of one object. It never changes, and can be decoded for as long as it is held.
type Entry struct {
	id    string // namespace, name, UID, resourceVersion and generation, end to end
	tags  tags
	body  atomic.Pointer[blob] // nil if refused; replaced only by another form of the same text
	notes atomic.Pointer[note]

	namespaceEnd, nameEnd, uidEnd, versionEnd uint16
	encoding                                  wire.Encoding
	terminating                               bool

	// These belong to the hot set, and its lock guards them.
	streak uint8
	missed uint32 // the low bits of when
}

// A note is something that only some entries have: the values of a user's index, or why there are none.
// The note with no index name says why the object was refused.
type note struct {
	index  string
	values []string
	err    *ObjectError
	next   *note
}

// An ObjectError says why one object cannot be read. It never quotes the object's values.
type ObjectError struct {
	Kind schema.GroupVersionKind
	Key  types.NamespacedName
	Err  error
}

func (e *ObjectError) Error() string {
	return fmt.Sprintf("%s %s: %v", e.Kind.Kind, strings.TrimPrefix(e.Key.String(), "/"), e.Err)
}

func (e *ObjectError) Unwrap() error { return e.Err }

// newEntry returns an entry that has no body yet.
func (s *Store) newEntry(object wire.Object, meta wire.Meta) (*Entry, error) {
	generation := binary.AppendVarint(make([]byte, 0, binary.MaxVarintLen64), meta.Generation)
	id := meta.Namespace + meta.Name + string(meta.UID) + meta.ResourceVersion + string(generation)
	if meta.Name == "" || len(id) > math.MaxUint16 {
		return nil, errors.New("the server sent an object without a usable name")
	}
	e := &Entry{
		id:           id,
		tags:         newTags(meta, s.config.OwnerLabel),
		namespaceEnd: uint16(len(meta.Namespace)),
		nameEnd:      uint16(len(meta.Namespace) + len(meta.Name)),
		uidEnd:       uint16(len(meta.Namespace) + len(meta.Name) + len(meta.UID)),
		versionEnd:   uint16(len(id) - len(generation)),
		encoding:     object.Encoding,
		terminating:  meta.Terminating,
	}
	switch {
	case len(object.Data) > MaxObjectBytes:
		e.addNote(&note{err: s.objectError(e, fmt.Errorf("its %d bytes are over the limit of %d; make it smaller", len(object.Data), MaxObjectBytes))})
	case object.DeeperThan(MaxNesting):
		e.addNote(&note{err: s.objectError(e, fmt.Errorf("it nests deeper than the limit of %d levels; make it flatter", MaxNesting))})
	}
	return e, nil
}

func (s *Store) objectError(e *Entry, err error) *ObjectError {
	return &ObjectError{Kind: s.config.Kind, Key: e.Key(), Err: err}
}

// Key returns the object's namespace and name.
func (e *Entry) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: e.id[:e.namespaceEnd], Name: e.id[e.namespaceEnd:e.nameEnd]}
}

// UID returns the object's UID.
func (e *Entry) UID() types.UID { return types.UID(e.id[e.nameEnd:e.uidEnd]) }

// ResourceVersion returns the version that this entry holds.
func (e *Entry) ResourceVersion() string { return e.id[e.uidEnd:e.versionEnd] }

// Generation returns the object's generation, which is 0 for kinds that have none.
func (e *Entry) Generation() int64 {
	generation, _ := binary.Varint([]byte(e.id[e.versionEnd:]))
	return generation
}

// Terminating reports whether the object has a deletionTimestamp.
func (e *Entry) Terminating() bool { return e.terminating }

// Owners returns the UIDs of the object's owner references, and the value of its Config.OwnerLabel.
func (e *Entry) Owners() []types.UID {
	var owners []types.UID
	for owner := range e.tags.owners() {
		owners = append(owners, owner)
	}
	return owners
}

// Label returns the value of a label, and whether the object has it.
func (e *Entry) Label(key string) (string, bool) { return e.tags.Lookup(key) }

// Raw returns the object exactly as it was given to the store. The caller owns it.
func (e *Entry) Raw() (wire.Object, error) { return e.expand(new(workspace)) }

// expand returns the object in w's memory.
func (e *Entry) expand(w *workspace) (wire.Object, error) {
	body := e.body.Load()
	if body == nil {
		return wire.Object{}, e.refusal()
	}
	text, err := w.expand(body)
	if err != nil {
		return wire.Object{}, err
	}
	return wire.Object{Encoding: e.encoding, Data: w.restoreUID(text, body, e.UID())}, nil
}

// refusal returns why the object is held by its metadata alone, or nil.
func (e *Entry) refusal() error {
	if n := e.note(""); n != nil {
		return n.err
	}
	return nil
}

func (e *Entry) note(index string) *note {
	n := e.notes.Load()
	for n != nil && n.index != index {
		n = n.next
	}
	return n
}

// addNote must not be called concurrently.
func (e *Entry) addNote(n *note) {
	n.next = e.notes.Load()
	e.notes.Store(n)
}
