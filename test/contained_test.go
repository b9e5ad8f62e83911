package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestForbiddenNamespaceAffectsNoOther(t *testing.T) {
	e := newBareEnv(t)
	e.Grant("test.example.com", "widgets", "widgets/status")
	e.Grant("", "configmaps", "events")
	cfg, err := e.cluster.UserConfig(e.NS)
	e.OK(err)
	forbidden := e.NewNamespace()
	var finalized harness.Tally
	controller := ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		return errors.Join(ensureConfig()(ctx, p, w), p.Prune(ctx))
	})
	controller.Finalize = countInto(&finalized)
	o := e.operatorAs(cfg, func(o *settle.Options) { o.Namespaces, o.HealthAddress = []string{e.NS, forbidden}, "127.0.0.1:0" }).widgets(controller).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	e.Eventually(func() error { return answers("http://"+o.Address("probes")+"/readyz", nil, http.StatusOK) })

	rest, err := settle.List[*Widget](e.Context(), o.Client())
	harness.Fails(t, err, forbidden)
	e.OK(errors.Join(harness.Equal("the rest", names(rest), "w"), harness.Equal("is Forbidden", apierrors.IsForbidden(err), true)))
	e.Delete(w)
	harness.AwaitGone[*Widget](e, e.Key("w"))

	// A restored owner's first UID is checked against all objects of its kind.
	e.Delete(&corev1.ConfigMap{ObjectMeta: e.Meta("w")})
	restored := &Widget{ObjectMeta: e.Meta("w")}
	restored.Annotations, restored.Finalizers = w.Annotations, w.Finalizers
	harness.Create(e, restored)
	e.awaitReady("w")
}

func TestRestoreIsNoticedAfterTheServerHasOvertakenTheCache(t *testing.T) {
	e := newPrivateEnv(t)
	busy := e.configMap("busy", "")
	e.widget("w", WidgetSpec{Mode: "x"})
	snapshot, err := e.cluster.Snapshot(e.Context())
	e.OK(err)
	// It keeps no status, so only the child tells the two histories apart.
	o := e.operator()
	e.OK(settle.Register(o.Manager, settle.Controller[*Widget]{Name: "widget", Owns: []settle.Object{&corev1.ConfigMap{}}, Reconcile: ensureConfig()}))
	o.start()
	e.awaitData("w", "map[value:x]")

	away := o.Always(faults.Match{}, faults.Refuse())
	e.OK(e.cluster.Restore(e.Context(), snapshot))
	e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("w")))
	e.OK(second(settle.List[*Widget](e.Context(), e.User)))
	for i := range 100 {
		harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta(fmt.Sprint("write-", i))})
	}
	e.Patch(busy, `{"data":{"value":"later"}}`)
	away.Lift()
	e.awaitData("w", "map[value:x]")
}

func TestKindThatIsDefinedAnewHeals(t *testing.T) {
	e := newBareEnv(t)
	kind, _ := e.gadgets()
	o := e.operator(func(o *settle.Options) { o.Namespaces = nil })
	e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "reader", Run: func(ctx context.Context, p *settle.Pass) error {
		if g, err := settle.Get[*unstructured.Unstructured](ctx, p, e.Key("g"), settle.OfKind(kind)); err == nil {
			o.passes.Add("read " + string(g.GetUID()))
		}
		return nil
	}}))
	e.OK(settle.Register(o.Manager, settle.Controller[*metav1.PartialObjectMetadata]{
		Name: "gadget", Kind: kind,
		Reconcile: func(ctx context.Context, p *settle.Pass, g *metav1.PartialObjectMetadata) error {
			return p.Edit(ctx, g, func() error { g.Labels = map[string]string{"seen": "true"}; return nil })
		},
	}))
	o.start()
	comeBack := func() {}
	for _, as := range []struct{ scope, plural string }{{"Namespaced", "gadgets"}, {"Cluster", "gadgets"}, {"Namespaced", "gadgets"}, {"Namespaced", "gadgetry"}} {
		text := strings.NewReplacer("GROUP", kind.Group, "Namespaced", as.scope, "gadgets", as.plural).Replace(gadgetCRD)
		crd, err := manifest.Parse("gadgets.yaml", []byte(text))
		e.OK(err)
		e.OK(manifest.Apply(e.Context(), e.cluster.Config(), crd))
		g := e.unstructured(kind, "g")
		e.Eventually(func() error { return e.User.Create(e.Context(), g) })
		comeBack()
		harness.Await(e, e.Key("g"), func(g *unstructured.Unstructured) error { return harness.Equal("seen", g.GetLabels()["seen"], "true") }, settle.OfKind(kind))
		e.Eventually(func() error {
			return harness.Equal(fmt.Sprint("read as ", as), o.passes.Of("read "+string(g.GetUID())) > 0, true)
		})

		// The operator does not see the kind's absence.
		comeBack = o.Always(faults.Match{Group: kind.Group}, faults.Block()).Lift
		e.Delete(crd[0].Unstructured)
		e.Eventually(func() error {
			_, err := settle.Get[*unstructured.Unstructured](e.Context(), e.User, settle.KeyOf(crd[0].Unstructured), settle.OfKind(crd[0].GroupVersionKind()))
			return harness.Equal("the CRD has gone", apierrors.IsNotFound(err), true)
		})
	}
}

func TestStatusThatCannotBeSavedGetsAnEvent(t *testing.T) {
	e := newBareEnv(t)
	kind, crd := e.gadgets()
	e.OK(manifest.Apply(e.Context(), e.cluster.Config(), crd))
	o := e.operator().widgets(settle.Controller[*Widget]{})
	e.OK(settle.Register(o.Manager, settle.Controller[*unstructured.Unstructured]{
		Name: "gadget", Kind: kind,
		Reconcile: func(_ context.Context, _ *settle.Pass, g *unstructured.Unstructured) error {
			return unstructured.SetNestedField(g.Object, "up", "status", "phase")
		},
	}))
	o.Always(faults.Match{Subresource: "status"}, faults.Fail(http.StatusForbidden))
	o.start()
	harness.Create(e, e.unstructured(kind, "g"))
	e.widget("w", WidgetSpec{})
	e.OK(harness.Says(e.awaitEvent("w", corev1.EventTypeWarning, "StatusNotSaved").Message, "saving status"))
	e.Eventually(func() error {
		return harness.Says(harness.List[*corev1.Event](e), "Gadget has no status subresource; add the marker")
	})
}
