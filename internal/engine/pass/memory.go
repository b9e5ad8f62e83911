package pass

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/remote"
)

// Memory is what one pass of a key leaves for the next. The zero value is ready.
type Memory struct {
	History  outcome.History
	Children children.Memory

	mu         sync.Mutex
	unanswered []unanswered
	holds      map[owner.Target]*remote.Hold // of the key's last pass, and the present one
}

// An unanswered is a create that may yet be committed, and where it went.
type unanswered struct {
	access.UnansweredCreate
	target  owner.Target
	cluster owner.ClusterID
}

// Empty reports whether there is nothing to keep.
func (m *Memory) Empty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.History == outcome.History{} && len(m.unanswered)+len(m.holds) == 0 && m.Children.Empty()
}

// Forget is for a key that another replica runs. It keeps the creates that may yet be committed:
// the outage that left them unanswered may also have cost a Lease that this replica takes again.
func (m *Memory) Forget() {
	m.History = outcome.History{}
	m.Children.Clear()
	m.keepHolds(nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unanswered = slices.DeleteFunc(m.unanswered, unanswered.Expired)
}

func (m *Memory) addUnanswered(creates ...unanswered) {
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
		if err := p.resolve(ctx, create); err != nil {
			m.addUnanswered(creates[i:]...)
			return fmt.Errorf("resending a create whose reply was lost: %w", err)
		}
	}
	return nil
}

func (p *Pass) resolve(ctx context.Context, create unanswered) error {
	v, err := p.visit(ctx, create.target)
	switch {
	case err == nil && v.cluster.Same(create.cluster):
		return v.Client.Resolve(ctx, create.UnansweredCreate)
	case create.Expired():
		return nil
	}
	return err
}

// hold returns the key's hold on target, making one if it has none.
func (m *Memory) hold(target owner.Target, start func() *remote.Hold) *remote.Hold {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.holds == nil {
		m.holds = map[owner.Target]*remote.Hold{}
	}
	if m.holds[target] == nil {
		m.holds[target] = start()
	}
	return m.holds[target]
}

// keepHolds releases the holds on all but the targets in used.
func (m *Memory) keepHolds(used map[owner.Target]*View) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for target, hold := range m.holds {
		if _, ok := used[target]; !ok {
			hold.Release()
			delete(m.holds, target)
		}
	}
}
