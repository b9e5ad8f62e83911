package ctrlcache

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// An indexer that is added by hand answers a field selector if it follows controller-runtime's
// convention: it is named fieldPrefix+FIELD, and gives NAMESPACE/VALUE and anyNamespace/VALUE.
const (
	fieldPrefix  = "field:"
	anyNamespace = "__all_namespaces"
)

// An indexStyle says what an index's values look like.
type indexStyle uint8

const (
	plainValues indexStyle = iota
	namespacedValues
)

// indexes are those of one feed.
type indexes struct {
	mu     sync.RWMutex
	styles map[string]indexStyle

	// The store asks each index about an object in turn, and one decoding serves them all.
	latest atomic.Pointer[decoded]
}

type decoded struct {
	data []byte
	obj  client.Object
}

// addIndex returns once the objects that are already there have been indexed.
func (f *feed) addIndex(name string, style indexStyle, values func(client.Object) ([]string, error)) error {
	if f.stopped.raised() {
		return fmt.Errorf("no index can be added to the informer of %s, because it has stopped already", f.name)
	}
	f.indexes.mu.Lock()
	defer f.indexes.mu.Unlock()
	if _, taken := f.indexes.styles[name]; taken || name == toolscache.NamespaceIndex {
		// Operators match on the first two words, as client-go has no type for this.
		return fmt.Errorf("indexer conflict: %s already has the index %q; add it only once", f.name, name)
	}
	if f.indexes.styles == nil {
		f.indexes.styles = map[string]indexStyle{}
	}
	f.indexes.styles[name] = style
	if !strings.HasPrefix(name, fieldPrefix) {
		return nil // a cache.Cache has no way to read by it
	}
	return f.store.AddIndex(name, func(encoded wire.Object) ([]string, error) {
		latest := f.indexes.latest.Load()
		if latest == nil || !bytes.Equal(latest.data, encoded.Data) {
			obj, err := f.decode(encoded)
			if err != nil {
				return nil, err
			}
			latest = &decoded{bytes.Clone(encoded.Data), obj}
			f.indexes.latest.Store(latest)
		}
		return values(latest.obj)
	})
}

// byField returns the query for one value of an indexed field, in a namespace or in all.
func (f *feed) byField(namespace, field, value string) (store.Query, error) {
	f.indexes.mu.RLock()
	defer f.indexes.mu.RUnlock()
	q := store.Query{Index: fieldPrefix + field, Value: value, Namespace: namespace}
	style, ok := f.indexes.styles[q.Index]
	if !ok {
		// Operators match on client-go's words, capital included.
		return q, fmt.Errorf("listing %s: Index with name %s does not exist; add it with IndexField", f.name, q.Index)
	}
	if style == namespacedValues {
		q.Namespace, q.Value = "", cmp.Or(namespace, anyNamespace)+"/"+value
	}
	return q, nil
}
