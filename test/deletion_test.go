package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func countInto(calls *harness.Tally) reconcileFunc {
	return func(_ context.Context, _ *settle.Pass, w *Widget) error { calls.Add(w.Name); return nil }
}

func TestFinalizerComesFirstAndGoesLast(t *testing.T) {
	e := newEnv(t)
	var step atomic.Int32
	gone := make(chan settle.Key, 2)
	o := e.operator().widgets(settle.Controller[*Widget]{
		Finalizer: "example.com/mine",
		Reconcile: func(ctx context.Context, _ *settle.Pass, w *Widget) error {
			stored, err := settle.Get[*Widget](ctx, e.User, settle.KeyOf(w))
			if err != nil || w.DeletionTimestamp != nil || !slices.Contains(stored.Finalizers, "example.com/mine") {
				t.Errorf("Reconcile of %+v, stored as %+v (%v)", w, stored, err)
			}
			return nil
		},
		Finalize: func(_ context.Context, p *settle.Pass, _ *Widget) error {
			p.SetReady(metav1.ConditionTrue, "Wishful", "")
			switch step.Load() {
			case 0:
				return errors.New("not yet")
			case 1:
				p.RecheckAfter(50 * time.Millisecond)
			}
			return nil
		},
		Gone: func(_ context.Context, key settle.Key) error {
			if gone <- key; step.Add(1) == 3 {
				return errors.New("once more")
			}
			return nil
		},
		Resync: time.Hour, // which is no pending recheck
	})
	refused := o.Times(2, faults.Match{Verb: "patch", Subresource: faults.None}, faults.Fail(500))
	o.start()
	w := e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	e.OK(errors.Join(harness.Equal("refused", refused.Hits(), 2), e.User.Delete(e.Context(), w)))

	e.awaitCondition("w", "Ready", metav1.ConditionUnknown, "Error", "not yet")
	step.Store(1)
	e.awaitCondition("w", "Ready", metav1.ConditionFalse, "Finalizing")
	step.Store(2)
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(errors.Join(harness.Equal("gone", harness.Receive(e, gone), e.Key("w")), harness.Equal("gone, retried", harness.Receive(e, gone), e.Key("w"))))
}

func TestTwoControllersKeepEachOthersFinalizers(t *testing.T) {
	e := newEnv(t)
	var finalized harness.Tally
	var operators []*operator
	for _, name := range []string{"first", "second"} {
		o := e.operator()
		e.OK(settle.Register(o.Manager, settle.Controller[*Widget]{Name: name, Reconcile: countInto(&o.passes), Finalize: countInto(&finalized)}))
		operators = append(operators, o.start())
	}
	// race holds both writes until each is made, so that both start from one version.
	race := func(cause func()) {
		var blocks []*faults.Rule
		for _, o := range operators {
			blocks = append(blocks, o.Once(faults.Match{Verb: "patch"}, faults.Block()))
		}
		cause()
		harness.Receive(e, blocks[0].Hit())
		harness.Receive(e, blocks[1].Hit())
		blocks[0].Lift()
		blocks[1].Lift()
	}
	var w *Widget
	race(func() { w = e.widget("w", WidgetSpec{}) })
	harness.Await(e, e.Key("w"), func(w *Widget) error {
		return harness.Equal("finalizers", fmt.Sprint(slices.Sorted(slices.Values(w.Finalizers))), "[operator.settle-k8s.github.io/first operator.settle-k8s.github.io/second]")
	})
	race(func() { e.OK(e.User.Delete(e.Context(), w)) })
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(harness.Equal("both finalized", finalized.Of("w") >= 2, true))
}

func TestOwnersDeletionIsRespectedBeforeItsEventArrives(t *testing.T) {
	t.Parallel()
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationOrphan, metav1.DeletePropagationForeground, metav1.DeletePropagationBackground} {
		t.Run(string(policy), func(t *testing.T) {
			e := newEnv(t)
			o := e.operator().widgets(ownsConfig(ensureConfig(settle.Adopt()))).start()
			w := e.widget("w", WidgetSpec{})
			e.awaitReady("w")
			o.rerun("w")
			o.Always(faults.Match{Resource: "widgets"}, faults.HoldEvents())
			o.ClearLog()
			passes := o.passes.Of("w")

			e.OK(e.User.Delete(e.Context(), w, settle.Propagation(policy)))
			harness.AwaitGone[*Widget](e, e.Key("w"))
			e.Eventually(func() error { return harness.Equal("woken by its child", o.passes.Of("w") > passes, true) })
			e.OK(errors.Join(o.Stop(), harness.Equal("writes", fmt.Sprint(o.Writes()), "[]")))
			if policy == metav1.DeletePropagationOrphan {
				e.OK(harness.Equal("owners of the orphan", len(harness.Await[*corev1.ConfigMap](e, e.Key("w"), nil).OwnerReferences), 0))
			} else {
				e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("w")))
			}
		})
	}
}

func TestNamespaceDeletedBeforeTheChildrenExist(t *testing.T) {
	e := newEnv(t)
	var finalized harness.Tally
	controller := ownsConfig(ensureConfig())
	controller.Finalize = countInto(&finalized)
	o := e.operator().widgets(controller)
	blocked := o.Always(faults.Match{Verb: "patch", Resource: "configmaps"}, faults.Block())
	o.start()
	e.widget("w", WidgetSpec{})
	harness.Receive(e, blocked.Hit())
	e.OK(e.User.Delete(e.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.NS}}))
	e.Eventually(func() error {
		return harness.Says(fmt.Sprint(e.User.Create(e.Context(), &corev1.ConfigMap{ObjectMeta: e.Meta("probe")}, settle.DryRun())), "being terminated")
	})
	blocked.Lift()

	harness.AwaitGone[*corev1.Namespace](e, settle.Key{Name: e.NS})
	e.OK(harness.Equal("finalized", finalized.Of("w") > 0, true))
	e.OK(harness.Equal("at most one more attempt", len(o.Requests(faults.Match{Verb: "patch", Resource: "configmaps"})) <= 2, true))
}

func TestChildrenElsewhereAreRepairedAndGoWithTheirOwner(t *testing.T) {
	e := newEnv(t)
	other := e.NewNamespace()
	roleKey, configKey := settle.Key{Name: e.NS}, settle.Key{Namespace: other, Name: "far"}
	e.operator(func(o *settle.Options) { o.Namespaces = append(o.Namespaces, other) }).widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}, &corev1.ConfigMap{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			return errors.Join(
				p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.NS}}),
				p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: other, Name: "far"}}),
				p.Prune(ctx),
			)
		},
	}).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	role, config := harness.Await[*rbacv1.ClusterRole](e, roleKey, nil), harness.Await[*corev1.ConfigMap](e, configKey, nil)
	e.OK(errors.Join(harness.Equal("owner references", len(role.OwnerReferences)+len(config.OwnerReferences), 0), harness.Equal("finalizers", len(w.Finalizers), 1)))

	copied := harness.Create(e, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: other, Name: "copy", Labels: config.Labels, Annotations: config.Annotations}})
	e.OK(errors.Join(e.User.Delete(e.Context(), role), e.User.Delete(e.Context(), config)))
	harness.Await[*rbacv1.ClusterRole](e, roleKey, nil)
	harness.Await[*corev1.ConfigMap](e, configKey, nil)
	e.OK(listed[*corev1.ConfigMap](e, e.User, "far", settle.InNamespace(other), settle.OwnedBy(w)))

	e.OK(e.User.Delete(e.Context(), w))
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(errors.Join(harness.Absent[*rbacv1.ClusterRole](e, e.User, roleKey), harness.Absent[*corev1.ConfigMap](e, e.User, configKey)))
	harness.Await[*corev1.ConfigMap](e, settle.KeyOf(copied), nil)
}

func TestRetainedChildOutlivesItsOwnerAndCanBeAdopted(t *testing.T) {
	e := newEnv(t)
	controller := ownsConfig(ensureConfig(settle.Retain(), settle.Adopt()))
	controller.Finalize = countInto(&harness.Tally{})
	e.operator().widgets(controller).start()
	w := e.widget("w", WidgetSpec{Mode: "first"})
	child := e.awaitData("w", "map[value:first]")
	e.OK(e.User.Delete(e.Context(), w, settle.Propagation(metav1.DeletePropagationForeground)))
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.widget("w", WidgetSpec{Mode: "second"})
	e.OK(harness.Equal("UID", e.awaitData("w", "map[value:second]").UID, child.UID))
}

func TestCrashAfterAnOutsideCallMakesOneResource(t *testing.T) {
	e := newEnv(t)
	var outside sync.Map // by idempotency key
	count := func() (n int) {
		outside.Range(func(_, _ any) bool { n++; return true })
		return n
	}
	controller := func(afterCall func()) settle.Controller[*Widget] {
		return settle.Controller[*Widget]{
			Reconcile: func(_ context.Context, p *settle.Pass, w *Widget) error {
				outside.Store(p.IdempotencyKey("volume"), w.Name)
				afterCall()
				return nil
			},
			Finalize: func(_ context.Context, p *settle.Pass, _ *Widget) error {
				outside.Delete(p.IdempotencyKey("volume"))
				return nil
			},
		}
	}
	retried, deleted := e.widget("retried", WidgetSpec{}), e.widget("deleted", WidgetSpec{})
	for _, w := range []*Widget{retried, deleted} {
		o := e.operator()
		c := controller(o.Sever)
		c.Manages = func(_ context.Context, _ settle.Reader, other *Widget) (bool, error) {
			if other.Name != w.Name {
				return false, settle.Skip
			}
			return true, nil
		}
		o.widgets(c).start()
		e.Eventually(func() error { return harness.Equal("called", o.passes.Of(w.Name) > 0, true) })
		_ = o.Stop()
		e.OK(harness.Equal("conditions saved", len(harness.Await[*Widget](e, settle.KeyOf(w), nil).Status.Conditions), 0))
	}
	e.OK(errors.Join(harness.Equal("outside resources", count(), 2), e.User.Delete(e.Context(), deleted)))

	e.operator().widgets(controller(func() {})).start()
	e.awaitReady("retried")
	harness.AwaitGone[*Widget](e, e.Key("deleted"))
	e.OK(harness.Equal("outside resources", count(), 1))
}

func TestManagesClaimsAndReleases(t *testing.T) {
	e := newEnv(t)
	var finalized harness.Tally
	class := e.configMap("class", "theirs")
	o := e.operator().widgets(settle.Controller[*Widget]{
		Finalize: countInto(&finalized),
		Manages: func(ctx context.Context, r settle.Reader, _ *Widget) (bool, error) {
			class, err := settle.Get[*corev1.ConfigMap](ctx, r, e.Key("class"))
			defer finalized.Add("asked")
			return err == nil && class.Data["value"] == "ours", err
		},
	}).start()
	e.widget("w", WidgetSpec{})
	e.Eventually(func() error { return harness.Equal("asked", finalized.Of("asked") > 0, true) })
	e.OK(harness.Equal("writes to another's object", len(o.Writes()), 0))

	e.Patch(class, `{"data":{"value":"ours"}}`)
	e.OK(harness.Equal("finalizers", len(e.awaitReady("w").Finalizers), 1))
	o.ClearLog()
	e.Patch(class, `{"data":{"value":"theirs"}}`)
	harness.Await(e, e.Key("w"), func(w *Widget) error { return harness.Equal("finalizers", len(w.Finalizers), 0) })
	e.OK(errors.Join(harness.Equal("finalized", finalized.Of("w"), 1), harness.Equal("writes", len(o.Writes()), 1)))
}

func TestRetainRemovesAReferenceThatAnotherManagerWrote(t *testing.T) {
	e := newEnv(t)
	w := e.widget("w", WidgetSpec{})
	child := &corev1.ConfigMap{ObjectMeta: e.Meta("w")}
	child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w, widgetKind())}
	harness.Create(e, child)
	o := e.operator().widgets(ownsConfig(ensureConfig(settle.Retain()))).start()
	e.awaitReady("w")
	e.OK(harness.Equal("references", len(harness.Await[*corev1.ConfigMap](e, e.Key("w"), nil).OwnerReferences), 0))
	o.ClearLog()
	o.rerun("w")
	e.OK(harness.Equal("later writes", fmt.Sprint(o.Writes()), "[]"))
}

func TestRetainedChildOfAVersionThatIsGoneCanBeAdopted(t *testing.T) {
	e := newEnv(t)
	child := &corev1.ConfigMap{ObjectMeta: e.Meta("w")}
	former := owner.Owner{APIVersion: widgetKind().Group + "/v1alpha1", Kind: "Widget", Namespace: e.NS, Name: "w", UID: "former"}
	e.OK(former.Mark(schema.GroupKind{Kind: "ConfigMap"}, child, true))
	harness.Create(e, child)
	e.operator().widgets(ownsConfig(ensureConfig(settle.Retain(), settle.Adopt()))).start()
	e.widget("w", WidgetSpec{Mode: "adopted"})
	e.awaitData("w", "map[value:adopted]")
}

func TestOrphaningIsRetriedAfterTheCollectorHasFinished(t *testing.T) {
	e := newBareEnv(t) // where the test is the garbage collector
	o := e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			return p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.NS}})
		},
	}).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	failing := o.Always(faults.Match{Verb: "patch", Resource: "clusterroles"}, faults.Fail(500))
	e.OK(e.User.Delete(e.Context(), w, settle.Propagation(metav1.DeletePropagationOrphan)))
	harness.Receive(e, failing.Hit())
	e.Patch(w, fmt.Sprintf(`{"metadata":{"finalizers":[%q]}}`, w.Finalizers[0]))
	e.Eventually(func() error {
		cached, err := settle.Get[*Widget](e.Context(), o.Client(), e.Key("w"))
		return errors.Join(err, harness.Equal("the collector has finished", err == nil && len(cached.Finalizers) == 1, true))
	})
	hits := failing.Hits()
	e.Eventually(func() error { return harness.Equal("has tried since", failing.Hits() > hits+1, true) })
	failing.Lift()
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(second(settle.Get[*rbacv1.ClusterRole](e.Context(), e.User, settle.Key{Name: e.NS})))
}

func TestGoneIsCalledWhenThePassItselfFindsTheDeletion(t *testing.T) {
	e := newEnv(t)
	var gone harness.Tally
	o := e.operator().widgets(settle.Controller[*Widget]{Gone: func(_ context.Context, key settle.Key) error { gone.Add(key.Name); return nil }}).start()
	w := e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	o.rerun("w")
	o.Always(faults.Match{Resource: "widgets"}, faults.HoldEvents())
	e.OK(e.User.Delete(e.Context(), w))

	// A write of unknown outcome makes the next read ask the server.
	o.Always(faults.Match{Verb: "patch", Resource: "widgets"}, faults.Fail(http.StatusGatewayTimeout))
	harness.Fails(t, o.Client().Patch(e.Context(), w, types.MergePatchType, []byte("{}")))
	e.OK(o.Wake("widget", e.Key("w")))
	e.Eventually(func() error { return harness.Equal("calls of Gone", gone.Of("w"), 1) })
}

func TestOrphanedChildElsewhereOutlastsASlowFinalize(t *testing.T) {
	e := newBareEnv(t) // where the test is the garbage collector
	e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			return p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.NS}})
		},
		Finalize: func(_ context.Context, _ *settle.Pass, w *Widget) error {
			if len(w.Finalizers) > 1 {
				return settle.Blocked("Slow", "waiting for the collector")
			}
			return nil
		},
	}).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	e.OK(e.User.Delete(e.Context(), w, settle.Propagation(metav1.DeletePropagationOrphan)))
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Slow")
	e.Patch(w, fmt.Sprintf(`{"metadata":{"finalizers":[%q]}}`, w.Finalizers[0]))
	harness.AwaitGone[*Widget](e, e.Key("w"))

	orphan, err := settle.Get[*rbacv1.ClusterRole](e.Context(), e.User, settle.Key{Name: e.NS})
	e.OK(err)
	e.OK(harness.Equal("labels", len(orphan.Labels), 0))
}
