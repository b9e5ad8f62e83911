package store

import (
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// neighbours is how many keys on either side are considered as a base. Objects of one family
	// share a prefix of their names, so they sort next to each other.
	neighbours = 8
	// repackStride is how many entries each write checks for an outdated dictionary.
	repackStride = 8
)

// compress gives e its body. The caller holds s.writing.
func (s *Store) compress(e *Entry, text []byte, work *scratch) {
	var base *blob
	similar := s.mostSimilar(e, len(text))
	if similar != nil {
		base = similar.body.Load()
	}
	edition := s.packer.edition()
	text, uidAt := work.blankUID(text, e.UID())
	body := s.packer.pack(text, base, similar != nil && sameOwners(similar, e), work)
	body.uidAt = uidAt
	e.body.Store(body)
	if s.packer.edition() != edition {
		s.repacking = true
	}
}

// mostSimilar guesses which neighbour is most like e: the closest kin, and of those the closest in size,
// which is likely to be at the same stage of its life. An earlier version of e itself would not do:
// as a base it would stay in memory for e's sake alone.
func (s *Store) mostSimilar(e *Entry, size int) (best *Entry) {
	var bestKinship, bestDistance int
	for slot := range s.postings.around(everything, e.Key(), neighbours) {
		other := slot.entry
		body := other.body.Load()
		if body == nil || other.encoding != e.encoding || other.Key() == e.Key() || s.packer.outdated(body) {
			continue
		}
		kin, distance := kinship(e, other), max(size-int(body.size), int(body.size)-size)
		if best == nil || kin > bestKinship || kin == bestKinship && distance < bestDistance {
			best, bestKinship, bestDistance = other, kin, distance
		}
	}
	return best
}

// siblings is the kinship of objects that have the same owners.
const siblings = math.MaxInt

// kinship is higher for objects that are more likely to be alike. Short of siblings, it is the number
// of words that their names start with in common.
func kinship(a, b *Entry) int {
	if sameOwners(a, b) {
		return siblings
	}
	ours, theirs := a.Key().Name, b.Key().Name
	return strings.Count(ours[:commonPrefix([]byte(ours), []byte(theirs))], "-")
}

// shareTags lets e use a neighbour's copy of the same labels and owners. e is not yet published.
func (s *Store) shareTags(e *Entry) {
	for slot := range s.postings.around(everything, e.Key(), 2) {
		if slot.entry.tags == e.tags {
			e.tags = slot.entry.tags
			return
		}
	}
}

// repackSome takes the next few steps of a walk that moves entries off outdated dictionaries, so that
// long-lived objects cannot pin one each. The caller holds s.writing.
func (s *Store) repackSome(work *scratch) {
	if !s.repacking {
		return
	}
	steps := 0
	for slot := range s.postings.ascend(everything, s.repackAfter) {
		e := slot.entry
		if body := e.body.Load(); body != nil && s.packer.outdated(body) {
			if raw, err := e.Raw(); err == nil {
				before := e.footprint()
				s.compress(e, raw.Data, work)
				s.mu.Lock()
				s.stats.Bytes += e.footprint() - before
				s.mu.Unlock()
			}
		}
		s.repackAfter = e.Key()
		if steps++; steps == repackStride {
			return
		}
	}
	s.repacking, s.repackAfter = false, types.NamespacedName{}
}
