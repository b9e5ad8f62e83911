package children

import (
	"maps"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/engine/owner"
)

// Memory is what one pass leaves for the next about an owner's children. It saves
// requests, and is otherwise safe to lose. The zero value is ready, and safe for concurrent use.
type Memory struct {
	mu    sync.Mutex
	owner types.UID
	memos map[memoKey]memo

	witnessDue time.Time // when to look at the witness again; zero before the first look
}

// A memoKey is the hash of a child's ID, which keeps the memory small.
type memoKey uint64

func memoKeyOf(id owner.ID) memoKey { return memoKey(xxhash.Sum64String(string(id))) }

// A memo is what is known of one child.
type memo struct {
	digest   uint64 // of the last intent, which was valid
	right    uint64 // the last version that was found right, with the intent
	accepted uint64 // the fingerprint of the differences that are the server's doing
}

// begin drops what is known of an earlier owner of the same name.
func (m *Memory) begin(uid types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.owner != uid {
		m.owner, m.memos, m.witnessDue = uid, nil, time.Time{}
	}
}

// Clear drops everything, for an owner that has gone.
func (m *Memory) Clear() { m.begin("") }

// Empty reports whether there is nothing to keep.
func (m *Memory) Empty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.memos) == 0 && m.witnessDue.IsZero()
}

func (m *Memory) get(key memoKey) memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.memos[key]
}

func (m *Memory) set(key memoKey, known memo) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.memos == nil {
		m.memos = map[memoKey]memo{}
	}
	m.memos[key] = known
}

// outgrows reports whether most memos are of other children than those wanted. A pass
// that ends early may still want them, but an owner that is never Ready must not gather them for ever.
func (m *Memory) outgrows(wanted map[owner.ID]bool) bool {
	const spare = 256
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.memos) > 2*len(wanted)+spare
}

// keepOnly drops the memos of children that are no longer wanted.
func (m *Memory) keepOnly(wanted map[owner.ID]bool) {
	keys := make(map[memoKey]bool, len(wanted))
	for id := range wanted {
		keys[memoKeyOf(id)] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.memos, func(key memoKey, _ memo) bool { return !keys[key] })
}
