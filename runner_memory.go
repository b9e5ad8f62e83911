package settle

import (
	"context"
	"fmt"
	"sync"

	"github.com/settle-k8s/settle/internal/outcome"
)

// A memory is what one pass of a key leaves for the next. A key that is well has no entries.
type memory struct {
	mu         sync.Mutex
	history    map[Key]outcome.History
	unanswered map[Key][]unansweredCreate
	departed   map[Key]struct{}
}

func newMemory() *memory {
	return &memory{history: map[Key]outcome.History{}, unanswered: map[Key][]unansweredCreate{}, departed: map[Key]struct{}{}}
}

// forget drops all that is known of a key that another replica runs.
func (r *runner) forget(key Key) {
	r.tracker.Forget(key)
	r.journal.Forget(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.history, key)
	delete(r.unanswered, key)
	delete(r.departed, key)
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
