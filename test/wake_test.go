package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestWhatAPassReadWakesItAndNothingElseDoes(t *testing.T) {
	e := newEnv(t)
	o := indexByValue(e.operator()).widgets(settle.Controller[*Widget]{Workers: 1, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		options := map[string][]settle.ReadOption{
			"label":     {matching("for", "label")},
			"index":     {settle.ByIndex("value", "index")},
			"live":      {matching("for", "live"), settle.Live()},
			"untracked": {settle.Untracked()},
		}
		switch w.Name {
		case "get":
			return noteConfig(ctx, p, w)
		case "label", "index", "live", "untracked":
			found, err := settle.List[*corev1.ConfigMap](ctx, p, options[w.Name]...)
			w.Status.Note = names(found)
			return err
		}
		return nil
	}}).start()
	e.Eventually(func() error {
		_, err := settle.Get[*corev1.ConfigMap](e.Context(), o.Client(), e.Key("kube-root-ca.crt"))
		return err
	})
	all := []string{"get", "label", "index", "live", "untracked"}
	for _, name := range all {
		e.widget(name, WidgetSpec{Mode: "x"})
	}
	// expect checks each widget's passes once cm's change has been dealt with.
	expect := func(cm *corev1.ConfigMap, want string) {
		e.Helper()
		harness.Sees(o, cm)
		o.barrier()
		var got []int
		for _, name := range all {
			got = append(got, o.passes.Of(name))
		}
		e.OK(harness.Equal("passes of "+fmt.Sprint(all), fmt.Sprint(got), want))
	}
	o.barrier()
	y := e.configMap("y", "")
	expect(y, "[1 1 1 1 1]") // their own status writes woke none of them
	expect(e.configMap("x", "appeared"), "[2 1 1 1 1]")
	e.awaitNote("get", "appeared")
	e.Patch(y, `{"metadata":{"labels":{"for":"label"}},"data":{"value":"index"}}`)
	expect(y, "[2 2 2 1 1]")
	e.Patch(y, `{"metadata":{"labels":{"for":"live"}},"data":{"value":"other"}}`)
	expect(y, "[2 3 3 2 1]")
	e.awaitNote("label", "")
	e.awaitNote("live", "y")
}

func TestOwnWritesDoNotWakeButHiddenChangesDo(t *testing.T) {
	e := newEnv(t)
	shared := e.configMap("shared", "old")
	o := e.operator().widgets(settle.Controller[*Widget]{
		Workers: 1, Owns: []settle.Object{&corev1.ConfigMap{}}, Finalize: countInto(&harness.Tally{}),
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			switch w.Name {
			case "quiet":
				return errors.Join(ensureConfig()(ctx, p, w), keepCount(ctx, p, w), p.Prune(ctx))
			case "blind": // its patch has no precondition, so the reply can hide another's change
				return errors.Join(noteConfig(ctx, p, w), p.Patch(ctx, shared.DeepCopy(), "application/merge-patch+json", []byte(`{"data":{"seen":"yes"}}`)))
			case "defaulter":
				return p.Edit(ctx, w, func() error { w.Spec.Mode = "defaulted"; return nil })
			}
			return nil
		},
	}).start()
	e.widget("quiet", WidgetSpec{Size: 3})
	e.awaitReady("quiet")
	harness.Sees(o, e.configMap("last", ""))
	o.barrier()
	e.OK(harness.Equal("passes", o.passes.Of("quiet"), 1))

	e.widget("defaulter", WidgetSpec{})
	e.OK(harness.Equal("generation", e.awaitReady("defaulter").Generation, 2))

	o.Always(faults.Match{Resource: "configmaps"}, faults.HoldEvents())
	o.Once(faults.Match{Verb: "patch", Name: "shared"}, faults.Before(func(faults.Request) { e.Patch(shared.DeepCopy(), `{"data":{"value":"new"}}`) }))
	e.widget("blind", WidgetSpec{Mode: "shared"})
	e.awaitNote("blind", "new")
}

func TestChangeDuringAPassWakesItAgain(t *testing.T) {
	e := newEnv(t)
	x := e.configMap("x", "old")
	read, proceed := make(chan struct{}, 1), make(chan struct{})
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		err := noteConfig(ctx, p, w)
		read <- struct{}{}
		<-proceed
		_, again := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("x")) // the older read still counts
		return errors.Join(err, again)
	}}).start()
	e.widget("w", WidgetSpec{Mode: "x"})
	harness.Receive(e, read)
	e.Patch(x, `{"data":{"value":"new"}}`)
	harness.Sees(o, x)
	close(proceed)
	e.awaitNote("w", "new")
}

func TestFilterDropsChangesButNeverANewGeneration(t *testing.T) {
	e := newEnv(t)
	var asked harness.Tally
	o := e.operator().widgets(settle.Controller[*Widget]{Workers: 1, Filter: func(before, after *Widget) bool {
		defer asked.Add("filter")
		return settle.LabelsChanged(before, after)
	}}).start()
	w := e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	for _, step := range []struct {
		patch         string
		asked, passes int
	}{
		{`{"metadata":{"annotations":{"a":"b"}}}`, 1, 1},
		{`{"metadata":{"labels":{"a":"b"}}}`, 2, 2},
		{`{"spec":{"size":1}}`, 2, 3},
	} {
		e.Patch(w, step.patch)
		e.Eventually(func() error {
			return errors.Join(harness.Equal("asked", asked.Of("filter"), step.asked), harness.Equal("passes", o.passes.Of("w"), step.passes))
		})
		o.barrier()
		e.OK(harness.Equal("passes after "+step.patch, o.passes.Of("w"), step.passes))
	}
}

func TestMappedWatchSeesBothVersionsAndIsRetried(t *testing.T) {
	e := newEnv(t)
	var failures atomic.Int32
	o := e.operator().widgets(settle.Controller[*Widget]{Watches: []settle.Watcher{settle.Watch[*corev1.ConfigMap]{
		Filter: settle.AnnotationsChanged[*corev1.ConfigMap],
		Map: func(_ context.Context, _ settle.Reader, cm *corev1.ConfigMap) ([]settle.Key, error) {
			if cm.Name != "pointer" {
				return nil, nil
			}
			switch failures.Add(1) {
			case 1:
				return nil, errors.New("not now")
			case 2:
				panic("nor now")
			}
			return []settle.Key{e.Key(cm.Annotations["to"])}, nil
		},
	}}}).start()
	passes := func(want string) {
		e.Helper()
		e.Eventually(func() error { return harness.Equal("passes", fmt.Sprint(o.passes.Of("a"), o.passes.Of("b")), want) })
	}
	e.widget("a", WidgetSpec{})
	e.widget("b", WidgetSpec{})
	passes("1 1")
	pointer := &corev1.ConfigMap{ObjectMeta: e.Meta("pointer")}
	pointer.Annotations = map[string]string{"to": "a"}
	harness.Create(e, pointer)
	passes("2 1")
	e.OK(harness.Says(o.Log.String(), "Map failed", e.NS+"/pointer", "not now", "nor now"))
	e.Patch(pointer, `{"data":{"filtered":"out"}}`)
	e.Patch(pointer, `{"metadata":{"annotations":{"to":"b"}}}`)
	passes("3 2")
	e.OK(harness.Equal("calls of Map", failures.Load(), 5))
}

func TestRecheckAndResyncRunAKeyAgain(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, p *settle.Pass, _ *Widget) error {
		p.RecheckAfter(time.Hour)
		p.RecheckAfter(20 * time.Millisecond)
		p.RecheckAfter(time.Hour)
		return settle.Stalled("Outside", "only a recheck can tell")
	}})
	var resyncs harness.Tally
	e.OK(settle.Register(o.Manager, settle.Controller[*Widget]{Name: "resync", Resync: 20 * time.Millisecond, Reconcile: countInto(&resyncs)}))
	o.start()
	e.widget("w", WidgetSpec{})
	e.Eventually(func() error {
		return harness.Equal("both ran often", o.passes.Of("w") > 10 && resyncs.Of("w") > 10, true)
	})
}

func TestTaskRunsAtStartAndWhenItsReadsChange(t *testing.T) {
	e := newEnv(t)
	o := e.operator()
	summarize := func(ctx context.Context, p *settle.Pass) error {
		widgets, err := settle.List[*Widget](ctx, p)
		if err != nil {
			return err
		}
		return p.Apply(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta("summary"), Data: map[string]string{"value": names(widgets)}})
	}
	e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "summary", Run: summarize}))
	e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "reader", Run: summarize, EveryReplica: true}))
	e.OK(settle.RegisterTask(o.Manager, settle.Task{
		Name:    "watcher",
		Watches: []settle.Watcher{settle.Watch[*metav1.PartialObjectMetadata]{Kind: corev1.SchemeGroupVersion.WithKind("Secret")}},
		Run:     func(context.Context, *settle.Pass) error { o.passes.Add("watcher"); return nil },
	}))
	o.start()
	e.awaitData("summary", "map[value:]")
	e.widget("b", WidgetSpec{})
	e.widget("a", WidgetSpec{})
	e.awaitData("summary", "map[value:a b]")
	e.Eventually(func() error { return harness.Says(o.Log.String(), "controller=reader", "may not write") })
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s")})
	e.Eventually(func() error { return harness.Equal("runs", o.passes.Of("watcher"), 2) })
}

func TestKeysThatNoObjectCouldHaveAreNotRetried(t *testing.T) {
	e := newEnv(t)
	var runs harness.Tally
	o := e.operator().widgets(settle.Controller[*Widget]{Workers: 1})
	e.OK(settle.Register(o.Manager, settle.Controller[*corev1.Namespace]{
		Name:      "namespace",
		Reconcile: func(_ context.Context, _ *settle.Pass, ns *corev1.Namespace) error { runs.Add(ns.Name); return nil },
	}))
	o.start()
	e.Eventually(func() error { return harness.Equal("passes", runs.Of(e.NS), 1) })
	e.OK(o.Wake("namespace", e.Key(e.NS))) // a cluster-scoped kind ignores the namespace
	e.Eventually(func() error { return harness.Equal("passes", runs.Of(e.NS), 2) })

	for _, key := range []settle.Key{{}, {Name: "no-namespace"}, {Namespace: "not-cached", Name: "w"}} {
		e.OK(o.Wake("widget", key))
	}
	o.barrier()
	e.OK(harness.Says(o.Log.String(), "no-namespace", "not-cached"))
	e.OK(harness.Equal("failed passes", strings.Count(o.Log.String(), "state=Degraded"), 0))
}
