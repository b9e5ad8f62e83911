package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// diagnoses waits for a diagnosis of a widget as an Event, a metric and one log line, and checks what it says.
func (o *operator) diagnoses(name, problem string, phrases ...string) {
	e := o.env
	e.Helper()
	e.OK(harness.Says(e.awaitEvent(name, corev1.EventTypeWarning, problem).Message, append(phrases, "To fix it, ")...))
	e.OK(harness.Equal("open diagnoses", o.Metric("settle_diagnoses", problem) >= 1, true))
	e.OK(harness.Equal("log lines", strings.Count(o.Log.String(), "Diagnosis: "+problem+`" controller=widget`), 1))
}

func (o *operator) awaitNoDiagnosis() {
	o.env.Helper()
	o.env.Eventually(func() error { return o.Reports("settle_diagnoses", 0) })
}

// isBraked waits until a looping widget is held back, and checks that a user's edit is not.
func (o *operator) isBraked(name string) {
	o.env.Helper()
	o.explains(name, "after a pause, or at once on a user's edit")
	o.env.Patch(&Widget{ObjectMeta: o.env.Meta(name)}, `{"spec":{"size":99}}`)
	o.explains(name, "changed by user", "+ spec.size: 99")
}

func TestChildRewrittenOnEveryPassIsDiagnosed(t *testing.T) {
	e := newEnv(t)
	var mended atomic.Bool
	o := e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		p.RecheckAfter(0)
		if !mended.Load() {
			w.Spec.Mode = time.Now().String()
		}
		return ensureConfig()(ctx, p, w)
	})).start()
	e.widget("w", WidgetSpec{})
	o.diagnoses("w", "ChildRewritten", "ConfigMap "+e.NS+"/w is rewritten on every pass, in data.value", "no clock")
	mended.Store(true)
	o.awaitNoDiagnosis()
}

func TestChildRecreatedOnEveryPassIsDiagnosedAndSlowed(t *testing.T) {
	e := newEnv(t)
	o := e.operator(recording).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		children, err := settle.List[*corev1.ConfigMap](ctx, p, settle.OwnedBy(w))
		for _, child := range children {
			err = errors.Join(err, p.Delete(ctx, child))
		}
		w.Spec.Size = 1
		return errors.Join(err, keepCount(ctx, p, w))
	})).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	e.OK(o.Wake("widget", e.Key("w")))
	o.diagnoses("w", "ChildRewritten", "child-* is created again on every pass")
	o.isBraked("w")
}

// keepSetting is another program, which wants its own value in each ConfigMap that has one.
func (e *env) keepSetting(value string) *operator {
	o := e.operator(func(o *settle.Options) { o.Name = "autoscaler" })
	e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{Name: "config", Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
		return p.Edit(ctx, cm, func() error {
			if cm.Data["value"] != "" {
				cm.Data["value"] = value
			}
			return nil
		})
	}}))
	return o.start()
}

func TestFightOverAFieldNamesTheOtherManager(t *testing.T) {
	e := newEnv(t)
	o := e.operator(recording).widgets(ownsConfig(ensureConfig())).start()
	e.keepSetting("theirs")
	e.widget("w", WidgetSpec{Mode: "ours"})
	o.diagnoses("w", "FieldFight", "autoscaler keeps changing data.value of ConfigMap "+e.NS+"/w", "leave it out here")
	o.isBraked("w")
	e.OK(o.Reports("settle_diagnoses", 1))
}

func TestKeyThatNeverSettlesHasItsCycleNamed(t *testing.T) {
	e := newEnv(t)
	// Each of two widgets copies the other's counter, plus one.
	o := e.operator(recording).widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		other, err := settle.Get[*Widget](ctx, p, e.Key(w.Spec.Mode))
		if err == nil {
			w.Status.Size = other.Status.Size + 1
		}
		return err
	}}).start()
	e.widget("a", WidgetSpec{Mode: "b"})
	e.widget("b", WidgetSpec{Mode: "a"})
	var looping string
	e.Eventually(func() error {
		overview, err := o.inspect().Overview(e.Context())
		if err != nil || len(overview.Value.Diagnoses) == 0 {
			return errors.Join(err, errors.New("there is no diagnosis"))
		}
		looping = overview.Value.Diagnoses[0].Object.Name
		return nil
	})
	e.OK(harness.Says(e.awaitEvent(looping, corev1.EventTypeWarning, "NeverSettles").Message,
		"widget "+e.NS+"/a → writes Widget "+e.NS+"/a → widget "+e.NS+"/b", "widget "+e.NS+"/b → writes Widget "+e.NS+"/b → widget "+e.NS+"/a", "status.size"))
	e.OK(harness.Says(o.Log.String(), "Diagnosis: NeverSettles"))
	e.OK(harness.Equal("open diagnoses", o.Metric("settle_diagnoses", "NeverSettles") >= 1, true))
	o.isBraked(looping)
}

func TestChangesThatWakeNothingAreDiagnosed(t *testing.T) {
	t.Parallel()
	t.Run("a filter", func(t *testing.T) {
		e := newEnv(t)
		o := e.operator(recording).widgets(settle.Controller[*Widget]{Filter: settle.GenerationChanged[*Widget]}).start()
		w := e.widget("w", WidgetSpec{})
		o.explains("w", "Outcome")
		for i := range 3 {
			e.Patch(w, fmt.Sprintf(`{"metadata":{"labels":{"tier":"t%d"}}}`, i))
		}
		o.diagnoses("w", "ChangeIgnored", "Filter", "metadata.labels.tier")
		o.explains("w", "Changes that woke nothing", `"t1" → "t2"`)
		o.rerun("w")
		o.awaitNoDiagnosis()
	})
	t.Run("a namespace outside the cache", func(t *testing.T) {
		e := newEnv(t)
		o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			return second(settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: "elsewhere", Name: "c"}))
		}}).start()
		e.widget("w", WidgetSpec{})
		o.diagnoses("w", "ChangeIgnored", "ConfigMap in namespace elsewhere", "Options.Namespaces")
	})
	t.Run("a selector", func(t *testing.T) {
		e := newEnv(t)
		o := e.operator(func(o *settle.Options) {
			o.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}, Labels: labels.Set{"cached": "yes"}.AsSelector()}}
		}).widgets(settle.Controller[*Widget]{Reconcile: noteConfig}).start()
		hidden := e.configMap("c", "")
		e.widget("w", WidgetSpec{Mode: "c"})
		o.diagnoses("w", "ChangeIgnored", "ConfigMap "+e.NS+"/c, which exists", "cached=yes")
		e.Patch(hidden, `{"metadata":{"labels":{"cached":"yes"}}}`)
		o.awaitNoDiagnosis()
	})
	t.Run("RBAC", func(t *testing.T) {
		e := newEnv(t)
		e.Grant("test.example.com", "widgets", "widgets/status")
		e.Grant("", "events")
		cfg := e.cluster.Config()
		cfg.Impersonate.UserName = e.NS
		o := e.operatorAs(cfg).widgets(settle.Controller[*Widget]{Reconcile: noteConfig})
		e.Eventually(func() error { return second(settle.List[*Widget](e.Context(), o.Client(), settle.InNamespace(e.NS))) })
		o.start()
		e.widget("w", WidgetSpec{Mode: "c"})
		o.diagnoses("w", "ChangeIgnored", "changes to any ConfigMap wake nothing", "grant the operator")
		e.Grant("", "configmaps")
		o.awaitNoDiagnosis()
	})
	t.Run("a shard that no replica holds", func(t *testing.T) {
		e := newEnv(t)
		o := e.operator(e.elected(3 * time.Second)).widgets(settle.Controller[*Widget]{})
		refused := o.Always(faults.Match{Resource: "leases"}, faults.Fail(http.StatusForbidden))
		o.start()
		w := e.widget("w", WidgetSpec{})
		e.Eventually(func() error {
			e.Patch(w, fmt.Sprintf(`{"spec":{"size":%d}}`, w.Spec.Size+1))
			return o.Reports("settle_diagnoses", 1)
		})
		o.diagnoses("w", "ChangeIgnored", "no replica is known to hold the Lease "+e.NS+"/operator")
		refused.Lift()
		o.awaitNoDiagnosis()
	})
}

func TestStuckPassIsDiagnosed(t *testing.T) {
	e := newEnv(t)
	release := make(chan struct{})
	o := e.operator(recording).widgets(settle.Controller[*Widget]{Timeout: time.Second, Reconcile: func(context.Context, *settle.Pass, *Widget) error {
		<-release
		return nil
	}}).start()
	e.widget("w", WidgetSpec{})
	o.diagnoses("w", "StuckPass", "ignores its context", "goroutine profile")
	o.explains("w", "A pass has been running for")
	close(release)
	o.awaitNoDiagnosis()
}

func TestStuckFinalizerIsDiagnosed(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(settle.Controller[*Widget]{Timeout: 2 * time.Second, Finalize: noteConfig}).start()
	e.widget("w", WidgetSpec{Mode: "permission"})
	e.OK(e.User.Delete(e.Context(), e.awaitReady("w")))
	o.diagnoses("w", "StuckFinalizer", "operator.settle-k8s.github.io/widget in metadata.finalizers", "ConfigMap "+e.NS+"/permission")
	e.configMap("permission", "")
	harness.AwaitGone[*Widget](e, e.Key("w"))
	o.awaitNoDiagnosis()
}

func TestBusyButHealthyControllersRaiseNothing(t *testing.T) {
	t.Parallel()
	for name, reconcile := range map[string]reconcileFunc{
		"one child a pass": func(ctx context.Context, p *settle.Pass, w *Widget) error {
			children, err := settle.List[*corev1.ConfigMap](ctx, p, settle.OwnedBy(w))
			w.Status.Size, w.Spec.Size = len(children), min(len(children)+1, 60)
			p.RecheckAfter(0)
			return errors.Join(err, keepCount(ctx, p, w))
		},
		"one deletion a pass": func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if w.Status.Note == "" {
				w.Status.Note, w.Spec.Size = "filled", 60
				p.RecheckAfter(0)
				return keepCount(ctx, p, w)
			}
			children, err := settle.List[*corev1.ConfigMap](ctx, p, settle.OwnedBy(w))
			if w.Status.Size = 60 - len(children); err != nil || len(children) == 0 {
				return err
			}
			return p.Delete(ctx, children[0])
		},
		"a rolling replacement": func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if w.Status.Note == "" {
				for i := range 60 {
					old := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "child-", Labels: map[string]string{"old": "yes"}}, Data: map[string]string{"i": fmt.Sprint(i)}}
					if err := errors.Join(p.Own(old), p.Create(ctx, old)); err != nil {
						return err
					}
				}
				w.Status.Note = "filled"
			}
			old, err := settle.List[*corev1.ConfigMap](ctx, p, settle.OwnedBy(w), matching("old", "yes"))
			if w.Status.Size, w.Spec.Size = 60-len(old), 60; err != nil || len(old) == 0 {
				return err
			}
			return errors.Join(p.Delete(ctx, old[0]), keepCount(ctx, p, w))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			o := e.operator().widgets(ownsConfig(reconcile)).start()
			e.widget("w", WidgetSpec{})
			harness.Await(e, e.Key("w"), func(w *Widget) error {
				e.OK(harness.Equal("diagnoses", strings.Count(o.Log.String(), "Diagnosis"), 0))
				return harness.Equal("steps", w.Status.Size, 60)
			})
		})
	}
}

func TestUserWhoKeepsEditingRaisesNothing(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(ownsConfig(ensureConfig())).start()
	w := e.widget("w", WidgetSpec{})
	for i := range 30 {
		e.Patch(w, fmt.Sprintf(`{"spec":{"mode":"m%d"}}`, i))
		e.awaitData("w", fmt.Sprintf("map[value:m%d]", i))
	}
	e.OK(harness.Equal("diagnoses", strings.Count(o.Log.String(), "Diagnosis"), 0))
}

func TestOrderlyExchangesRaiseNothing(t *testing.T) {
	t.Parallel()
	const rounds = 25
	for name, c := range map[string]struct {
		reconcile func(round *atomic.Int32) reconcileFunc
		provoke   func(o *operator, round int)
	}{
		"callbacks that each change a child": {
			func(round *atomic.Int32) reconcileFunc {
				return func(ctx context.Context, p *settle.Pass, w *Widget) error {
					w.Spec.Mode = fmt.Sprint(round.Load())
					return ensureConfig()(ctx, p, w)
				}
			},
			func(o *operator, round int) {
				o.env.OK(o.Wake("widget", o.env.Key("w")))
				o.env.awaitData("w", fmt.Sprintf("map[value:%d]", round))
			},
		},
		"steps through one field": {
			func(*atomic.Int32) reconcileFunc {
				return func(_ context.Context, _ *settle.Pass, w *Widget) error {
					w.Status.Note = strings.Replace(w.Status.Note, "done", "after", 1)
					return nil
				}
			},
			func(o *operator, round int) {
				w := &Widget{ObjectMeta: o.env.Meta("w")}
				o.env.Patch(w, fmt.Sprintf(`{"status":{"note":"done %d"}}`, round), settle.Subresource(w, "status"))
				o.env.awaitNote("w", fmt.Sprint("after ", round))
			},
		},
		"requests by annotation": {
			func(*atomic.Int32) reconcileFunc {
				return func(ctx context.Context, p *settle.Pass, w *Widget) error {
					delete(w.Annotations, "restart")
					return p.Checkpoint(ctx)
				}
			},
			func(o *operator, _ int) {
				o.env.Patch(&Widget{ObjectMeta: o.env.Meta("w")}, `{"metadata":{"annotations":{"restart":"now"}}}`)
				harness.Await(o.env, o.env.Key("w"), func(w *Widget) error { return harness.Equal("request", w.Annotations["restart"], "") })
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			var round atomic.Int32
			o := e.operator().widgets(ownsConfig(c.reconcile(&round))).start()
			e.widget("w", WidgetSpec{})
			e.awaitReady("w")
			for range rounds {
				c.provoke(o, int(round.Add(1)))
				e.OK(harness.Equal("diagnoses", strings.Count(o.Log.String(), "Diagnosis"), 0))
			}
		})
	}
}
