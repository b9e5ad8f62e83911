package test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

func conditionsText(w *Widget) string {
	var all []string
	for _, c := range w.Status.Conditions {
		all = append(all, fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason))
	}
	return strings.Join(all, " ")
}

func TestWhatAPassReturnsIsWhatTheUserSees(t *testing.T) {
	e := newEnv(t)
	returns := func(err error) reconcileFunc {
		return func(context.Context, *settle.Pass, *Widget) error { return err }
	}
	steps := []struct {
		pass       reconcileFunc
		conditions string
		event      string // of the last condition's reason
		kstatus    kstatus.Status
	}{
		{returns(settle.Progressing("Starting", "soon")), "Ready=False/Starting Progressing=True/Starting", "Normal", kstatus.InProgressStatus},
		{returns(nil), "Ready=True/Reconciled", "Normal", kstatus.CurrentStatus},
		{returns(fmt.Errorf("wrapped: %w", settle.Blocked("NoQuota", "ask"))), "Ready=False/NoQuota Blocked=True/NoQuota", "Warning", kstatus.InProgressStatus},
		{returns(settle.Stalled("BadSpec", "no")), "Ready=False/BadSpec Stalled=True/BadSpec", "Warning", kstatus.FailedStatus},
		{returns(errors.Join(settle.Stalled("BadSpec", "no"), errors.New("flaky"))), "Ready=Unknown/Error Degraded=True/Error", "Warning", kstatus.InProgressStatus},
		{func(context.Context, *settle.Pass, *Widget) error { panic("oops") }, "Ready=Unknown/Panic Degraded=True/Panic", "Warning", kstatus.InProgressStatus},
		{func(ctx context.Context, _ *settle.Pass, _ *Widget) error { <-ctx.Done(); return ctx.Err() }, "Ready=Unknown/Timeout Degraded=True/Timeout", "Warning", kstatus.InProgressStatus},
		{returns(settle.Stalled("not a word", "%s", strings.Repeat("é\xff", 40_000))), "Ready=False/InvalidReason Stalled=True/InvalidReason", "Warning", kstatus.FailedStatus},
		{func(_ context.Context, p *settle.Pass, w *Widget) error {
			w.Status.Conditions = []metav1.Condition{{Type: "Backed", Status: metav1.ConditionTrue, Reason: "Nightly"}} // wiping the runtime's
			p.SetReady(metav1.ConditionTrue, "Serving", "")
			return settle.Progressing("Upgrading", "")
		}, "Backed=True/Nightly Progressing=True/Upgrading Ready=True/Serving", "", kstatus.CurrentStatus},
	}
	e.operator().widgets(settle.Controller[*Widget]{
		Timeout: 2 * time.Second,
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			w.Status.Size = w.Spec.Size
			return steps[w.Spec.Size].pass(ctx, p, w)
		},
	}).start()
	w := e.widget("w", WidgetSpec{})
	for i, step := range steps {
		e.Patch(w, fmt.Sprintf(`{"spec":{"size":%d}}`, i))
		w = harness.Await(e, e.Key("w"), func(w *Widget) error {
			return errors.Join(harness.Equal("conditions", conditionsText(w), step.conditions), harness.Equal("observed", w.Status.ObservedGeneration, w.Generation), harness.Equal("status", w.Status.Size, i))
		})
		result, err := kstatus.Compute(harness.Await[*unstructured.Unstructured](e, e.Key("w"), nil, settle.OfKind(widgetKind())))
		e.OK(errors.Join(err, harness.Equal("kstatus of "+step.conditions, result.Status, step.kstatus)))
		if step.event != "" {
			e.awaitEvent("w", step.event, w.Status.Conditions[len(w.Status.Conditions)-1].Reason)
		}
	}
}

func TestConflictsAreQuietUntilTheyPersist(t *testing.T) {
	e := newEnv(t)
	var conflicts harness.Tally
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, _ *settle.Pass, w *Widget) error {
		if w.Spec.Mode == "" || conflicts.Add(w.Spec.Mode) > w.Spec.Size {
			return nil
		}
		if w.Spec.Mode == "few" && conditionsText(w) != "Ready=True/Reconciled" {
			t.Errorf("a passing conflict showed as %s", conditionsText(w))
		}
		return apierrors.NewConflict(schema.GroupResource{}, "x", errors.New("busy"))
	}}).start()
	w := e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	e.Patch(w, `{"spec":{"mode":"few","size":3}}`)
	before := e.awaitReady("w").Generation

	e.Patch(w, `{"spec":{"mode":"many","size":1000}}`)
	w = e.awaitCondition("w", "Progressing", metav1.ConditionTrue, "Conflict")
	ready := meta.FindStatusCondition(w.Status.Conditions, "Ready")
	e.OK(errors.Join(harness.Equal("Ready", ready.Status, metav1.ConditionTrue), harness.Equal("its generation", ready.ObservedGeneration, before), harness.Equal("observed", w.Status.ObservedGeneration, before)))
}

func TestFailingPassesFollowTheBackoffButAnEditRunsAtOnce(t *testing.T) {
	e := newEnv(t)
	var mu sync.Mutex
	var starts []time.Time
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, _ *settle.Pass, w *Widget) error {
		mu.Lock()
		defer mu.Unlock()
		if w.Spec.Mode == "fixed" {
			return nil
		}
		starts = append(starts, time.Now())
		w.Status.Note = fmt.Sprint("attempt ", len(starts))
		if len(starts) == 6 {
			return settle.RetryAfter(errors.New("come back later"), time.Hour)
		}
		return errors.New(w.Status.Note)
	}}).start()
	w := e.widget("w", WidgetSpec{})
	e.awaitNote("w", "attempt 6")
	mu.Lock()
	for i := 1; i < len(starts); i++ { // only a lower bound, which no slow machine can break
		if gap, least := starts[i].Sub(starts[i-1]), 90*time.Millisecond<<(i-1); gap < least {
			t.Errorf("attempt %d came after %v, want at least %v", i+1, gap, least)
		}
	}
	mu.Unlock()
	e.Patch(w, `{"spec":{"mode":"fixed"}}`)
	e.awaitReady("w")
	e.OK(harness.Equal("passes", o.passes.Of("w"), 7))
}

func TestSpecEditJustBeforeTheStatusWriteGetsItsPass(t *testing.T) {
	t.Parallel()
	for _, relist := range []bool{false, true} {
		t.Run(fmt.Sprint("relist=", relist), func(t *testing.T) {
			e := newEnv(t)
			w := e.widget("w", WidgetSpec{Size: 1})
			o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, _ *settle.Pass, w *Widget) error {
				w.Status.Size = w.Spec.Size // which equals the generation
				return nil
			}})
			widgets, saves := faults.Match{Resource: "widgets"}, faults.Match{Verb: "patch", Subresource: "status"}
			o.Always(widgets, faults.HoldEvents()) // no event ever tells of the edit
			o.Once(saves, faults.Before(func(faults.Request) {
				e.Patch(w, `{"spec":{"size":2}}`)
				if relist {
					o.ExpireWatches(widgets)
					harness.Sees(o, w)
				}
			}))
			o.Always(saves, faults.After(func(faults.Request) {
				stored, err := settle.Get[*Widget](e.Context(), e.User, e.Key("w"))
				if err == nil && len(stored.Status.Conditions) > 0 && stored.Status.Conditions[0].ObservedGeneration != int64(stored.Status.Size) {
					t.Errorf("Ready claims a generation that was not reconciled: %+v", stored.Status)
				}
			}))
			o.start()
			harness.Await(e, e.Key("w"), func(w *Widget) error { return harness.Equal("size", w.Status.Size, 2) })
			e.awaitReady("w")
		})
	}
}

func TestStatusWriteKeepsWhatOthersPutThere(t *testing.T) {
	e := newEnv(t)
	w := e.widget("w", WidgetSpec{})
	condition := func(name string) string {
		return `{"type":"` + name + `","status":"True","reason":"R","message":"","lastTransitionTime":"2026-01-01T00:00:00Z","severity":"low"}`
	}
	e.Patch(w, `{"status":{"future":1,"conditions":[`+condition("Early")+`]}}`, settle.Subresource(w, "status"))
	o := e.operator().widgets(settle.Controller[*Widget]{})
	o.Once(faults.Match{Subresource: "status"}, faults.Before(func(faults.Request) {
		e.Patch(w, `{"status":{"conditions":[`+condition("Early")+","+condition("Racing")+`]}}`, settle.Subresource(w, "status"))
	}))
	o.start()
	e.OK(harness.Equal("conditions", conditionsText(e.awaitReady("w")), "Early=True/R Ready=True/Reconciled Racing=True/R"))
	stored := fmt.Sprint(harness.Await[*unstructured.Unstructured](e, e.Key("w"), nil, settle.OfKind(widgetKind())).Object["status"])
	e.OK(errors.Join(harness.Says(stored, "future:1"), harness.Equal("unknown fields of conditions", strings.Count(stored, "severity:low"), 2)))
}

func TestStatusNeverLandsOnASuccessor(t *testing.T) {
	e := newEnv(t)
	first := e.widget("w", WidgetSpec{Mode: "first"})
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, _ *settle.Pass, w *Widget) error {
		if w.Spec.Mode == "first" {
			w.Status.Note = "of the first"
		}
		return nil
	}})
	o.Once(faults.Match{Subresource: "status"}, faults.Before(func(faults.Request) {
		e.OK(e.User.Delete(e.Context(), first))
		e.widget("w", WidgetSpec{Mode: "second"})
	}))
	o.start()
	e.OK(harness.Equal("note", e.awaitReady("w").Status.Note, ""))
}

func TestPassKeepsUnsavedStatusAndCanCheckpoint(t *testing.T) {
	e := newEnv(t)
	proceed := make(chan struct{})
	o := e.operator().widgets(settle.Controller[*Widget]{Workers: 1, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		if w.Spec.Mode == "barrier" {
			return nil
		}
		w.Status.Note = "checkpointed"
		metav1.SetMetaDataAnnotation(&w.ObjectMeta, "step", "1")
		if err := p.Checkpoint(ctx); err != nil {
			return err
		}
		<-proceed
		w.Status.Size, w.Labels = 7, map[string]string{"a": "b"}
		return errors.Join(p.Update(ctx, w), p.Edit(ctx, w, func() error { w.Labels["c"] = "d"; return nil }))
	}}).start()
	e.widget("w", WidgetSpec{})
	harness.Await(e, e.Key("w"), func(w *Widget) error {
		return harness.Equal("saved", w.Status.Note+w.Annotations["step"], "checkpointed1")
	})
	close(proceed)
	w := e.awaitReady("w")
	o.barrier()
	e.OK(errors.Join(harness.Equal("size", w.Status.Size, 7), harness.Equal("labels", len(w.Labels), 2), harness.Equal("passes", o.passes.Of("w"), 1)))
}

func TestSkipLeavesEverythingAsItIs(t *testing.T) {
	e := newEnv(t)
	var finalizes harness.Tally
	pause := func(_ context.Context, _ *settle.Pass, w *Widget) error {
		if w.Spec.Mode != "paused" {
			return nil
		}
		if w.Status.Note = "unsaved"; w.DeletionTimestamp != nil {
			finalizes.Add("w")
		}
		return fmt.Errorf("paused: %w", settle.Skip)
	}
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: pause, Finalize: pause}).start()
	w := e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	o.ClearLog()
	e.Patch(w, `{"spec":{"mode":"paused"}}`)
	harness.Sees(o, w)
	o.rerun("w")
	e.OK(e.User.Delete(e.Context(), w))
	e.Eventually(func() error { return harness.Equal("finalizes", finalizes.Of("w"), 1) })
	e.OK(errors.Join(o.Stop(), harness.Equal("writes", len(o.Writes()), 0)))
}

func TestRejectedStatusIsReportedInConditions(t *testing.T) {
	e := newEnv(t)
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, _ *settle.Pass, w *Widget) error {
		w.Status.Note = strings.Repeat("x", 201)
		return nil
	}}).start()
	e.widget("w", WidgetSpec{})
	e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "Error", "saving status", "status.note")
}

func TestStatusTooLargeForEtcdIsReportedInConditions(t *testing.T) {
	e := newEnv(t)
	o := e.operator()
	e.OK(settle.Register(o.Manager, settle.Controller[*unstructured.Unstructured]{
		Name: "widget", Kind: widgetKind(),
		Conditions: func(*unstructured.Unstructured) *[]metav1.Condition { return nil },
		Reconcile: func(_ context.Context, _ *settle.Pass, u *unstructured.Unstructured) error {
			return unstructured.SetNestedField(u.Object, strings.Repeat("x", 1600<<10), "status", "log")
		},
	}))
	o.start()
	e.widget("w", WidgetSpec{})
	e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "Error", "saving status", "too large")
}

func TestUnstructuredControllerKeepsConditions(t *testing.T) {
	e := newEnv(t)
	gadget, crd := e.gadgets()
	e.OK(manifest.Apply(e.Context(), e.cluster.Config(), crd))
	o := e.operator()
	for name, kind := range map[string]schema.GroupVersionKind{"widget": widgetKind(), "gadget": gadget} {
		e.OK(settle.Register(o.Manager, settle.Controller[*unstructured.Unstructured]{
			Name: name, Kind: kind,
			Conditions: func(*unstructured.Unstructured) *[]metav1.Condition { return nil },
			Reconcile: func(_ context.Context, _ *settle.Pass, u *unstructured.Unstructured) error {
				defer o.passes.Add(u.GetName())
				return unstructured.SetNestedField(u.Object, int64(5), "status", "size")
			},
		}))
	}
	o.start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	o.rerun("w")
	e.OK(errors.Join(harness.Equal("size", w.Status.Size, 5), harness.Equal("observed", w.Status.ObservedGeneration, 1)))

	harness.Create(e, e.unstructured(gadget, "g"))
	e.Eventually(func() error { return harness.Says(o.Log.String(), "Gadget has no status subresource") })
	e.OK(harness.Equal("writes", len(o.Writes()), 1))
}

func TestEventsAreAggregatedAndRateLimited(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, p *settle.Pass, _ *Widget) error {
		for range 200 {
			p.Event(corev1.EventTypeWarning, "Noisy", "100%% the same")
		}
		return nil
	}}).start()
	e.widget("w", WidgetSpec{})
	e.awaitEvent("w", corev1.EventTypeNormal, "Reconciled") // which comes after them all
	event := e.awaitEvent("w", corev1.EventTypeWarning, "Noisy")
	e.OK(errors.Join(harness.Equal("message", event.Message, "100% the same"), harness.Equal("source", event.Source.Component, "operator"), harness.Equal("aggregated", event.Count > 1, true)))
	e.OK(harness.Equal("few requests", len(o.Requests(faults.Match{Resource: "events"})) < 40, true))
}

func TestKubectlWaitsForTheCurrentGenerationToBeReady(t *testing.T) {
	kubectl := testenv.Program(t, "kubectl")
	e := newEnv(t)
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	e.OK(e.cluster.WriteKubeconfig(kubeconfig))
	wait := func(timeout time.Duration) error {
		out, err := exec.Command(kubectl, "--kubeconfig", kubeconfig, "--cache-dir", dir, "-n", e.NS, "wait", "widget/w", "--for=condition=Ready", "--timeout", timeout.String()).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	o := e.operator().widgets(settle.Controller[*Widget]{}).start()
	w := e.widget("w", WidgetSpec{})
	e.OK(wait(testenv.Patience))
	e.OK(o.Stop())
	e.Patch(w, `{"spec":{"size":2}}`)
	harness.Fails(t, wait(0), "condition not met")
	e.operator().widgets(settle.Controller[*Widget]{}).start()
	e.OK(wait(testenv.Patience))
}

func TestRetryAfterHoldsForAConflict(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(settle.Controller[*Widget]{Workers: 1, Reconcile: func(context.Context, *settle.Pass, *Widget) error {
		return settle.RetryAfter(apierrors.NewConflict(schema.GroupResource{}, "x", errors.New("taken")), time.Hour)
	}}).start()
	o.barrier()
	e.widget("w", WidgetSpec{})
	o.barrier()
	o.barrier()
	e.OK(harness.Equal("passes", o.passes.Of("w"), 1))
}
