package settle_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/faults"
)

func TestChildThatDriftsOutOfTheSelectorIsRepaired(t *testing.T) {
	e := newEnv(t)
	mine := labels.Set{"mine": "yes"}
	e.operator(func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}, Labels: mine.AsSelector()}}
	}).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name, Labels: mine}}, settle.Adopt())
	})).start()
	child := e.configMap("w", "adopted from outside the selector")
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")

	e.patch(child, `{"metadata":{"labels":null}}`)
	repaired := await(e, e.key("w"), func(c *corev1.ConfigMap) error { return equal("label", c.Labels["mine"], "yes") })
	e.ok(equal("UID", repaired.UID, child.UID))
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

func TestClusterScopedChildGetsNoNamespacedOwner(t *testing.T) {
	e := newEnv(t)
	e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}
			if err := p.Own(role); err != nil {
				return err
			}
			return p.Create(ctx, role)
		},
	}).start()
	e.widget("w", WidgetSpec{})
	e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "Error", "use Ensure")
	e.ok(absent[*rbacv1.ClusterRole](e, e.user, settle.Key{Name: e.ns}))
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

func TestReviewsAreCreatedWithoutAName(t *testing.T) {
	e := newEnv(t)
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"}
	e.ok(equal("allowed", create(e, review).Status.Allowed, true))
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
	e.ok(equal("passes", o.passes.of("w"), 1))
}

func TestKeysThatNoObjectCouldHaveAreNotRetried(t *testing.T) {
	e := newEnv(t)
	var runs tally
	o := e.operator().widgets(settle.Controller[*Widget]{Workers: 1})
	e.ok(settle.Register(o.Manager, settle.Controller[*corev1.Namespace]{
		Name:      "namespace",
		Reconcile: func(_ context.Context, _ *settle.Pass, ns *corev1.Namespace) error { runs.add(ns.Name); return nil },
	}))
	o.start()
	e.eventually(func() error { return equal("passes", runs.of(e.ns), 1) })
	e.ok(o.Wake("namespace", e.key(e.ns))) // a cluster-scoped kind ignores the namespace
	e.eventually(func() error { return equal("passes", runs.of(e.ns), 2) })

	for _, key := range []settle.Key{{}, {Name: "no-namespace"}, {Namespace: "not-cached", Name: "w"}} {
		e.ok(o.Wake("widget", key))
	}
	o.barrier()
	e.ok(says(o.log.String(), "no-namespace", "not-cached"))
	e.ok(equal("failed passes", strings.Count(o.log.String(), "state=Degraded"), 0))
}

func TestRedactionCannotMakeAMessageTooLong(t *testing.T) {
	e := newEnv(t)
	create(e, &corev1.Secret{ObjectMeta: e.meta("s"), StringData: map[string]string{"value": "qzqx"}})
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: "Mine", Status: metav1.ConditionTrue, Reason: "Set", Message: strings.Repeat("qzqx ", 8000)})
		return second(settle.Get[*corev1.Secret](ctx, p, e.key("s")))
	}}).start()
	e.widget("w", WidgetSpec{})
	mine := meta.FindStatusCondition(e.awaitReady("w").Status.Conditions, "Mine")
	e.ok(errors.Join(says(mine.Message, "[redacted]"), equal("shows the value", strings.Contains(mine.Message, "qz"), false)))
}

func TestWritesToAbsentObjectsCostLaterReadsNothing(t *testing.T) {
	e := newEnv(t)
	o := e.operator().start()
	e.ok(listed[*Widget](e, o.Client(), ""))
	fails(t, o.Client().Delete(e.ctx, &Widget{ObjectMeta: e.meta("absent")}), "not found")
	o.ClearLog()
	e.ok(listed[*Widget](e, o.Client(), ""))
	e.ok(equal("requests", len(o.Requests(faults.Match{Resource: "widgets", Name: "absent"})), 0))
}
