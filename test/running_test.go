package test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestFreshChangesGoFirstYetEveryObjectRuns(t *testing.T) {
	e := newEnv(t)
	const objects = 1000
	var last *corev1.ConfigMap
	for i := range objects {
		last = e.configMap(fmt.Sprintf("c%04d", i), "")
	}
	o := e.operator()
	gate := make(chan struct{})
	var passes, freshAt, doneAt atomic.Int32
	e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
		Name: "config", Workers: 1,
		Reconcile: func(_ context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
			<-gate
			n := passes.Add(1)
			if cm.Data["value"] == "edited" {
				freshAt.CompareAndSwap(0, n)
			}
			if o.passes.Add(cm.Name); o.passes.Distinct() >= objects {
				doneAt.CompareAndSwap(0, n)
				return nil
			}
			p.RecheckAfter(0)
			return o.Wake("config", settle.KeyOf(cm)) // the fresh lane is never empty
		},
	}))
	o.start()
	harness.Sees(o, last)
	e.Patch(last, `{"data":{"value":"edited"}}`)
	harness.Sees(o, last)
	close(gate)
	e.Eventually(func() error { return harness.Equal("every object ran", doneAt.Load() > 0, true) })
	if freshAt.Load() > 2 || doneAt.Load() > 4*objects+10 {
		t.Errorf("the edit got pass %d and the last object pass %d; want at most 2, and one pass in four for start-up work", freshAt.Load(), doneAt.Load())
	}
}

func TestStuckAndPanickingCodeAffectsOnlyItsKey(t *testing.T) {
	e := newEnv(t)
	release, afterwards := make(chan struct{}), make(chan error, 1)
	var entered harness.Tally
	o := e.operator()
	e.OK(settle.RegisterIndex(o.Manager, settle.Index[*Widget]{Name: "mode", Values: func(w *Widget) []string {
		if w.Name == "panics" {
			panic("in the index")
		}
		return []string{"any"}
	}}))
	o.widgets(settle.Controller[*Widget]{Workers: 1, Timeout: time.Second, Reconcile: func(_ context.Context, p *settle.Pass, w *Widget) error {
		switch n := entered.Add(w.Name); {
		case w.Name == "panics":
			panic("in the pass")
		case w.Name == "stuck" && n == 1:
			<-release
			w.Status.Note = "too late"
			afterwards <- p.Create(context.Background(), &corev1.ConfigMap{ObjectMeta: e.Meta("late")})
		}
		return nil
	}}).start()
	e.widget("stuck", WidgetSpec{})
	e.widget("panics", WidgetSpec{})
	e.awaitCondition("stuck", "Degraded", metav1.ConditionTrue, "Timeout", "still running")
	e.awaitCondition("panics", "Degraded", metav1.ConditionTrue, "Panic", "in the pass")
	e.OK(o.Wake("widget", e.Key("stuck")))
	e.widget("well", WidgetSpec{})
	e.awaitReady("well")
	e.OK(harness.Equal("passes of the stuck key", entered.Of("stuck"), 1))
	e.OK(harness.Says(o.Log.String(), "key="+e.NS+"/stuck", "key="+e.NS+"/panics", "in the index", "running_test.go"))
	rest, err := settle.List[*Widget](e.Context(), o.Client(), settle.ByIndex("mode", "any"))
	harness.Fails(t, err, "panics", `"mode"`)
	e.OK(harness.Equal("the rest", names(rest), "stuck well"))

	close(release)
	harness.Fails(t, harness.Receive(e, afterwards), "the pass has ended")
	e.OK(harness.Equal("note", e.awaitReady("stuck").Status.Note, ""))
}

func TestShutdownLetsPassesFinish(t *testing.T) {
	e := newEnv(t)
	entered, stopping := make(chan struct{}), make(chan struct{})
	o := e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		close(entered)
		<-stopping
		return ensureConfig()(ctx, p, w)
	}))
	e.OK(o.Go("notice", func(ctx context.Context) error { <-ctx.Done(); close(stopping); return ctx.Err() }))
	o.start()
	e.widget("w", WidgetSpec{})
	harness.Receive(e, entered)
	e.OK(o.Stop())
	e.awaitReady("w")
}

func TestShutdownIsBoundedWhenACacheCannotSync(t *testing.T) {
	e := newEnv(t)
	o := e.operator(func(o *settle.Options) { o.ShutdownGrace = 100 * time.Millisecond }).widgets(settle.Controller[*Widget]{Reconcile: noteConfig})
	never := o.Always(faults.Match{Resource: "configmaps"}, faults.Block())
	o.start()
	e.widget("w", WidgetSpec{Mode: "x"})
	harness.Receive(e, never.Hit())
	harness.Fails(t, o.Stop(), "cancelled", "controller widget for "+e.NS+"/w")
	e.OK(harness.Equal("no spinning", never.Hits() <= 2, true))
}

func TestFailedBackgroundFunctionEndsRun(t *testing.T) {
	e := newEnv(t)
	o := e.operator()
	broken := errors.New("broken")
	e.OK(o.Go("poller", func(context.Context) error { return broken }))
	err := o.Run(e.Context())
	harness.Fails(t, err, "poller")
	e.OK(harness.Equal("wraps the cause", errors.Is(err, broken), true))
	harness.Fails(t, o.Run(e.Context()), "has run before")
	harness.Fails(t, settle.Register(o.Manager, settle.Controller[*Widget]{Name: "late", Reconcile: noteConfig}), "before calling Run")
}
