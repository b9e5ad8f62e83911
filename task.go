package settle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/settle-k8s/settle/internal/engine/controller"
	"github.com/settle-k8s/settle/internal/engine/pass"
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
	if err := t.register(m); err != nil {
		return fmt.Errorf("task %q: %w", t.Name, err)
	}
	return nil
}

func (t Task) register(m *Manager) error {
	if t.Run == nil {
		return errors.New("it has no Run function; set one")
	}
	if err := checkName("its Name", t.Name); err != nil {
		return err
	}
	watches, err := watchesOf(m, t.Watches, func(w controller.Watch) error {
		if w.Map != nil {
			return errors.New("a task has no keys to map to; remove Map")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.engine.AddTask(controller.Task{
		Config: controller.Config{Name: t.Name, Timeout: t.Timeout, MaxBackoff: t.MaxBackoff, Watches: watches},
		Run:    func(ctx context.Context, p *pass.Pass) error { return t.Run(ctx, newPass(p.Home)) }, EveryReplica: t.EveryReplica,
	})
}
