package test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// offline returns a config for a server of the test's own that has stopped.
func offline() *rest.Config {
	server := httptest.NewServer(nil)
	server.Close()
	return &rest.Config{Host: server.URL}
}

func nothing[T settle.Object](context.Context, *settle.Pass, T) error { return nil }

func second[V any](_ V, err error) error { return err }

func TestMisuseNamesTheFix(t *testing.T) {
	ctx, cfg, key := t.Context(), offline(), settle.Key{Namespace: "a", Name: "b"}
	m, err := settle.NewManager(cfg, settle.Options{Name: "operator", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	type pods = settle.Controller[*corev1.Pod]
	reconcile, c := nothing[*corev1.Pod], m.Client()
	if err := settle.Register(m, pods{Name: "taken", Reconcile: reconcile}); err != nil {
		t.Fatal(err)
	}
	for _, misuse := range []struct {
		err error
		fix string
	}{
		{second(settle.NewManager(nil, settle.Options{Name: "a"})), "is nil"},
		{second(settle.NewManager(cfg, settle.Options{})), "Options.Name"},
		{second(settle.NewManager(cfg, settle.Options{Name: "a", Namespaces: []string{"A,B"}})), "cannot be a namespace"},
		{second(settle.NewManager(cfg, settle.Options{Name: "a", Kinds: []settle.KindOptions{{}}})), "Options.Kinds[0]"},
		{settle.Register(m, pods{Name: "taken", Reconcile: reconcile}), "another Name"},
		{settle.Register(m, pods{Name: "a"}), "no Reconcile"},
		{settle.Register(m, pods{Name: "Not Valid", Reconcile: reconcile}), "lower-case"},
		{settle.Register(m, pods{Name: "a", Reconcile: reconcile, Finalizer: "a b"}), "example.com/cleanup"},
		{settle.Register(m, pods{Name: "a", Reconcile: reconcile, Owns: []settle.Object{&Widget{}}}), "AddToScheme"},
		{settle.Register(m, pods{Name: "a", Reconcile: reconcile, Kind: widgetKind()}), "remove it"},
		{settle.Register(m, pods{Name: "a", Reconcile: reconcile, Watches: []settle.Watcher{settle.Watch[*corev1.Node]{}}}), "no Map"},
		{settle.Register(m, pods{Name: "a", Reconcile: reconcile, Watches: []settle.Watcher{settle.Watch[*corev1.Secret]{}}}), "BodiesAlways"},
		{settle.Register(m, settle.Controller[*Widget]{Name: "a", Reconcile: nothing[*Widget]}), "AddToScheme"},
		{settle.Register(m, settle.Controller[*unstructured.Unstructured]{Name: "a", Reconcile: nothing[*unstructured.Unstructured]}), "Controller.Kind"},
		{settle.RegisterTask(m, settle.Task{Name: "a"}), "no Run"},
		{m.Wake("unknown", key), "registered with"},
		{second(settle.Get[settle.Object](ctx, c, key)), "not a pointer"},
		{second(settle.Get[*unstructured.Unstructured](ctx, c, key)), "settle.OfKind"},
		{second(settle.Get[*corev1.Pod](ctx, c, key, settle.InNamespace("a"))), "use List"},
		{second(settle.Get[*corev1.Pod](ctx, c, settle.Key{})), "no name"},
		{second(settle.List[*corev1.Pod](ctx, c, settle.ByIndex("node", "a"))), "RegisterIndex"},
		{second(settle.List[*corev1.Pod](ctx, c, settle.OwnedBy(&corev1.Pod{}))), "no UID"},
		{c.Create(ctx, (*corev1.Pod)(nil)), "is nil"},
		{c.Update(ctx, &corev1.Pod{}), "metadata.name"},
		{second(settle.Get[*corev1.Pod](ctx, nil, key)), "Manager.Client()"},
		{c.Update(ctx, &corev1.Pod{}, settle.Force()), "applies to Apply"},
		{m.Run(ctx), cfg.Host},
	} {
		harness.Fails(t, misuse.err, misuse.fix)
	}
}

func TestMisuseInAPassNamesTheFix(t *testing.T) {
	e := newEnv(t)
	live := e.configMap("live", "")
	errs := make(chan map[string]error, 1)
	e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		errs <- map[string]error{
			"add it to Controller.Owns": p.Ensure(ctx, &appsv1.Deployment{ObjectMeta: e.Meta("d")}),
			"build the child afresh":    p.Ensure(ctx, live),
			"metadata.name":             p.Ensure(ctx, &corev1.ConfigMap{}),
			"use Ensure":                p.Own(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "other"}}),
			"its kind is namespaced":    second(settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Name: "live"})),
		}
		return nil
	})).start()
	e.widget("w", WidgetSpec{})
	for fix, err := range harness.Receive(e, errs) {
		harness.Fails(t, err, fix)
	}
}
