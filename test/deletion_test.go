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
)

func countInto(calls *tally) reconcileFunc {
	return func(_ context.Context, _ *settle.Pass, w *Widget) error { calls.add(w.Name); return nil }
}

func TestFinalizerComesFirstAndGoesLast(t *testing.T) {
	e := newEnv(t)
	var step atomic.Int32
	gone := make(chan settle.Key, 2)
	o := e.operator().widgets(settle.Controller[*Widget]{
		Finalizer: "example.com/mine",
		Reconcile: func(ctx context.Context, _ *settle.Pass, w *Widget) error {
			stored, err := settle.Get[*Widget](ctx, e.user, settle.KeyOf(w))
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
	e.ok(errors.Join(equal("refused", refused.Hits(), 2), e.user.Delete(e.ctx, w)))

	e.awaitCondition("w", "Ready", metav1.ConditionUnknown, "Error", "not yet")
	step.Store(1)
	e.awaitCondition("w", "Ready", metav1.ConditionFalse, "Finalizing")
	step.Store(2)
	awaitGone[*Widget](e, e.key("w"))
	e.ok(errors.Join(equal("gone", receive(e, gone), e.key("w")), equal("gone, retried", receive(e, gone), e.key("w"))))
}

func TestTwoControllersKeepEachOthersFinalizers(t *testing.T) {
	e := newEnv(t)
	var finalized tally
	var operators []*operator
	for _, name := range []string{"first", "second"} {
		o := e.operator()
		e.ok(settle.Register(o.Manager, settle.Controller[*Widget]{Name: name, Reconcile: countInto(&o.passes), Finalize: countInto(&finalized)}))
		operators = append(operators, o.start())
	}
	// race holds both writes until each is made, so that both start from one version.
	race := func(cause func()) {
		var blocks []*faults.Rule
		for _, o := range operators {
			blocks = append(blocks, o.Once(faults.Match{Verb: "patch"}, faults.Block()))
		}
		cause()
		receive(e, blocks[0].Hit())
		receive(e, blocks[1].Hit())
		blocks[0].Lift()
		blocks[1].Lift()
	}
	var w *Widget
	race(func() { w = e.widget("w", WidgetSpec{}) })
	await(e, e.key("w"), func(w *Widget) error {
		return equal("finalizers", fmt.Sprint(slices.Sorted(slices.Values(w.Finalizers))), "[operator.settle-k8s.github.io/first operator.settle-k8s.github.io/second]")
	})
	race(func() { e.ok(e.user.Delete(e.ctx, w)) })
	awaitGone[*Widget](e, e.key("w"))
	e.ok(equal("both finalized", finalized.of("w") >= 2, true))
}

func TestOwnersDeletionIsRespectedBeforeItsEventArrives(t *testing.T) {
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationOrphan, metav1.DeletePropagationForeground, metav1.DeletePropagationBackground} {
		t.Run(string(policy), func(t *testing.T) {
			e := newEnv(t)
			o := e.operator().widgets(ownsConfig(ensureConfig(settle.Adopt()))).start()
			w := e.widget("w", WidgetSpec{})
			e.awaitReady("w")
			o.rerun("w")
			o.Always(faults.Match{Resource: "widgets"}, faults.HoldEvents())
			o.ClearLog()
			passes := o.passes.of("w")

			e.ok(e.user.Delete(e.ctx, w, settle.Propagation(policy)))
			awaitGone[*Widget](e, e.key("w"))
			e.eventually(func() error { return equal("woken by its child", o.passes.of("w") > passes, true) })
			e.ok(errors.Join(o.stop(), equal("writes", fmt.Sprint(o.writes()), "[]")))
			if policy == metav1.DeletePropagationOrphan {
				e.ok(equal("owners of the orphan", len(await[*corev1.ConfigMap](e, e.key("w"), nil).OwnerReferences), 0))
			} else {
				e.ok(absent[*corev1.ConfigMap](e, e.user, e.key("w")))
			}
		})
	}
}

func TestNamespaceDeletedBeforeTheChildrenExist(t *testing.T) {
	e := newEnv(t)
	var finalized tally
	controller := ownsConfig(ensureConfig())
	controller.Finalize = countInto(&finalized)
	o := e.operator().widgets(controller)
	blocked := o.Always(faults.Match{Verb: "patch", Resource: "configmaps"}, faults.Block())
	o.start()
	e.widget("w", WidgetSpec{})
	receive(e, blocked.Hit())
	e.ok(e.user.Delete(e.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}))
	e.eventually(func() error {
		return says(fmt.Sprint(e.user.Create(e.ctx, &corev1.ConfigMap{ObjectMeta: e.meta("probe")}, settle.DryRun())), "being terminated")
	})
	blocked.Lift()

	awaitGone[*corev1.Namespace](e, settle.Key{Name: e.ns})
	e.ok(equal("finalized", finalized.of("w") > 0, true))
	e.ok(equal("at most one more attempt", len(o.Requests(faults.Match{Verb: "patch", Resource: "configmaps"})) <= 2, true))
}

func TestChildrenElsewhereAreRepairedAndGoWithTheirOwner(t *testing.T) {
	e := newEnv(t)
	other := e.namespace()
	roleKey, configKey := settle.Key{Name: e.ns}, settle.Key{Namespace: other, Name: "far"}
	e.operator(func(o *settle.Options) { o.Namespaces = append(o.Namespaces, other) }).widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}, &corev1.ConfigMap{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			return errors.Join(
				p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}),
				p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: other, Name: "far"}}),
				p.Prune(ctx),
			)
		},
	}).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	role, config := await[*rbacv1.ClusterRole](e, roleKey, nil), await[*corev1.ConfigMap](e, configKey, nil)
	e.ok(errors.Join(equal("owner references", len(role.OwnerReferences)+len(config.OwnerReferences), 0), equal("finalizers", len(w.Finalizers), 1)))

	copied := create(e, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: other, Name: "copy", Labels: config.Labels, Annotations: config.Annotations}})
	e.ok(errors.Join(e.user.Delete(e.ctx, role), e.user.Delete(e.ctx, config)))
	await[*rbacv1.ClusterRole](e, roleKey, nil)
	await[*corev1.ConfigMap](e, configKey, nil)
	e.ok(listed[*corev1.ConfigMap](e, e.user, "far", settle.InNamespace(other), settle.OwnedBy(w)))

	e.ok(e.user.Delete(e.ctx, w))
	awaitGone[*Widget](e, e.key("w"))
	e.ok(errors.Join(absent[*rbacv1.ClusterRole](e, e.user, roleKey), absent[*corev1.ConfigMap](e, e.user, configKey)))
	await[*corev1.ConfigMap](e, settle.KeyOf(copied), nil)
}

func TestRetainedChildOutlivesItsOwnerAndCanBeAdopted(t *testing.T) {
	e := newEnv(t)
	controller := ownsConfig(ensureConfig(settle.Retain(), settle.Adopt()))
	controller.Finalize = countInto(&tally{})
	e.operator().widgets(controller).start()
	w := e.widget("w", WidgetSpec{Mode: "first"})
	child := e.awaitData("w", "map[value:first]")
	e.ok(e.user.Delete(e.ctx, w, settle.Propagation(metav1.DeletePropagationForeground)))
	awaitGone[*Widget](e, e.key("w"))
	e.widget("w", WidgetSpec{Mode: "second"})
	e.ok(equal("UID", e.awaitData("w", "map[value:second]").UID, child.UID))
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
		e.eventually(func() error { return equal("called", o.passes.of(w.Name) > 0, true) })
		_ = o.stop()
		e.ok(equal("conditions saved", len(await[*Widget](e, settle.KeyOf(w), nil).Status.Conditions), 0))
	}
	e.ok(errors.Join(equal("outside resources", count(), 2), e.user.Delete(e.ctx, deleted)))

	e.operator().widgets(controller(func() {})).start()
	e.awaitReady("retried")
	awaitGone[*Widget](e, e.key("deleted"))
	e.ok(equal("outside resources", count(), 1))
}

func TestManagesClaimsAndReleases(t *testing.T) {
	e := newEnv(t)
	var finalized tally
	class := e.configMap("class", "theirs")
	o := e.operator().widgets(settle.Controller[*Widget]{
		Finalize: countInto(&finalized),
		Manages: func(ctx context.Context, r settle.Reader, _ *Widget) (bool, error) {
			class, err := settle.Get[*corev1.ConfigMap](ctx, r, e.key("class"))
			defer finalized.add("asked")
			return err == nil && class.Data["value"] == "ours", err
		},
	}).start()
	e.widget("w", WidgetSpec{})
	e.eventually(func() error { return equal("asked", finalized.of("asked") > 0, true) })
	e.ok(equal("writes to another's object", len(o.writes()), 0))

	e.patch(class, `{"data":{"value":"ours"}}`)
	e.ok(equal("finalizers", len(e.awaitReady("w").Finalizers), 1))
	o.ClearLog()
	e.patch(class, `{"data":{"value":"theirs"}}`)
	await(e, e.key("w"), func(w *Widget) error { return equal("finalizers", len(w.Finalizers), 0) })
	e.ok(errors.Join(equal("finalized", finalized.of("w"), 1), equal("writes", len(o.writes()), 1)))
}

func TestRetainRemovesAReferenceThatAnotherManagerWrote(t *testing.T) {
	e := newEnv(t)
	w := e.widget("w", WidgetSpec{})
	child := &corev1.ConfigMap{ObjectMeta: e.meta("w")}
	child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w, widgetKind())}
	create(e, child)
	o := e.operator().widgets(ownsConfig(ensureConfig(settle.Retain()))).start()
	e.awaitReady("w")
	e.ok(equal("references", len(await[*corev1.ConfigMap](e, e.key("w"), nil).OwnerReferences), 0))
	o.ClearLog()
	o.rerun("w")
	e.ok(equal("later writes", fmt.Sprint(o.writes()), "[]"))
}

func TestRetainedChildOfAVersionThatIsGoneCanBeAdopted(t *testing.T) {
	e := newEnv(t)
	child := &corev1.ConfigMap{ObjectMeta: e.meta("w")}
	former := owner.Owner{APIVersion: widgetKind().Group + "/v1alpha1", Kind: "Widget", Namespace: e.ns, Name: "w", UID: "former"}
	e.ok(former.Mark(schema.GroupKind{Kind: "ConfigMap"}, child, true))
	create(e, child)
	e.operator().widgets(ownsConfig(ensureConfig(settle.Retain(), settle.Adopt()))).start()
	e.widget("w", WidgetSpec{Mode: "adopted"})
	e.awaitData("w", "map[value:adopted]")
}

func TestOrphaningIsRetriedAfterTheCollectorHasFinished(t *testing.T) {
	e := newPrivateEnv(t) // where the test is the garbage collector
	o := e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			return p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.ns}})
		},
	}).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	failing := o.Always(faults.Match{Verb: "patch", Resource: "clusterroles"}, faults.Fail(500))
	e.ok(e.user.Delete(e.ctx, w, settle.Propagation(metav1.DeletePropagationOrphan)))
	receive(e, failing.Hit())
	e.patch(w, fmt.Sprintf(`{"metadata":{"finalizers":[%q]}}`, w.Finalizers[0]))
	e.eventually(func() error {
		cached, err := settle.Get[*Widget](e.ctx, o.Client(), e.key("w"))
		return errors.Join(err, equal("the collector has finished", err == nil && len(cached.Finalizers) == 1, true))
	})
	hits := failing.Hits()
	e.eventually(func() error { return equal("has tried since", failing.Hits() > hits+1, true) })
	failing.Lift()
	awaitGone[*Widget](e, e.key("w"))
	e.ok(second(settle.Get[*rbacv1.ClusterRole](e.ctx, e.user, settle.Key{Name: e.ns})))
}

func TestGoneIsCalledWhenThePassItselfFindsTheDeletion(t *testing.T) {
	e := newEnv(t)
	var gone tally
	o := e.operator().widgets(settle.Controller[*Widget]{Gone: func(_ context.Context, key settle.Key) error { gone.add(key.Name); return nil }}).start()
	w := e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	o.rerun("w")
	o.Always(faults.Match{Resource: "widgets"}, faults.HoldEvents())
	e.ok(e.user.Delete(e.ctx, w))

	// A write of unknown outcome makes the next read ask the server.
	o.Always(faults.Match{Verb: "patch", Resource: "widgets"}, faults.Fail(http.StatusGatewayTimeout))
	fails(t, o.Client().Patch(e.ctx, w, types.MergePatchType, []byte("{}")))
	e.ok(o.Wake("widget", e.key("w")))
	e.eventually(func() error { return equal("calls of Gone", gone.of("w"), 1) })
}

func TestOrphanedChildElsewhereOutlastsASlowFinalize(t *testing.T) {
	e := newPrivateEnv(t) // where the test is the garbage collector
	e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			return p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.ns}})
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
	e.ok(e.user.Delete(e.ctx, w, settle.Propagation(metav1.DeletePropagationOrphan)))
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Slow")
	e.patch(w, fmt.Sprintf(`{"metadata":{"finalizers":[%q]}}`, w.Finalizers[0]))
	awaitGone[*Widget](e, e.key("w"))

	orphan, err := settle.Get[*rbacv1.ClusterRole](e.ctx, e.user, settle.Key{Name: e.ns})
	e.ok(err)
	e.ok(equal("labels", len(orphan.Labels), 0))
}
