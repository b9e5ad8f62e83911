package store

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// A Query selects objects. Zero fields do not narrow it; all that are set must hold.
type Query struct {
	Namespace    string
	Labels       labels.Selector
	Owner        types.UID
	Index, Value string
	Fields       []FieldTerm
	After        types.NamespacedName // only later keys
}

// Matches reports whether q selects e. An entry for which an index has no answer matches all its values.
func (q Query) Matches(e *Entry) bool {
	switch {
	case q.Namespace != "" && e.Key().Namespace != q.Namespace,
		q.Owner != "" && !e.tags.ownedBy(q.Owner),
		q.Labels != nil && !q.Labels.Matches(&e.tags),
		q.After.Name != "" && compareKeys(e.Key(), q.After) <= 0,
		slices.ContainsFunc(q.Fields, func(t FieldTerm) bool { return !t.matches(e) }):
		return false
	case q.Index != "":
		n := e.note(q.Index)
		return n == nil || n.err != nil || slices.Contains(n.values, q.Value)
	default:
		return true
	}
}

// SurelyMatches is Matches, but false if an index that q needs has no answer for e.
func (q Query) SurelyMatches(e *Entry) bool {
	unanswered := func(index string) bool {
		_, ok := e.IndexValues(index)
		return index != "" && !ok
	}
	return q.Matches(e) && !unanswered(q.Index) && !slices.ContainsFunc(q.Fields, func(t FieldTerm) bool { return unanswered(t.Index) })
}

// Get returns the entry of a key, or nil, and the Seq of the last change that the answer reflects.
func (s *Store) Get(key types.NamespacedName) (e *Entry, seq uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if slot := s.postings.find(key); slot != nil {
		e = slot.entry
	}
	return e, s.seq
}

// Snapshot calls use with every entry, sorted by namespace and name. No change is made or observed until
// it returns, so it can start following Config.Observe without a gap. It must not call the Store.
func (s *Store) Snapshot(use func([]*Entry)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	entries := make([]*Entry, 0, s.stats.Objects)
	for slot := range s.postings.ascend(everything, types.NamespacedName{}) {
		entries = append(entries, slot.entry)
	}
	use(entries)
}

// List returns the entries that q selects, sorted by namespace and name. Objects for which q's index
// function failed are left out, and named by the error, which then comes beside the other entries.
func (s *Store) List(q Query) (entries []*Entry, seq uint64, err error) {
	return s.Page(q, types.NamespacedName{}, 0)
}

// Page is List for the first limit entries after a key; a limit of 0 is none. A page is short only
// if it is the last. Its error names the failed objects up to its last entry, or on the last page, all
// that remain.
func (s *Store) Page(q Query, after types.NamespacedName, limit int) (entries []*Entry, seq uint64, err error) {
	if limit <= 0 {
		limit = math.MaxInt
	}
	if start := (types.NamespacedName{Namespace: q.Namespace}); compareKeys(after, start) < 0 {
		after = start
	}
	if compareKeys(after, q.After) < 0 {
		after = q.After
	}
	found, seq, err := s.collect(q, after, limit)
	if err != nil {
		return nil, seq, err
	}

	var failures []error
	entries = found[:0]
	for _, e := range found {
		if len(entries) == limit {
			break
		}
		if failure := q.failure(e); failure != nil {
			failures = append(failures, failure)
		} else {
			entries = append(entries, e)
		}
	}
	return entries, seq, errors.Join(failures...)
}

func (q Query) failure(e *Entry) *ObjectError {
	for index := range q.indexes {
		if err := e.note(index).err; err != nil {
			return err
		}
	}
	return nil
}

// indexes yields the names of those that q reads by.
func (q Query) indexes(yield func(string) bool) {
	if q.Index != "" && !yield(q.Index) {
		return
	}
	for _, t := range q.Fields {
		if t.Index != "" && !yield(t.Index) {
			return
		}
	}
}

// collect returns sorted matches after a key: all that a page of that limit holds or names, and maybe more.
func (s *Store) collect(q Query, after types.NamespacedName, limit int) ([]*Entry, uint64, error) {
	s.mu.RLock()
	for name := range q.indexes {
		if !slices.ContainsFunc(s.indexes, func(i *index) bool { return i.name == name && i.ready }) {
			seq := s.seq
			s.mu.RUnlock()
			return nil, seq, fmt.Errorf("%s has no index %q; add it before reading by it", s.config.Kind.Kind, name)
		}
	}
	var found []*Entry
	terms := s.plan(q, after, limit)
	for _, t := range terms {
		readable := 0
		for slot := range s.postings.ascend(t, after) {
			e := slot.entry
			if readable == limit || q.Namespace != "" && e.Key().Namespace != q.Namespace {
				break
			}
			if q.Matches(e) {
				found = append(found, e)
				if q.failure(e) == nil {
					readable++
				}
			}
		}
	}
	seq := s.seq
	s.mu.RUnlock()

	if len(terms) > 1 {
		slices.SortFunc(found, func(a, b *Entry) int { return compareKeys(a.Key(), b.Key()) })
		found = slices.Compact(found)
	}
	return found, seq, nil
}

// plan returns terms that between them hold every match, with as few other objects as it can.
func (s *Store) plan(q Query, after types.NamespacedName, limit int) []term {
	best := []term{everything}
	lowest := s.cost(best, q.Namespace, after)
	consider := func(terms ...term) {
		if cost := s.cost(terms, q.Namespace, after); cost < lowest {
			best, lowest = terms, cost
		}
	}
	if q.Owner != "" {
		consider(s.ownerTerm(q.Owner))
	}
	if q.Index != "" {
		consider(s.term(byIndex, q.Index, q.Value), s.term(byFailedIndex, q.Index, ""))
	}
	for _, t := range q.Fields {
		if t.Index != "" && !t.Not {
			consider(s.term(byIndex, t.Index, t.Value), s.term(byFailedIndex, t.Index, ""))
		}
	}
	if q.Labels == nil {
		return best
	}
	requirements, _ := q.Labels.Requirements()
	for _, r := range requirements {
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			var terms []term
			for _, value := range r.ValuesUnsorted() {
				terms = append(terms, s.term(byLabel, r.Key(), value))
			}
			consider(terms...)
		case selection.Exists, selection.GreaterThan, selection.LessThan:
			// A page visits each value, so with more values than entries a scan serves it better.
			if terms, ok := s.labelTerms(r.Key(), min(lowest, limit)); ok {
				consider(terms...)
			}
		default: // what an object lacks is not indexed
		}
	}
	return best
}

// labelTerms returns the terms of all values of a label, unless there are more than limit.
func (s *Store) labelTerms(key string, limit int) (terms []term, ok bool) {
	first := s.term(byLabel, key, "") &^ valueMask
	for next := first; len(terms) <= limit; {
		at, _ := s.postings.seek(next, types.NamespacedName{})
		if at.chunk == len(s.postings.chunks) || s.postings.chunks[at.chunk][at.offset].term&^valueMask != first {
			return terms, true
		}
		found := s.postings.chunks[at.chunk][at.offset].term
		terms, next = append(terms, found), found+1
	}
	return nil, false
}

// cost estimates how many postings the terms have after a key, within a namespace if one is given.
func (s *Store) cost(terms []term, namespace string, after types.NamespacedName) (cost int) {
	for _, t := range terms {
		endTerm, endKey := t+1, types.NamespacedName{}
		if namespace != "" {
			endTerm, endKey = t, types.NamespacedName{Namespace: max(namespace, after.Namespace) + "\x00"}
		}
		from, _ := s.postings.seek(t, after)
		to, _ := s.postings.seek(endTerm, endKey)
		cost += s.postings.estimate(from, to)
	}
	return cost
}
