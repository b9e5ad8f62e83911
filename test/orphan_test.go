package test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// These tests race the real garbage collector, which removes the orphan finalizer at once.

const ourFinalizer = "operator.settle-k8s.github.io/widget"

// outOfReach returns a controller, its option, and its children, which no owner reference can reach.
// It ensures them while the widget's size is zero.
func outOfReach(e *env) (settle.Controller[*Widget], func(*settle.Options), []settle.Object) {
	away := e.NewNamespace()
	children := []settle.Object{specimen(e, aConfigMap, placedIn(away)), specimen(e, aClusterRole)}
	return settle.Controller[*Widget]{Owns: children, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) (err error) {
		if w.Spec.Size == 0 {
			err = ensureEach(ctx, p, children...)
		}
		return errors.Join(err, p.Prune(ctx))
	}}, alsoCaching(away), children
}

func TestManyOwnersOrphanedAtOnceKeepTheirChildren(t *testing.T) {
	const owners = 30
	e := newEnv(t)
	away := e.NewNamespace()
	controller := ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: away, Name: w.Name, Labels: map[string]string{"app": "a"}}})
	})
	controller.Finalize = func(context.Context, *settle.Pass, *Widget) error {
		time.Sleep(500 * time.Millisecond)
		return nil
	}
	e.operator(alsoCaching(away)).widgets(controller).start()
	var widgets []*Widget
	for i := range owners {
		widgets = append(widgets, e.widget(fmt.Sprint("w", i), WidgetSpec{}))
	}
	for _, w := range widgets {
		e.awaitReady(w.Name)
	}
	for _, w := range widgets {
		e.OK(e.User.Delete(e.Context(), w, settle.Propagation(metav1.DeletePropagationOrphan)))
	}
	e.Eventually(func() error { return listed[*Widget](e, e.User, "", settle.InNamespace(e.NS)) })
	left, err := settle.List[*corev1.ConfigMap](e.Context(), e.User, settle.InNamespace(away), matching("app", "a"))
	e.OK(errors.Join(err, harness.Equal("children left", len(left), owners)))
}

func TestOwnerOrphanedDuringASlowPassKeepsItsChildren(t *testing.T) {
	e := newEnv(t)
	controller, caching, children := outOfReach(e)
	entered, proceed := make(chan struct{}), make(chan struct{})
	enter, reconcile := sync.OnceFunc(func() { close(entered) }), controller.Reconcile
	controller.Reconcile = func(ctx context.Context, p *settle.Pass, w *Widget) error {
		if w.Spec.Mode == "slow" {
			enter()
			select {
			case <-proceed:
			case <-ctx.Done():
			}
		}
		return reconcile(ctx, p, w)
	}
	o := settled(e, controller, caching)
	originals := currentOfEach(e, children...)
	edit(e, specimen(e, aWidget), `{spec: {mode: slow}}`)
	harness.Receive(e, entered)

	deleteOwner(e, metav1.DeletePropagationOrphan)
	awaitFinalizers(e, "w", ourFinalizer)
	harness.Sees(o, harness.Await[*Widget](e, e.Key("w"), nil))
	close(proceed)
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(survive(e, originals...))
}

func TestDeletionWhileTheOperatorIsDownKeepsItsPropagation(t *testing.T) {
	t.Parallel()
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationOrphan, metav1.DeletePropagationForeground, metav1.DeletePropagationBackground} {
		t.Run(string(policy), func(t *testing.T) {
			e := newEnv(t)
			controller, caching, children := outOfReach(e)
			e.OK(settled(e, controller, caching).Stop())
			originals := currentOfEach(e, children...)
			deleteOwner(e, policy)
			awaitFinalizers(e, "w", ourFinalizer)

			e.operator(caching).widgets(controller).start()
			harness.AwaitGone[*Widget](e, e.Key("w"))
			if policy == metav1.DeletePropagationOrphan {
				e.OK(survive(e, originals...))
			} else {
				awaitDeleted(e, originals...)
			}
			e.Eventually(func() error { return listed[*appsv1.ControllerRevision](e, e.User, "", settle.InNamespace(e.NS)) })
		})
	}
}

func TestOrphanGoesBackToASuccessorOnlyIfThatEnsuresIt(t *testing.T) {
	e := newEnv(t)
	controller, caching, children := outOfReach(e)
	near := specimen(e, aConfigMap)
	reconcile := controller.Reconcile
	controller.Reconcile = func(ctx context.Context, p *settle.Pass, w *Widget) (err error) {
		if w.Spec.Size == 0 {
			err = ensureEach(ctx, p, near)
		}
		return errors.Join(err, reconcile(ctx, p, w))
	}
	o := settled(e, controller, caching)
	originals := currentOfEach(e, append([]settle.Object{near}, children...)...)
	deleteOwner(e, metav1.DeletePropagationOrphan)
	harness.AwaitGone[*Widget](e, e.Key("w"))

	// A successor that does not want them neither prunes nor collects them.
	e.widget("w", WidgetSpec{Size: 1})
	staysQuiet(e, o)
	deleteOwner(e, metav1.DeletePropagationForeground)
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(survive(e, originals...))

	e.widget("w", WidgetSpec{})
	staysQuiet(e, o)
	e.OK(survive(e, originals...))
	deleteOwner(e, metav1.DeletePropagationBackground)
	awaitDeleted(e, originals...)
}
