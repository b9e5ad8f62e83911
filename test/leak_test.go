package test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestChildOfAnEarlierReleaseGoesWithItsOwner(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ dropsKind, dropsNamespace bool }{
		"its kind has left Owns":            {dropsKind: true},
		"its namespace is no longer cached": {dropsNamespace: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			controller, caching, children := outOfReach(e)
			o := settled(e, controller, caching)
			originals := currentOfEach(e, children...)

			controller.Reconcile = nothing[*Widget]
			if c.dropsKind {
				controller.Owns = []settle.Object{&corev1.ConfigMap{}}
			}
			if c.dropsNamespace {
				caching = func(*settle.Options) {}
			}
			restarted(e, o, controller, caching)
			deleteOwner(e, metav1.DeletePropagationBackground)
			harness.AwaitGone[*Widget](e, e.Key("w"))
			awaitDeleted(e, originals...)
		})
	}
}

func TestChildOfAReleasedOwnerGoesWithIt(t *testing.T) {
	e := newEnv(t)
	controller, caching, children := outOfReach(e)
	var finalized harness.Tally
	controller.Finalize = countInto(&finalized)
	controller.Manages = func(_ context.Context, _ settle.Reader, w *Widget) (bool, error) { return w.Spec.Mode == "", nil }
	o := settled(e, controller, caching)
	originals := currentOfEach(e, children...)

	edit(e, specimen(e, aWidget), `{spec: {mode: theirs}}`)
	e.Eventually(func() error { return harness.Equal("calls of Finalize", finalized.Of("w"), 1) })
	e.OK(o.Stop())
	e.OK(survive(e, originals...))

	e.operator(caching).widgets(controller).start()
	deleteOwner(e, metav1.DeletePropagationBackground)
	harness.AwaitGone[*Widget](e, e.Key("w"))
	awaitDeleted(e, originals...)
	// By now, what Finalize would clean up may be the new controller's.
	e.OK(harness.Equal("calls of Finalize", finalized.Of("w"), 1))
}
