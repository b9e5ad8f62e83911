package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// A Task is a function with no object of its own.
type Task struct {
	Config
	Run func(context.Context, *pass.Pass) error
	// EveryReplica runs it without a Lease, and refuses its writes.
	EveryReplica bool
}

// NewTask returns a runner for t.
func NewTask(shared Shared, t Task) (*Runner, error) {
	if t.EveryReplica {
		shared.Elector = nil
	}
	r, err := newRunner(shared, t.Config, schema.GroupVersionKind{})
	if err != nil {
		return nil, err
	}
	r.job, r.pool, r.ReadOnly = taskJob{r, t.Run}, newPool(r.queue, 1), t.EveryReplica
	return r, nil
}

// A taskJob has one key, the zero one, which runs on the leader.
type taskJob struct {
	runner *Runner
	f      func(context.Context, *pass.Pass) error
}

func (t taskJob) run(ctx context.Context, p *pass.Pass) outcome.Verdict {
	ctx, cancel := context.WithTimeout(ctx, t.runner.Timeout)
	defer cancel()
	if err := p.ResolveUnanswered(ctx); err != nil {
		return p.Judge(err)
	}
	return p.Judge(p.Call(ctx, func() error { return t.f(ctx, p) }))
}

func (taskJob) leave(context.Context, object.Key, func(context.Context, func() error) error) error {
	return nil
}

func (t taskJob) answersTo(_ context.Context, name string, _ object.Key) (object.Key, bool, error) {
	return object.Key{}, name == t.runner.Name, nil
}

func (t taskJob) start(context.Context, *WorkerGroup) { t.runner.addAtStart(object.Key{}) }
func (taskJob) keys(visit func(object.Key))           { visit(object.Key{}) }
func (taskJob) keyOf(object.Key) object.Key           { return object.Key{} }
func (taskJob) shardOf(object.Key) int                { return 0 }
func (taskJob) kinds() []schema.GroupVersionKind      { return nil }
func (taskJob) observe(cache.Change) track.Link       { return 0 }
func (t taskJob) describe(object.Key) string          { return "task " + t.runner.Name }
func (taskJob) targetAt(object.Key) explain.Target    { return explain.Target{} }
func (taskJob) addToStory(*explain.Story, object.Key) {}
