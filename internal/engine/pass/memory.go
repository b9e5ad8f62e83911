package pass

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// Memory is what one pass of a key leaves for the next. The zero value is ready.
type Memory struct {
	History  outcome.History
	Children children.Memory

	mu         sync.Mutex
	unanswered []access.UnansweredCreate
}

// Empty reports whether there is nothing to keep.
func (m *Memory) Empty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.History == outcome.History{} && len(m.unanswered) == 0 && m.Children.Empty()
}

// Forget is for a key that another replica runs. It keeps the creates that may yet be committed:
// the outage that left them unanswered may also have cost a Lease that this replica takes again.
func (m *Memory) Forget() {
	m.History = outcome.History{}
	m.Children.Clear()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unanswered = slices.DeleteFunc(m.unanswered, access.UnansweredCreate.Expired)
}

func (m *Memory) addUnanswered(creates ...access.UnansweredCreate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unanswered = append(m.unanswered, creates...)
}

// ResolveUnanswered learns the outcome of the creates that the key's last pass could not.
func (p *Pass) ResolveUnanswered(ctx context.Context) error {
	m := p.Memory
	m.mu.Lock()
	creates := m.unanswered
	m.unanswered = nil
	m.mu.Unlock()
	for i, create := range creates {
		if err := p.Client.Resolve(ctx, create); err != nil {
			m.addUnanswered(creates[i:]...)
			return fmt.Errorf("resending a create whose reply was lost: %w", err)
		}
	}
	return nil
}
