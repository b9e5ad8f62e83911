package store

import (
	"bytes"
	"errors"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A Listing is a consistent list on its way into the store. Its items replace entries as they come, so
// there is never a second copy of the kind. It may be abandoned. Once it is committed, or another has
// begun, it has no more effect.
type Listing struct {
	store *Store
	// asides are sightings that were ignored as old while the list ran. If it turns out that versions
	// went backwards, they are in fact newer than the list.
	asides map[types.NamespacedName]sighting
}

// A sighting is an object, or with no data its absence, as of a version.
type sighting struct {
	version string
	object  wire.Object
}

// BeginList must be called before the list is requested.
func (s *Store) BeginList() *Listing {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.epoch++
	s.listing = &Listing{store: s, asides: map[types.NamespacedName]sighting{}}
	return s.listing
}

// Put takes one item of the list.
func (l *Listing) Put(object wire.Object) error {
	s := l.store
	return s.offer(object, source{listed: true, admits: func(e *Entry, current *slot) bool {
		switch {
		case s.listing != l || s.absences.excludes(e, s.epoch):
			return false
		case current == nil:
			return true
		}
		current.listed = s.epoch
		if current.learned == s.epoch {
			return supersedes(e, current.entry)
		}
		if sameVersion(e, current.entry) && s.sameContent(current.entry, e, object) {
			current.learned = s.epoch
			return false
		}
		return true
	}})
}

// Commit ends a list of that version, and removes what it lacked.
func (l *Listing) Commit(resourceVersion string) {
	for key, seen := range l.sweep(resourceVersion) {
		if seen.object.Data == nil {
			l.store.SawAbsent(key, seen.version)
		} else {
			_ = l.store.Saw(seen.object) // it was readable when it was set aside
		}
	}
}

func (l *Listing) sweep(version string) (asides map[types.NamespacedName]sighting) {
	s := l.store
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.listing != l {
		return nil
	}
	var lacking []*slot
	for slot := range s.postings.ascend(everything, types.NamespacedName{}) {
		ahead := slot.learned == s.epoch && before(version, slot.entry.ResourceVersion())
		if slot.listed != s.epoch && !ahead {
			lacking = append(lacking, slot)
		}
	}
	for _, slot := range lacking {
		s.replace(slot, nil, true)
	}
	s.absences.dropBefore(s.epoch)
	s.absences.expire(version)
	s.setVersion(version)
	s.listing, s.synced = nil, true
	asides, l.asides = l.asides, nil
	return without(asides, func(seen sighting) bool { return !before(version, seen.version) })
}

// setAside keeps the newest sighting of a key until the list ends. l may be nil.
func (l *Listing) setAside(key types.NamespacedName, version string, object wire.Object) {
	if l != nil && !reached(l.asides[key].version, version) {
		object.Data = bytes.Clone(object.Data)
		l.asides[key] = sighting{version, object}
	}
}

// sameContent reports whether old holds the object that e is made from. Equal versions do not prove
// that, as a restored etcd hands them out again. Nor do different bytes disprove it: list items lack
// their kind, and replies to writes may come in another encoding.
func (s *Store) sameContent(old, e *Entry, object wire.Object) bool {
	if old.refusal() != nil || e.refusal() != nil {
		return old.refusal() != nil && e.refusal() != nil
	}
	work := s.borrow()
	defer s.scratch.Put(work)
	held, err := old.expand(&work.workspace)
	if err != nil {
		return false
	}
	if held.Encoding == object.Encoding && bytes.Equal(held.Data, object.Data) {
		return true
	}
	var a, b runtime.Object
	switch {
	case held.Encoding == wire.JSON && object.Encoding == wire.JSON:
		a, b = &unstructured.Unstructured{}, &unstructured.Unstructured{}
	case s.config.New != nil:
		a, b = s.config.New(), s.config.New()
	default:
		a, b = &metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadata{}
	}
	return errors.Join(held.Decode(s.config.Kind, a), object.Decode(s.config.Kind, b)) == nil && reflect.DeepEqual(a, b)
}
