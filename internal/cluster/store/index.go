package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// An index is one that a user defined.
type index struct {
	name   string
	values func(wire.Object) ([]string, error)
	ready  bool // every entry has its note
}

// AddIndex makes objects findable by the values that a function gives for them, and returns once
// that holds for those already stored. The function runs with no lock held, maybe concurrently;
// it must neither change nor keep the object's data.
func (s *Store) AddIndex(name string, values func(wire.Object) ([]string, error)) error {
	if name == "" || values == nil {
		return errors.New("an index needs a name and a function")
	}
	added := &index{name: name, values: values}
	var taken bool
	s.exclusively(func() {
		if taken = slices.ContainsFunc(s.indexes, func(i *index) bool { return i.name == name }); !taken {
			s.indexes = append(s.indexes, added)
		}
	})
	if taken {
		return fmt.Errorf("%s already has an index %q; choose another name", s.config.Kind.Kind, name)
	}

	// Writes now note the index themselves, so one walk finds all that lack it.
	const pageSize = 256
	for after := (types.NamespacedName{}); ; {
		page, _, err := s.Page(Query{}, after, pageSize)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			break
		}
		for _, e := range page {
			s.backfill(added, e)
			after = e.Key()
		}
	}
	s.exclusively(func() { added.ready = true })
	return nil
}

func (s *Store) backfill(i *index, e *Entry) {
	if e.note(i.name) != nil {
		return
	}
	object, err := e.Raw()
	n := s.evaluate(i, e, object, err)
	s.exclusively(func() {
		if slot := s.postings.find(e.Key()); slot != nil && slot.entry == e {
			e.addNote(n)
			for _, t := range s.appendNoteTerms(nil, n) {
				s.postings.add(t, slot)
			}
		}
	})
}

// evaluate runs an index function, unless there is a reason why the object cannot be read.
func (s *Store) evaluate(i *index, e *Entry, object wire.Object, unreadable error) *note {
	if unreadable != nil {
		return &note{index: i.name, err: s.named(e, unreadable)}
	}
	values, err := i.values(object)
	if err != nil {
		return &note{index: i.name, err: s.objectError(e, fmt.Errorf("index %q: %w", i.name, err))}
	}
	n := &note{index: i.name, values: make([]string, len(values))}
	for at, value := range values {
		n.values[at] = strings.Clone(value) // it may be part of a long string
	}
	return n
}
