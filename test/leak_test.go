package test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

func TestChildOfAnEarlierReleaseGoesWithItsOwner(t *testing.T) {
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
			awaitGone[*Widget](e, e.key("w"))
			awaitDeleted(e, originals...)
		})
	}
}

func TestChildOfAReleasedOwnerGoesWithIt(t *testing.T) {
	e := newEnv(t)
	controller, caching, children := outOfReach(e)
	var finalized tally
	controller.Finalize = countInto(&finalized)
	controller.Manages = func(_ context.Context, _ settle.Reader, w *Widget) (bool, error) { return w.Spec.Mode == "", nil }
	o := settled(e, controller, caching)
	originals := currentOfEach(e, children...)

	edit(e, specimen(e, aWidget), `{spec: {mode: theirs}}`)
	e.eventually(func() error { return equal("calls of Finalize", finalized.of("w"), 1) })
	e.ok(o.stop())
	e.ok(survive(e, originals...))

	e.operator(caching).widgets(controller).start()
	deleteOwner(e, metav1.DeletePropagationBackground)
	awaitGone[*Widget](e, e.key("w"))
	awaitDeleted(e, originals...)
	// By now, what Finalize would clean up may be the new controller's.
	e.ok(equal("calls of Finalize", finalized.of("w"), 1))
}
