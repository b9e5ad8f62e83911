package roles

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/passproxy"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	sdkPrefix = "ansible.sdk.operatorframework.io/"
	sdkPeriod = 10 * time.Hour
	// maxWait is how long a pass may wait for a slot. The run's own time starts after that.
	maxWait = 24 * time.Hour
	// maxBackoff is longer than usual, since each attempt costs seconds of CPU.
	maxBackoff = 5 * time.Minute
)

// A controller is an entry in one manager.
type controller struct {
	*entry
	manager  *settle.Manager
	upstream *passproxy.Upstream
}

// Register fails if Ansible cannot be run.
func (e *entry) Register(m *settle.Manager, c watches.Controller) error {
	upstream, err := passproxy.NewUpstream(m.Config())
	if err := cmp.Or(err, e.probe()); err != nil {
		return err
	}
	own := &controller{e, m, upstream}
	c.Reconcile, c.Workers, c.Timeout, c.MaxBackoff = own.reconcile, cmp.Or(e.workers, c.Workers, max(e.MaxRuns, defaultRuns)), maxWait+e.Timeout, maxBackoff
	c.Filter = func(before, after *unstructured.Unstructured) bool { // a new generation always passes
		return after.GetGeneration() == 0 || e.watchAnnotated && settle.AnnotationsChanged(before, after) || e.wasRefused(before, after)
	}
	if e.kind.GroupKind() == (schema.GroupKind{Kind: "Secret"}) { // it has no generation, and a filter would need every body cached
		c.Filter = nil
	}
	if e.finalizer.Name != "" {
		c.Finalizer, c.Finalize = e.finalizer.Name, own.finalize
	}
	if !e.manageStatus {
		c.Conditions = nil
	}
	if !e.hasPeriod {
		c.Resync = sdkPeriod
	}
	return settle.Register(m, c)
}

// wasRefused reports whether the change may mend an annotation that has stalled the object.
func (e *entry) wasRefused(before, after *unstructured.Unstructured) bool {
	_, _, err := e.annotations(before)
	return err != nil && settle.AnnotationsChanged(before, after)
}

// annotations returns the default for one that is wrong.
func (e *entry) annotations(obj *unstructured.Unstructured) (verbosity int, period time.Duration, _ error) {
	a := watches.AnnotationsOf(obj, sdkPrefix)
	a.Text("max-runner-artifacts") // none are kept
	verbosity, period = e.verbosity, a.Period()
	if text := a.Text("verbosity"); text != "" {
		if level, err := strconv.Atoi(text); err == nil && level >= 0 && level <= maxVerbosity {
			verbosity = level
		} else {
			a.Refuse("verbosity", "a number from 0 to 7")
		}
	}
	return verbosity, period, a.Err()
}

func (c *controller) reconcile(ctx context.Context, p *settle.Pass, obj *unstructured.Unstructured) error {
	verbosity, period, err := c.annotations(obj)
	if err != nil {
		return err
	}
	j := job{play: c.main, verbosity: verbosity}
	if j.Vars, err = c.variables(obj, c.main.Vars); err != nil {
		return err
	}
	if err = c.perform(ctx, p, obj, j); period > 0 {
		p.RecheckAfter(period) // from the end of the run
	}
	return err
}

func (c *controller) finalize(ctx context.Context, p *settle.Pass, obj *unstructured.Unstructured) error {
	if obj.GetDeletionTimestamp() == nil { // it has only left the selector, and its data must stay
		return nil
	}
	j := job{play: c.finalizer.play}
	// A wrong annotation or key must not hold up a deletion.
	j.verbosity, _, _ = c.annotations(obj)
	j.Vars, _ = c.variables(obj, c.main.Vars, c.finalizer.Vars)
	return c.perform(ctx, p, obj, j)
}

// perform runs j in its turn, and reports on it in obj.
func (c *controller) perform(ctx context.Context, p *settle.Pass, obj *unstructured.Unstructured, j job) error {
	changed := obj.GetDeletionTimestamp() != nil || c.manageStatus && !isAttempted(obj)
	if err := c.slots.take(ctx, changed); err != nil {
		return err
	}
	defer c.slots.give()
	if c.manageStatus && !isAttempted(obj) {
		if err := cmp.Or(reportStart(obj), p.Checkpoint(ctx)); err != nil {
			return err
		}
	}
	proxy, err := c.upstream.Start(ctx, p, passproxy.Options{Own: c.InjectOwner, Tracks: c.tracks, Calls: (&actions{c, p}).calls()})
	if err != nil {
		return err
	}
	if j.kubeconfig, j.args, j.timeout = proxy.Kubeconfig, c.Args, c.Timeout; p.IsDryRun() { // for the tasks that do not go through the pass
		j.args = append(slices.Clip(j.args), "--check")
	}
	events, result := c.run(ctx, j)
	proxy.Close()
	for _, ev := range events {
		c.log(ctx, p, ev)
		if period, err := time.ParseDuration(ev.Period); err == nil {
			p.RecheckAfter(period)
		} else if ev.Period != "" && result == nil {
			result = &failure{"TaskFailed", ev.Task, aPeriod}
		}
	}
	if !c.manageStatus || ctx.Err() != nil {
		return result
	}
	return cmp.Or(c.reportEnd(ctx, p, obj, events, result), result)
}

func (c *controller) tracks(r wire.Resource) bool {
	return c.watchReads && (r.Namespaced || c.watchClusterScope) && !r.NoList && !slices.Contains(c.unwatched, metav1.GroupVersionKind(r.Kind))
}

// log is called after the run, when the pass knows each Secret that it read or wrote.
func (c *controller) log(ctx context.Context, p *settle.Pass, ev event) {
	level := slog.LevelDebug
	if c.LogEvents == "everything" || ev.State == "changed" || ev.Message != "" {
		level = slog.LevelInfo
	}
	if c.LogEvents != "nothing" && ev.State != "started" {
		p.Logger().Log(ctx, level, "A task has ended", "task", ev.Task, "result", ev.State, "message", ev.Message)
	}
}
