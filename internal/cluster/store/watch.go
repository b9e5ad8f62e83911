package store

import (
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// Put takes an ADDED or MODIFIED event. The store copies what it keeps, here and everywhere.
func (s *Store) Put(object wire.Object) error {
	return s.offer(object, source{
		admits: func(e *Entry, current *slot) bool {
			return !before(e.ResourceVersion(), s.version) && s.isNews(e, current)
		},
		done: func(e *Entry, _ bool) { s.advance(e.ResourceVersion()) },
	})
}

// Remove takes a DELETED event.
func (s *Store) Remove(object wire.Object) error {
	object, meta, err := s.receive(object)
	var final *Entry
	if err == nil && s.config.ReportFinal {
		final, err = s.newEntry(object, meta)
	}
	if err != nil && !errors.Is(err, ErrSkip) {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	current := s.postings.find(types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name})
	if current != nil && !before(meta.ResourceVersion, current.entry.ResourceVersion()) {
		if final != nil && final.refusal() == nil {
			work := s.borrow()
			s.compress(final, object.Data, work)
			s.scratch.Put(work)
		}
		s.commit(current, Change{Final: final})
	}
	s.advance(meta.ResourceVersion)
	return nil
}

// Bookmark says that the watch has reported everything up to a version.
func (s *Store) Bookmark(resourceVersion string) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.advance(resourceVersion)
	s.absences.expire(s.version)
}

// SkipTo moves the watch to a version at which exactly the present keys existed, and
// removes the others. The caller has brought those keys up to date. It is one step,
// or the watch could slip in an object whose deletion is then skipped.
func (s *Store) SkipTo(resourceVersion string, present sets.Set[types.NamespacedName]) {
	s.writing.Lock()
	defer s.writing.Unlock()
	var absent []types.NamespacedName
	for slot := range s.postings.ascend(everything, types.NamespacedName{}) {
		if key := slot.entry.Key(); !present.Has(key) {
			absent = append(absent, key)
		}
	}
	for _, key := range absent {
		s.noteAbsent(key, resourceVersion)
	}
	s.advance(resourceVersion)
}

// Version returns where the watch stands. It is empty before the first list ends.
func (s *Store) Version() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.version
}

func (s *Store) advance(version string) {
	if version != "" && !before(version, s.version) {
		s.setVersion(version)
		s.absences.watchAdvanced(version)
	}
}

func (s *Store) setVersion(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
}

// isNews reports whether e is later than all that is known about its key.
func (s *Store) isNews(e *Entry, current *slot) bool {
	return (current == nil || supersedes(e, current.entry)) && !s.absences.excludes(e, 0)
}

func supersedes(e, old *Entry) bool {
	if order, ok := wire.CompareVersions(e.ResourceVersion(), old.ResourceVersion()); ok {
		return order > 0
	}
	return !sameVersion(e, old) || e.ResourceVersion() == ""
}

func sameVersion(a, b *Entry) bool {
	return a.UID() == b.UID() && a.ResourceVersion() == b.ResourceVersion()
}

func isDecimal(version string) bool { return reached(version, version) }

// before reports whether version a is known to be older than b.
func before(a, b string) bool {
	order, ok := wire.CompareVersions(a, b)
	return ok && order < 0
}

// reached reports whether version a is known to be b or newer.
func reached(a, b string) bool {
	order, ok := wire.CompareVersions(a, b)
	return ok && order >= 0
}
