package store

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const (
	chunkSize = 128
	// chunkStep is how much room a chunk grows by. Doubling would leave nearly half of the postings' memory unused.
	chunkStep = 8
)

// A slot is the place of one key. It outlasts the key's versions, so that a change which keeps the
// labels and owners does not touch the postings.
type slot struct {
	entry *Entry
	// The epochs in which the entry was last learned, and in which a list last named the key.
	learned, listed uint32
}

// A posting says that a slot is found under a term.
type posting struct {
	term term
	slot *slot
}

// postings are all of a store's indexes in one sequence, sorted by term, namespace and name. A term
// therefore costs nothing beyond its postings, and a namespace is a range within any term.
type postings struct {
	chunks [][]posting // none is empty
}

// A position is a place in the postings. The end is the start of the chunk after the last.
type position struct{ chunk, offset int }

func compareKeys(a, b types.NamespacedName) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

func (p posting) compare(t term, key types.NamespacedName) int {
	if p.term != t {
		return cmp.Compare(p.term, t)
	}
	return compareKeys(p.slot.entry.Key(), key)
}

// seek returns the position of the first posting that does not sort before t and key.
func (p *postings) seek(t term, key types.NamespacedName) (at position, found bool) {
	at.chunk = sort.Search(len(p.chunks), func(i int) bool {
		return p.chunks[i][len(p.chunks[i])-1].compare(t, key) >= 0
	})
	if at.chunk == len(p.chunks) {
		return at, false
	}
	at.offset, found = slices.BinarySearchFunc(p.chunks[at.chunk], key, func(p posting, key types.NamespacedName) int {
		return p.compare(t, key)
	})
	return at, found
}

// find returns the slot of a key, or nil.
func (p *postings) find(key types.NamespacedName) *slot {
	if at, found := p.seek(everything, key); found {
		return p.chunks[at.chunk][at.offset].slot
	}
	return nil
}

func (p *postings) add(t term, s *slot) {
	at, found := p.seek(t, s.entry.Key())
	switch {
	case found:
		return
	case len(p.chunks) == 0:
		p.chunks = append(p.chunks, nil)
	case at.chunk > 0 && at.offset == 0 && len(p.chunks[at.chunk-1]) < chunkSize, at.chunk == len(p.chunks):
		at = position{at.chunk - 1, len(p.chunks[at.chunk-1])}
	}
	if full := p.chunks[at.chunk]; len(full) == chunkSize {
		// Lists arrive sorted, so more is likely to follow at this very place: splitting here, rather
		// than in the middle, leaves full chunks behind.
		cut := min(max(at.offset, chunkSize/4), chunkSize-1)
		p.chunks = slices.Insert(p.chunks, at.chunk+1, refit(full[cut:]))
		p.chunks[at.chunk] = refit(full[:cut])
		if at.offset > cut {
			at = position{at.chunk + 1, at.offset - cut}
		}
	}
	chunk := p.chunks[at.chunk]
	if len(chunk) == cap(chunk) {
		chunk = refit(chunk)
	}
	p.chunks[at.chunk] = slices.Insert(chunk, at.offset, posting{t, s})
}

// refit returns a copy of chunk with a little room to spare.
func refit(chunk []posting) []posting {
	return append(slices.Grow([]posting(nil), min(len(chunk)+chunkStep, chunkSize)), chunk...)
}

func (p *postings) remove(t term, s *slot) {
	at, found := p.seek(t, s.entry.Key())
	if !found {
		return
	}
	switch chunk := slices.Delete(p.chunks[at.chunk], at.offset, at.offset+1); {
	case len(chunk) == 0:
		p.chunks = slices.Delete(p.chunks, at.chunk, at.chunk+1)
	case len(chunk)+2*chunkStep < cap(chunk)*3/4:
		p.chunks[at.chunk] = refit(chunk)
	default:
		p.chunks[at.chunk] = chunk
	}
}

// from yields the postings from a position to the end.
func (p *postings) from(at position) iter.Seq[posting] {
	return func(yield func(posting) bool) {
		for ; at.chunk < len(p.chunks); at = (position{chunk: at.chunk + 1}) {
			for _, posting := range p.chunks[at.chunk][at.offset:] {
				if !yield(posting) {
					return
				}
			}
		}
	}
}

// ascend yields the slots of a term whose keys sort after the given one.
func (p *postings) ascend(t term, after types.NamespacedName) iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		at, found := p.seek(t, after)
		if found {
			at.offset++
		}
		for posting := range p.from(at) {
			if posting.term != t || !yield(posting.slot) {
				return
			}
		}
	}
}

// around yields a term's slots from reach places before the key to reach places after it.
func (p *postings) around(t term, key types.NamespacedName, reach int) iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		at, _ := p.seek(t, key)
		at.offset -= reach
		for at.offset < 0 && at.chunk > 0 {
			at = position{at.chunk - 1, at.offset + len(p.chunks[at.chunk-1])}
		}
		left := 2*reach + 1 + min(at.offset, 0)
		for posting := range p.from(position{at.chunk, max(at.offset, 0)}) {
			if left--; left < 0 || posting.term == t && !yield(posting.slot) {
				return
			}
		}
	}
}

// estimate returns how many postings lie between two positions: exactly if they are few.
func (p *postings) estimate(from, to position) int {
	const counted = 8
	n := to.offset - from.offset
	for _, chunk := range p.chunks[from.chunk:min(to.chunk, from.chunk+counted)] {
		n += len(chunk)
	}
	return n + max(0, to.chunk-from.chunk-counted)*chunkSize*3/4
}
