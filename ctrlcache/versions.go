package ctrlcache

import (
	"hash/maphash"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/store"
)

// The table of versions takes 32 kB.
const versionGroups, versionWays = 512, 4

// A version is an entry as handlers get it. They share the object, as in client-go, and reads never see it.
type version struct {
	entry *store.Entry

	decoding sync.Once
	object   runtime.Object
	err      error
}

// A versionTable finds the versions that were lately given to a handler, for the other handlers,
// and for the next update, whose old object is one of them. It keeps none of them alive, so a
// handler that falls a garbage collection behind decodes for itself, and its backlog stays compressed.
type versionTable struct {
	seed maphash.Seed

	mu     sync.Mutex
	groups [versionGroups][versionWays]versionSlot // by the entry's hash, the latest first
}

// A versionSlot is followed only if its hash matches: following a weak
// pointer during a collection keeps the object until the next one.
type versionSlot struct {
	hash    uint64
	version weak.Pointer[version]
}

func newVersionTable() *versionTable { return &versionTable{seed: maphash.MakeSeed()} }

// of returns e's version, which may not be decoded yet.
func (t *versionTable) of(e *store.Entry) *version {
	hash := maphash.Comparable(t.seed, e)
	group := &t.groups[hash%versionGroups]
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, slot := range group {
		if slot.hash != hash {
			continue
		}
		if v := slot.version.Value(); v != nil && v.entry == e {
			return v
		}
	}
	v := &version{entry: e}
	copy(group[1:], group[:])
	group[0] = versionSlot{hash, weak.Make(v)}
	return v
}
