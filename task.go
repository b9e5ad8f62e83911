package settle

import (
	"context"
	"fmt"
	"time"

	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// A Task is a pass with no object of its own, such as building one configuration
// from many routes. It runs at start, and then whenever something that it read
// has changed. Only Name and Run are required.
type Task struct {
	// Name is a DNS label that is unique among the manager's controllers and tasks.
	Name string
	// Run does the work. What it returns decides when it runs again, as for
	// Controller.Reconcile. It has no children, so it writes with Apply and Edit.
	Run func(ctx context.Context, p *Pass) error
	// EveryReplica runs the task on standbys too, to keep state in each process up
	// to date. Its writes are refused.
	EveryReplica bool
	// Watches run the task on changes that it did not read. They need no Map.
	Watches []Watcher
	// Timeout and MaxBackoff are as in [Controller].
	Timeout, MaxBackoff time.Duration
}

// RegisterTask adds a task to m. Call it before Run.
func RegisterTask(m *Manager, t Task) error {
	if t.Run == nil {
		return fmt.Errorf("task %q: it has no Run function; set one", t.Name)
	}
	r, err := newRunner(m, t.Name, t.Timeout, t.MaxBackoff)
	if err == nil {
		err = r.watch(t.Watches)
	}
	if err != nil {
		return fmt.Errorf("task %q: %w", t.Name, err)
	}
	r.workers, r.readOnly = 1, t.EveryReplica
	r.job = func(ctx context.Context, p *Pass) outcome.Verdict {
		ctx, cancel := context.WithTimeout(ctx, r.timeout)
		defer cancel()
		if err := r.settleUnanswered(ctx, p); err != nil {
			return p.judge(err)
		}
		return p.judge(p.call(ctx, func() error { return t.Run(ctx, p) }))
	}
	return m.register(r)
}
