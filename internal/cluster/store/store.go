package store

import (
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"unsafe"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// Config describes a Store.
type Config struct {
	Kind schema.GroupVersionKind
	// New returns the scheme's Go type for the kind. It is nil if there is none.
	New func() runtime.Object
	// Hot may be shared between stores, or nil.
	Hot *HotSet
	// OwnerLabel names a label whose value counts as one more owner UID.
	OwnerLabel string
	// Observe is called for each change, in order, before any reader can see it. It must be quick and
	// must not call the Store, though it may use entries and queries.
	Observe func(Change)
	// Transform, if set, replaces each object on its way in, with no lock held. It may change anything:
	// the entry takes its key and labels from the result, and is ordered by the original's UID and version.
	Transform func(wire.Object) (wire.Object, error)
	// ReportFinal has Change.Final filled in.
	ReportFinal bool
}

// ErrSkip is what Config.Transform returns to leave a version out. A DELETED event still removes its key.
var ErrSkip = errors.New("the version is left out")

// A Change is one key going from Old to New. Old is nil for an addition, and New for a removal.
// The two may differ in UID.
type Change struct {
	Seq      uint64 // rises by one with each change
	Old, New *Entry
	Final    *Entry // the object of a DELETED event, which is never stored; see Config.ReportFinal
	Listed   bool   // part of a list
	Initial  bool   // part of the first list
}

// Stats describes a store's content.
type Stats struct {
	Objects int
	// Bytes estimates the memory of the current entries, without indexes and what they share.
	Bytes int
}

// A Store holds the objects of one watch. It is safe for concurrent use.
type Store struct {
	config  Config
	seed    maphash.Seed
	scratch sync.Pool
	cleared atomic.Bool

	// writing orders writers, and lets them compress without holding up readers.
	writing     sync.Mutex
	packer      packer
	repacking   bool
	repackAfter types.NamespacedName
	absences    absences
	epoch       uint32   // counts the lists begun
	listing     *Listing // the list in progress
	synced      bool     // a list has been committed

	// Changing the rest takes both locks; either is enough to read it.
	mu       sync.RWMutex
	postings postings
	indexes  []*index // only ever appended to
	version  string
	seq      uint64
	stats    Stats
}

// New returns an empty store.
func New(config Config) *Store {
	return &Store{
		config:  config,
		seed:    maphash.MakeSeed(),
		scratch: sync.Pool{New: func() any { return new(scratch) }},
	}
}

// Stats returns the store's current size.
func (s *Store) Stats() Stats {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.stats
}

// Clear drops every entry, from the hot set too, and reports no change. It is for
// a store that nothing reads any more. Entries held elsewhere can still be decoded.
func (s *Store) Clear() {
	s.exclusively(func() {
		for slot := range s.postings.ascend(everything, types.NamespacedName{}) {
			s.config.Hot.forget(slot.entry)
		}
		s.postings, s.packer, s.absences, s.listing, s.stats = postings{}, packer{}, absences{}, nil, Stats{}
		s.config.Observe = nil
	})
	s.cleared.Store(true)
}

// Cleared reports whether Clear has been called. It takes no lock.
func (s *Store) Cleared() bool { return s.cleared.Load() }

func (s *Store) exclusively(change func()) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *Store) borrow() *scratch {
	work, _ := s.scratch.Get().(*scratch)
	return work
}

// A source is one of the ways in which the store learns of objects. Its functions run under s.writing.
type source struct {
	// admits reports whether e should take the place of what is in its slot, which is nil for a new key.
	// It may be asked more than once.
	admits func(e *Entry, current *slot) bool
	// done is optional, and runs last, whether or not e was admitted.
	done func(e *Entry, admitted bool)
	// listed says that the source is a list.
	listed bool
}

// receive returns an object as it is to be stored, and the metadata to file it under.
// With ErrSkip, that is the original's.
func (s *Store) receive(object wire.Object) (wire.Object, wire.Meta, error) {
	original, err := object.Meta()
	if err != nil || s.config.Transform == nil {
		return object, original, err
	}
	if object, err = s.config.Transform(object); err != nil {
		return object, original, err
	}
	meta, err := object.Meta()
	meta.UID, meta.ResourceVersion = original.UID, original.ResourceVersion
	return object, meta, err
}

// offer stores an object if its source admits it.
func (s *Store) offer(object wire.Object, from source) error {
	object, meta, err := s.receive(object)
	if errors.Is(err, ErrSkip) {
		return nil
	} else if err != nil {
		return err
	}
	e, err := s.newEntry(object, meta)
	if err != nil {
		return err
	}
	// Index functions are the user's code, so they run between attempts, with no lock held.
	for noted := 0; ; {
		missing := s.attempt(e, object, from, noted)
		if len(missing) == 0 {
			return nil
		}
		for _, i := range missing {
			e.addNote(s.evaluate(i, e, object, e.refusal()))
		}
		noted += len(missing)
	}
}

// attempt stores or ignores e, unless it should be stored and lacks the notes of the indexes it returns.
func (s *Store) attempt(e *Entry, object wire.Object, from source, noted int) (missing []*index) {
	s.writing.Lock()
	defer s.writing.Unlock()
	current := s.postings.find(e.Key())
	admitted := from.admits(e, current)
	if admitted {
		if noted < len(s.indexes) {
			return s.indexes[noted:]
		}
		s.shareTags(e)
		if e.refusal() == nil {
			work := s.borrow()
			s.compress(e, object.Data, work)
			s.repackSome(work)
			s.scratch.Put(work)
		}
		s.replace(current, e, from.listed)
	}
	if from.done != nil {
		from.done(e, admitted)
	}
	return nil
}

// replace makes one change visible: at is nil to add a key, and e is nil to remove one.
// The caller holds s.writing.
func (s *Store) replace(at *slot, e *Entry, listed bool) {
	s.commit(at, Change{New: e, Listed: listed})
}

// commit is replace for a change whose New, Final and Listed are set.
func (s *Store) commit(at *slot, c Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := c.New
	var old *Entry
	if at == nil {
		at = &slot{entry: e}
	} else {
		old = at.entry
		s.stats.Objects--
		s.stats.Bytes -= old.footprint()
		s.config.Hot.forget(old)
	}
	s.repost(at, old, e)
	if e != nil {
		at.entry, at.learned = e, s.epoch
		if c.Listed {
			at.listed = s.epoch
		}
		s.stats.Objects++
		s.stats.Bytes += e.footprint()
	}
	s.seq++
	if s.config.Observe != nil {
		c.Seq, c.Old, c.Initial = s.seq, old, c.Listed && !s.synced
		s.config.Observe(c)
	}
}

func (e *Entry) footprint() int {
	size := int(unsafe.Sizeof(slot{})+unsafe.Sizeof(Entry{})) + len(e.id)
	if body := e.body.Load(); body != nil {
		size += int(unsafe.Sizeof(blob{})) + body.stored()
	}
	return size
}
