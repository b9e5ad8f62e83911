package track

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
)

// A sourceID names a kind in a cluster.
type sourceID struct {
	cache *cache.Cache
	kind  schema.GroupVersionKind
}

// A source is a kind in a cluster, with the keys that depend on it. It exists
// while it has a watch, and every key in its index or waiting for it holds one.
type source struct {
	id      sourceID
	watches map[string]*watch // by namespace, where "" stands for all
	reads   index
	waiting map[*keyState]struct{} // idle keys whose last pass failed to read it
}

// A watchID names a source in one namespace, or in all of them.
type watchID struct {
	sourceID
	namespace string
}

// A watch is one hold on the cache, shared by all keys that need it, so that it
// costs each of them only a pointer.
type watch struct {
	source    *source
	namespace string
	holders   int
	release   func()
}

func (t *Tracker) hold(id watchID) *watch {
	src := t.sources[id.sourceID]
	if src == nil {
		src = &source{id: id.sourceID, watches: map[string]*watch{}, reads: newIndex(), waiting: map[*keyState]struct{}{}}
		t.sources[src.id] = src
	}
	w := src.watches[id.namespace]
	if w == nil {
		w = &watch{source: src, namespace: id.namespace, release: id.cache.WatchIn(id.kind, id.namespace)}
		src.watches[id.namespace] = w
	}
	w.holders++
	return w
}

func (t *Tracker) release(watches []*watch) {
	for _, w := range watches {
		if w.holders--; w.holders > 0 {
			continue
		}
		w.release()
		if delete(w.source.watches, w.namespace); len(w.source.watches) == 0 {
			delete(t.sources, w.source.id)
		}
	}
}

func (src *source) isAwaitedBy(s *keyState) bool {
	_, waiting := src.waiting[s]
	return waiting
}
