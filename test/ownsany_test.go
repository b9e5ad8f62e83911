package test

import (
	"context"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// ownsAny returns a controller that declares no kind, its option, and its children: near, far and at
// cluster scope. It ensures them while the widget's size is zero.
func ownsAny(e *env) (settle.Controller[*Widget], func(*settle.Options), []settle.Object) {
	away := e.NewNamespace()
	children := []settle.Object{specimen(e, aConfigMap), untyped(e, aService), specimen(e, aSecret, placedIn(away)), untyped(e, aClusterRole)}
	return settle.Controller[*Widget]{OwnsAny: true, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) (err error) {
		if w.Spec.Size == 0 {
			err = ensureEach(ctx, p, children...)
		}
		return errors.Join(err, p.Prune(ctx))
	}}, alsoCaching(away), children
}

func TestUndeclaredKindIsWatchedFromItsFirstEnsure(t *testing.T) {
	e := newEnv(t)
	controller, caching, children := ownsAny(e)
	o := settled(e, controller, caching)
	for _, process := range []string{"first", "second"} {
		if process == "second" {
			o = restarted(e, o, controller, caching)
			e.OK(harness.Equal("writes after a restart", len(o.Writes()), 0))
		}
		edit(e, children[0], `{data: {value: drifted}}`)
		e.Eventually(func() error { return holds(e, children[0], "{.data.value}", "ours") })
		for _, original := range currentOfEach(e, children...) {
			e.Delete(afresh(original))
			awaitSuccessor(e, original)
		}
		staysQuiet(e, o)
	}
}

func TestUndeclaredKindIsRememberedAcrossARestart(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*env){
		"it is pruned":    func(e *env) { resize(e, 1) },
		"it is collected": func(e *env) { deleteOwner(e, metav1.DeletePropagationBackground) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			controller, caching, children := ownsAny(e)
			e.OK(settled(e, controller, caching).Stop())
			originals := currentOfEach(e, children...)
			meanwhile(e)
			e.operator(caching).widgets(controller).start()
			awaitDeleted(e, originals...)
		})
		t.Run(name+" after a crash just as it was made", func(t *testing.T) {
			e := newEnv(t)
			controller, caching, children := ownsAny(e)
			o := e.operator(caching).widgets(controller)
			o.Once(faults.Match{Verb: faults.Write, Resource: "clusterroles"}, faults.After(func(faults.Request) { o.Sever() }))
			o.start()
			e.widget("w", WidgetSpec{})
			e.Eventually(func() error { return harness.Equal("crashed", o.Severed(), true) })
			_ = o.Stop()
			originals := currentOfEach(e, children...)
			meanwhile(e)
			e.operator(caching).widgets(controller).start()
			awaitDeleted(e, originals...)
		})
	}
}

func TestKindThatWasUninstalledDoesNotHoldItsOwner(t *testing.T) {
	e := newEnv(t)
	kind, crd := e.gadgets()
	e.OK(manifest.Apply(e.Context(), e.Config, crd))
	away := e.NewNamespace()
	child := e.unstructured(kind, "child")
	child.SetNamespace(away)
	controller := intending(nil, child)
	controller.Owns, controller.OwnsAny = nil, true
	e.OK(settled(e, controller, alsoCaching(away)).Stop())
	e.Delete(crd[0].DeepCopy())
	awaitDeleted(e, crd[0].Unstructured)

	resize(e, 1)
	e.operator(alsoCaching(away)).widgets(controller).start()
	e.awaitReady("w")
	deleteOwner(e, metav1.DeletePropagationBackground)
	harness.AwaitGone[*Widget](e, e.Key("w"))
}

// Users can edit an owner's inventory, so it says only where to look.
func TestCopiedInventoryDeletesNothingOfAnothers(t *testing.T) {
	e := newEnv(t)
	controller, caching, children := ownsAny(e)
	o := settled(e, controller, caching)
	originals := currentOfEach(e, children...)

	w := e.awaitReady("w")
	duplicate := &Widget{ObjectMeta: e.Meta("duplicate"), Spec: WidgetSpec{Size: 1}}
	duplicate.Annotations, duplicate.Finalizers = w.Annotations, w.Finalizers
	harness.Create(e, duplicate)
	e.awaitReady("duplicate")
	e.Delete(duplicate)
	harness.AwaitGone[*Widget](e, e.Key("duplicate"))
	staysQuiet(e, o)
	e.OK(survive(e, originals...))
}
