package settletest_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

// anyTB is a testing.TB that is not a *testing.T, as Ginkgo's is not.
type anyTB struct{ testing.TB }

func copier() settle.Controller[*App] {
	return settle.Controller[*App]{
		Name: "app", Owns: []settle.Object{&corev1.ConfigMap{}}, Finalizer: "example.com/app",
		Conditions: func(app *App) *[]metav1.Condition { return &app.Status.Conditions },
		Reconcile: func(ctx context.Context, p *settle.Pass, app *App) error {
			if _, err := settle.Get[*corev1.Secret](ctx, p, settle.KeyOf(app)); err != nil {
				return err
			}
			return errors.Join(copySettings(ctx, p, app), p.Prune(ctx))
		},
	}
}

func TestOnePass(t *testing.T) {
	app := &App{ObjectMeta: named("shop")}
	result := settletest.Pass(t, copier(), app, settletest.Given{Scheme: appScheme(), Objects: []settle.Object{secret("hunter2")}})
	if result.Err != nil || !meta.IsStatusConditionTrue(result.Object.Status.Conditions, "Ready") {
		t.Fatalf("got %v and %v, want Ready", result.Err, result.Object.Status.Conditions)
	}
	if want := []string{"patch configmaps default/shop", "patch apps/status default/shop"}; !slices.Equal(result.Writes, want) {
		t.Errorf("got the writes %q, want %q", result.Writes, want)
	}
	if cm, ok := result.Objects[0].(*corev1.ConfigMap); !ok || len(result.Objects) != 2 || !metav1.IsControlledBy(cm, result.Object) || app.UID != "" {
		t.Errorf("got %v, want the child and the Secret, and the argument left alone", result.Objects)
	}

	// A result can be given to the next pass, which finds the child its own.
	again := settletest.Pass(anyTB{t}, copier(), result.Object, settletest.Given{Scheme: appScheme(), Objects: result.Objects})
	if again.Err != nil || len(again.Objects) != 2 {
		t.Errorf("a second pass returned %v and left %v", again.Err, again.Objects)
	}
}

func TestAFailedPassIsNotRetriedAndOthersGetNone(t *testing.T) {
	c, calls := copier(), 0
	c.Finalize = func(context.Context, *settle.Pass, *App) error { return nil }
	c.Reconcile = func(_ context.Context, _ *settle.Pass, app *App) error {
		calls++
		return settle.Blocked("NoBucket", "%s is full", app.Status.Bucket)
	}
	app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: "elsewhere", Name: "shop"}}
	app.Status.Bucket = "photos"
	other := &App{ObjectMeta: metav1.ObjectMeta{Name: "other", Finalizers: []string{c.Finalizer}}}
	result := settletest.Pass(t, c, app, settletest.Given{Scheme: appScheme(), Manifests: appCRD, Objects: []settle.Object{other, &App{ObjectMeta: named("third")}}})
	if blocked := meta.FindStatusCondition(result.Object.Status.Conditions, "Blocked"); calls != 1 || settle.ReasonOf(result.Err) != "NoBucket" || blocked.Message != "photos is full" {
		t.Errorf("got %d calls, %v and %v", calls, result.Err, blocked)
	}
	if want := []string{"patch apps elsewhere/shop", "patch apps/status elsewhere/shop"}; !slices.Equal(result.Writes, want) {
		t.Errorf("got the writes %q, want %q", result.Writes, want)
	}

	result.Object.DeletionTimestamp = new(metav1.Now())
	if gone := settletest.Pass(t, c, result.Object, settletest.Given{Scheme: appScheme()}); gone.Err != nil || gone.Object != nil {
		t.Errorf("after Finalize, got %v and %v; want the object gone", gone.Err, gone.Object)
	}
}
