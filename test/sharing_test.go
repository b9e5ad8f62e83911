package test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestControllerThatLeavesASharedChildTakesOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	// Each keeps a password of its own until the widget's size reaches its limit.
	keeping := func(key string, limit int) settle.Controller[*Widget] {
		return settle.Controller[*Widget]{Name: key, Owns: []settle.Object{&corev1.Secret{}}, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if w.Spec.Size < limit {
				if err := ensurePassword(ctx, p, w, key); err != nil {
					return err
				}
			}
			return p.Prune(ctx)
		}}
	}
	for name, twoPrograms := range map[string]bool{"in one program": false, "in two programs": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			o := e.operator().widgets(keeping("widget", 1))
			other := o
			if twoPrograms {
				other = e.operator(asProgram("other"))
			}
			e.OK(settle.Register(other.Manager, keeping("second", 2)))
			if o.start(); twoPrograms {
				other.start()
			}
			e.widget("w", WidgetSpec{})
			secret := harness.Await(e, e.Key("child"), func(s *corev1.Secret) error { return harness.Equal("keys", len(s.Data), 2) })
			original := current(e, specimen(e, aSecret))

			resize(e, 1)
			e.awaitReady("w")
			left := harness.Await(e, e.Key("child"), func(s *corev1.Secret) error { return harness.Equal("keys", len(s.Data), 1) })
			e.OK(errors.Join(survive(e, original), harness.Equal("the other's password", string(left.Data["second"]), string(secret.Data["second"]))))
			e.OK(holds(e, original, "{.metadata.ownerReferences[*].name}", "w"))

			resize(e, 2)
			awaitDeleted(e, original)
		})
	}
}

// The other owner may depend on any of its fields, so it stays whole.
func TestChildThatSomebodyElseOwnsTooIsLeftToThem(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap)
	o := settled(e, intending(nil, child))
	keeper := e.configMap("keeper", "")
	e.OK(e.User.Apply(e.Context(), untyped(e, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, data: {theirs: kept},
		metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: keeper, uid: %q}]}}`, keeper.UID))))
	catchUp(e, o, child)
	original := current(e, child)

	resize(e, 1)
	staysQuiet(e, o)
	e.OK(errors.Join(survive(e, original), holds(e, child, "{.data} {.metadata.ownerReferences[*].name}", `{"theirs":"kept","value":"ours"} keeper`)))
}

func TestControllerCollectsOnlyItsOwnChildren(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ program, controller string }{
		"beside another controller":              {"operator", "second"},
		"beside its namesake in another program": {"other", "widget"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			away := e.NewNamespace()
			ours, theirs := specimen(e, aSecret, placedIn(away)), specimen(e, aSecret, placedIn(away), called("theirs"))
			var mayFinish atomic.Bool
			controller := intending(nil, ours)
			controller.Finalize = func(ctx context.Context, p *settle.Pass, _ *Widget) error {
				if !mayFinish.Load() {
					return settle.Progressing("Draining", "not yet")
				}
				return second(settle.Get[*corev1.Secret](ctx, p, settle.KeyOf(ours)))
			}
			o := settled(e, controller, alsoCaching(away))
			other, neighbor := e.operator(alsoCaching(away), asProgram(c.program)), intending(nil, theirs)
			neighbor.Name = c.controller
			e.OK(settle.Register(other.Manager, neighbor))
			other.start()
			harness.Await[*corev1.Secret](e, settle.KeyOf(theirs), nil)
			original := current(e, ours)

			deleteOwner(e, metav1.DeletePropagationBackground)
			awaitFinalizers(e, "w", "operator.settle-k8s.github.io/widget")
			awaitDeleted(e, theirs)
			e.OK(survive(e, original))
			mayFinish.Store(true)
			e.OK(o.Wake("widget", e.Key("w")))
			awaitDeleted(e, specimen(e, aWidget), ours)
		})
	}
}

func TestTakeoverFromAFormerManagerHappensOnce(t *testing.T) {
	t.Parallel()
	for name, inherited := range map[string]bool{"a child that was taken over": true, "a child that it made itself": false} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			namesake := e.operator(asProgram("manager")).Client()
			child := specimen(e, aConfigMap)
			if inherited {
				e.OK(namesake.Create(e.Context(), specimen(e, aConfigMap, `{data: {legacy: x}}`)))
			}
			controller := intending(ensureOptions{settle.Adopt()}, child, specimen(e, aConfigMap, `{data: {value: new}}`))
			controller.FormerFieldManagers = []string{"manager"}
			o := settled(e, controller)
			e.OK(holds(e, child, "{.data}", `{"value":"ours"}`))

			theirs := afresh(child)
			e.OK(namesake.Patch(e.Context(), theirs, types.MergePatchType, asJSON(e, `{metadata: {finalizers: [example.com/hold]}, data: {theirs: kept}}`)))
			catchUp(e, o, child)
			e.OK(holds(e, child, "{.metadata.finalizers} {.data}", `["example.com/hold"] {"theirs":"kept","value":"ours"}`))

			o = restarted(e, o, controller)
			resize(e, 1)
			staysQuiet(e, o)
			e.OK(holds(e, child, "{.metadata.finalizers} {.data}", `["example.com/hold"] {"theirs":"kept","value":"new"}`))
		})
	}
}
