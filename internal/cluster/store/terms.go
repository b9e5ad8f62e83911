package store

import (
	"hash/maphash"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// A term is the hash of something that objects are looked up by. The high half stands for a label key,
// an index or ownership, and the low half for the value, so all values of one label are adjacent.
// Collisions cost time only, since each candidate is checked against the query.
type term uint64

const (
	// everything is the term that every object has.
	everything term = 0

	valueBits = 32
	valueMask = 1<<valueBits - 1
)

// A facet is a way of looking objects up.
type facet uint8

const (
	byLabel facet = iota
	byOwner
	byIndex
	byFailedIndex
)

func (s *Store) term(f facet, name, value string) term {
	// The high half is neither all zeros nor all ones: no term is everything, and each has a successor.
	high := (maphash.String(s.seed, name)+uint64(f))%(valueMask-1) + 1
	return term(high<<valueBits | maphash.String(s.seed, value)&valueMask)
}

func (s *Store) ownerTerm(owner types.UID) term { return s.term(byOwner, "", string(owner)) }

// appendTerms appends the terms under which e is found. e may be nil.
func (s *Store) appendTerms(terms []term, e *Entry) []term {
	if e == nil {
		return terms
	}
	terms = append(terms, everything)
	for key, value := range e.tags.labels() {
		terms = append(terms, s.term(byLabel, key, value))
	}
	for owner := range e.tags.owners() {
		terms = append(terms, s.ownerTerm(owner))
	}
	for n := e.notes.Load(); n != nil; n = n.next {
		terms = s.appendNoteTerms(terms, n)
	}
	slices.Sort(terms)
	return terms
}

func (s *Store) appendNoteTerms(terms []term, n *note) []term {
	if n.err != nil {
		return append(terms, s.term(byFailedIndex, n.index, ""))
	}
	for _, value := range n.values {
		terms = append(terms, s.term(byIndex, n.index, value))
	}
	return terms
}

// repost moves a slot from the terms of one entry to those of another. Either may be nil.
func (s *Store) repost(slot *slot, from, to *Entry) {
	old, wanted := s.appendTerms(make([]term, 0, 16), from), s.appendTerms(make([]term, 0, 16), to)
	for _, t := range old {
		if _, stays := slices.BinarySearch(wanted, t); !stays {
			s.postings.remove(t, slot)
		}
	}
	for _, t := range wanted {
		if _, had := slices.BinarySearch(old, t); !had {
			s.postings.add(t, slot)
		}
	}
}
