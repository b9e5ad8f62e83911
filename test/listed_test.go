package test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestEnsureDoesNotOverwriteWhatAListDidNotShow(t *testing.T) {
	t.Parallel()
	for name, count := range map[string]func(context.Context, *settle.Pass, *Widget) (int, error){
		"List by owner": func(ctx context.Context, p *settle.Pass, w *Widget) (int, error) {
			found, err := settle.List[*corev1.Secret](ctx, p, settle.OwnedBy(w))
			return len(found), err
		},
		"List of metadata by label": func(ctx context.Context, p *settle.Pass, _ *Widget) (int, error) {
			found, err := settle.List[*metav1.PartialObjectMetadata](ctx, p, settle.OfKind(corev1.SchemeGroupVersion.WithKind("Secret")), matching("app", "a"))
			return len(found), err
		},
		"All": func(ctx context.Context, p *settle.Pass, w *Widget) (n int, err error) {
			for _, err := range settle.All[*corev1.Secret](ctx, p, settle.InNamespace(w.Namespace)) {
				if n++; err != nil {
					return 0, err
				}
			}
			return n, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			w := e.widget("w", WidgetSpec{})
			child, first := specimen(e, aSecret, `{metadata: {labels: {app: a}}}`), specimen(e, aSecret, `{metadata: {labels: {app: a}}, stringData: {value: first}}`)
			first.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(w, widgetKind())})
			o := e.operator().widgets(settle.Controller[*Widget]{
				Owns: []settle.Object{child},
				Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
					if n, err := count(ctx, p, w); n > 0 || err != nil {
						return err
					}
					return ensureEach(ctx, p, child)
				},
			})
			write := o.Once(faults.Match{Verb: faults.Write, Resource: "secrets"}, faults.Block())
			o.start()
			harness.Receive(e, write.Hit())
			harness.Create(e, first) // as another process would
			write.Lift()

			e.awaitReady("w")
			e.OK(harness.Equal("password", string(harness.Await[*corev1.Secret](e, e.Key("child"), nil).Data["value"]), "first"))
		})
	}
}
