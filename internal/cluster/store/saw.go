package store

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// Saw takes a version that the server returned to a write or a live read.
// It is ignored if the watch, or what is known of the key, is already as new.
func (s *Store) Saw(object wire.Object) error {
	return s.offer(object, source{
		admits: func(e *Entry, current *slot) bool {
			return !reached(s.version, e.ResourceVersion()) && s.isNews(e, current)
		},
		done: func(e *Entry, admitted bool) {
			switch {
			case admitted:
			case s.absences.buried(e.UID(), 0) && isDecimal(e.ResourceVersion()):
				// The object is gone, but it shows that whatever had its name before is gone too.
				s.noteAbsent(e.Key(), e.ResourceVersion())
			default:
				s.listing.setAside(e.Key(), e.ResourceVersion(), object)
			}
		},
	})
}

// SawAbsent says that a key was not in the watch's selection as of a version.
// It is ignored if the watch, or what is known of the key, is already as new.
func (s *Store) SawAbsent(key types.NamespacedName, resourceVersion string) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.noteAbsent(key, resourceVersion)
}

func (s *Store) noteAbsent(key types.NamespacedName, resourceVersion string) {
	current := s.postings.find(key)
	if reached(s.version, resourceVersion) || s.absences.covers(key, resourceVersion, 0) ||
		current != nil && reached(current.entry.ResourceVersion(), resourceVersion) {
		s.listing.setAside(key, resourceVersion, wire.Object{})
		return
	}
	s.absences.addFloor(key, resourceVersion, s.epoch)
	if current != nil {
		s.replace(current, nil, false)
	}
}

// SawDeleted says that an object is gone, at a version unknown. Its UID is kept out from now on, and so
// is anything older than the entry that this removes. An entry with another UID stays.
func (s *Store) SawDeleted(key types.NamespacedName, uid types.UID) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.absences.addTombstone(uid, s.epoch)
	if current := s.postings.find(key); current != nil && current.entry.UID() == uid {
		// The floor dates from when the entry was learned: a list that overrides the one overrides the other.
		s.absences.addFloor(key, current.entry.ResourceVersion(), current.learned)
		s.replace(current, nil, false)
	}
}
