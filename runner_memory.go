package settle

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// A memory is what one pass of a key leaves for the next. A key that is well has no entries.
type memory struct {
	mu         sync.Mutex
	history    map[Key]outcome.History
	unanswered map[Key][]unansweredCreate
	departed   map[Key]struct{}
	orphaning  map[Key]types.UID // owners whose marked children are not all let go yet
}

func newMemory() *memory {
	return &memory{history: map[Key]outcome.History{}, unanswered: map[Key][]unansweredCreate{}, departed: map[Key]struct{}{}, orphaning: map[Key]types.UID{}}
}

// forget drops what is known of a key that another replica runs. It keeps the
// creates that may yet be committed, since the outage that left them unanswered
// may also have cost a Lease that this replica is about to take again.
func (r *runner) forget(key Key) {
	r.tracker.Forget(key)
	r.journal.Forget(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.history, key)
	delete(r.orphaning, key)
	if creates := r.unanswered[key]; len(creates) > 0 && time.Now().After(creates[len(creates)-1].until) {
		delete(r.unanswered, key)
	}
}

func (m *memory) historyOf(key Key) outcome.History {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.history[key]
}

func (m *memory) setHistory(key Key, history outcome.History) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.history, key); history != (outcome.History{}) {
		m.history[key] = history
	}
}

func (m *memory) remember(key Key, create unansweredCreate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unanswered[key] = append(m.unanswered[key], create)
}

// settleUnanswered learns the outcome of the creates that the key's last pass could not.
func (m *memory) settleUnanswered(ctx context.Context, p *Pass) error {
	m.mu.Lock()
	creates := m.unanswered[p.key]
	delete(m.unanswered, p.key)
	m.mu.Unlock()
	for i, create := range creates {
		if err := create.settle(ctx, p); err != nil {
			for _, left := range creates[i:] {
				m.remember(p.key, left)
			}
			return fmt.Errorf("resending a create whose reply was lost: %w", err)
		}
	}
	return nil
}

func (m *memory) noteDeparture(key Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.departed[key] = struct{}{}
}

func (m *memory) takeDeparture(key Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, departed := m.departed[key]
	delete(m.departed, key)
	return departed
}

// setOrphaning notes that the owner with uid, or none, has children still to be orphaned.
func (m *memory) setOrphaning(key Key, uid types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.orphaning, key); uid != "" {
		m.orphaning[key] = uid
	}
}

func (m *memory) isOrphaning(key Key, uid types.UID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.orphaning[key] == uid
}
