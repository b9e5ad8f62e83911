package children

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// notes are what a pass has read and asked for. Ensure must not overwrite what the
// pass did not see, and Prune must know what it wanted.
type notes struct {
	mu             sync.Mutex
	wanted         map[cluster.Ref]bool // ensured, or fetched by name
	seen           map[cluster.Ref]sighting
	lists          []wholeList
	missed         map[cluster.Ref]bool // found absent and not made since; without a key, a whole kind
	readFailure    error
	pruning        bool
	failuresBefore int // of other sites, when the pass came to this one
}

// A sighting is the version of a possible child that the pass saw. All but fetched is zero if it was absent.
type sighting struct {
	fetched         bool // by name, and not only in a list
	unknown         bool // the pass changed it, by a write whose reply does not show it
	uid             types.UID
	generation      int64
	resourceVersion string
}

func sightingOf(obj metav1.Object, fetched bool) sighting {
	return sighting{fetched: fetched, uid: obj.GetUID(), generation: obj.GetGeneration(), resourceVersion: obj.GetResourceVersion()}
}

// A wholeList is one that the pass read to its end, so that what it lacked was absent.
type wholeList struct {
	kind  schema.GroupVersionKind
	query store.Query
}

func note[V any](m *map[cluster.Ref]V, ref cluster.Ref, value V) {
	if *m == nil {
		*m = map[cluster.Ref]V{}
	}
	(*m)[ref] = value
}

func (s *Set) mayOwnGroupKind(kind schema.GroupKind) bool {
	return s.OwnsAny || slices.ContainsFunc(s.Owns, func(owned schema.GroupVersionKind) bool { return owned.GroupKind() == kind })
}

// Found notes an object that the user's read found.
func (s *Set) Found(read *access.Read, obj object.Object) {
	ref, n := s.cluster.Ref(read.Kind, object.KeyOf(obj)), &s.notes
	if read.Subresource != "" || read.IsList && !s.mayOwnGroupKind(ref.Kind) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !read.IsList {
		note(&n.wanted, ref, true)
	}
	if !read.IsList || !n.seen[ref].fetched {
		note(&n.seen, ref, sightingOf(obj, !read.IsList))
	}
}

// EndRead notes how one of the user's reads ended.
func (s *Set) EndRead(read *access.Read) {
	n := &s.notes
	if read.Err != nil {
		s.noteFailure(read.Kind, read.Err)
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch ref := s.cluster.Ref(read.Kind, read.Key); {
	case read.Complete && s.mayOwnGroupKind(ref.Kind):
		n.lists = append(n.lists, wholeList{read.Kind, read.Query})
	case !read.IsList && read.Found == 0:
		note(&n.wanted, ref, true)
		note(&n.seen, ref, sighting{fetched: true})
		note(&n.missed, ref, true)
	}
}

// noteFailure notes that the pass's picture is incomplete. A kind that is not installed is only absent.
func (s *Set) noteFailure(kind schema.GroupVersionKind, err error) {
	n := &s.notes
	n.mu.Lock()
	defer n.mu.Unlock()
	if meta.IsNoMatchError(err) {
		note(&n.missed, s.cluster.Ref(kind, object.Key{}), true)
	} else {
		n.readFailure = err
		if s != s.home {
			s.visits.fail(s.site.Target)
		}
	}
}

// Wrote notes a write that was stored. reply is nil if it held no object.
func (s *Set) Wrote(wr *access.Write, reply object.Object) {
	ref, n := s.cluster.Ref(wr.Resource.Kind, wr.Key), &s.notes
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.missed, ref)
	before, seen := n.seen[ref]
	switch {
	case reply == nil || !wr.ReturnsObject():
		note(&n.seen, ref, sighting{unknown: true})
	case seen || len(n.lists) > 0:
		note(&n.seen, ref, sightingOf(reply, before.fetched))
	}
}

// want keeps ref from Prune.
func (n *notes) want(ref cluster.Ref) {
	n.mu.Lock()
	defer n.mu.Unlock()
	note(&n.wanted, ref, true)
	delete(n.missed, ref)
}

func (n *notes) wants(ref cluster.Ref) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.wanted[ref]
}

// outdated reports whether the pass has looked for live, and saw something else. Its intent may
// rest on that, like a password that was made because there was none. hidden says that
// the cache's selector leaves live out.
func (s *Set) outdated(ref cluster.Ref, live metav1.Object, hidden bool) bool {
	n := &s.notes
	n.mu.Lock()
	seen, ok := n.seen[ref]
	lists := slices.Clone(n.lists)
	n.mu.Unlock()
	switch {
	case seen.unknown:
		return false
	case ok && !seen.fetched && seen.generation > 0: // or a long list of busy children would always be out of date
		return seen.uid != live.GetUID() || seen.generation != live.GetGeneration()
	case ok:
		return seen.resourceVersion != live.GetResourceVersion()
	}
	return slices.ContainsFunc(lists, func(l wholeList) bool {
		// An entry may not show whether it is among those that a field selector chose.
		if l.kind.GroupKind() != ref.Kind || l.query.Fields != nil {
			return false
		}
		_, entry := s.cluster.Cache.Peek(l.kind, ref.Key)
		return hidden || entry != nil && l.query.Matches(entry)
	})
}

func (n *notes) failure() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.readFailure
}

// A summary is what pruning needs of the notes.
type summary struct {
	wanted                  map[cluster.Ref]bool
	pruning, failed, missed bool
}

func (n *notes) snapshot() summary {
	n.mu.Lock()
	defer n.mu.Unlock()
	return summary{maps.Clone(n.wanted), n.pruning, n.readFailure != nil, len(n.missed) > 0}
}
