package test

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestPassThatFailsForWantOfSomethingPrunesNothing(t *testing.T) {
	t.Parallel()
	// Each step comes before the children, and fails while the ConfigMap "settings" is missing.
	get := func(translate func(error) error) reconcileFunc {
		return func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if _, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: w.Namespace, Name: "settings"}); err != nil {
				return translate(err)
			}
			return nil
		}
	}
	list := func(ifNone error) reconcileFunc {
		return func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			if found, err := settle.List[*corev1.ConfigMap](ctx, p, matching("role", "settings")); err != nil || len(found) > 0 {
				return err
			}
			return ifNone
		}
	}
	for name, c := range map[string]struct {
		step  reconcileFunc
		state string
	}{
		"a Get's NotFound":           {get(func(err error) error { return err }), "Blocked"},
		"Progressing after a Get":    {get(func(error) error { return settle.Progressing("Waiting", "no settings yet") }), "Progressing"},
		"Stalled after a Get":        {get(func(error) error { return settle.Stalled("NoSettings", "no settings") }), "Stalled"},
		"a plain error after a List": {list(errors.New("no settings")), "Degraded"},
		"Progressing after a List":   {list(settle.Progressing("Waiting", "no settings yet")), "Progressing"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			settings := specimen(e, aConfigMap, `{metadata: {name: settings, labels: {role: settings}}}`)
			children := []settle.Object{specimen(e, aClaim), specimen(e, aSecret)}
			storage := func(ctx context.Context, p *settle.Pass, w *Widget) error {
				if err := c.step(ctx, p, w); err != nil {
					return err
				}
				return ensureEach(ctx, p, children...)
			}
			harness.Create(e, afresh(settings))
			o := settled(e, settle.Controller[*Widget]{Owns: children, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
				return errors.Join(storage(ctx, p, w), p.Prune(ctx))
			}})
			originals := currentOfEach(e, children...)

			e.Delete(afresh(settings))
			awaitState(e, "w", c.state)
			o.rerun("w")
			e.OK(survive(e, originals...))
			harness.Create(e, afresh(settings))
			staysQuiet(e, o)
			e.OK(survive(e, originals...))
		})
	}
}

func TestPassThatToleratesAnAbsenceStillPrunes(t *testing.T) {
	e := newEnv(t)
	settings := e.configMap("settings", "")
	children := []settle.Object{specimen(e, aClaim), specimen(e, aSecret)}
	settled(e, settle.Controller[*Widget]{Owns: children, Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		_, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("settings"))
		switch {
		case apierrors.IsNotFound(err):
			err = nil
		case err == nil:
			err = ensureEach(ctx, p, children...)
		}
		return errors.Join(err, p.Prune(ctx))
	}})
	originals := currentOfEach(e, children...)
	e.Delete(settings)
	awaitDeleted(e, originals...)
	e.awaitReady("w")
}

func TestOptionalKindThatIsNotInstalledDoesNotStopPruning(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(context.Context, *settle.Pass, *unstructured.Unstructured) error{
		"Ensure": func(ctx context.Context, p *settle.Pass, u *unstructured.Unstructured) error {
			return p.Ensure(ctx, u.DeepCopy())
		},
		"Get": func(ctx context.Context, p *settle.Pass, u *unstructured.Unstructured) error {
			return second(settle.Get[*unstructured.Unstructured](ctx, p, settle.KeyOf(u), settle.OfKind(u.GroupVersionKind())))
		},
		"List": func(ctx context.Context, p *settle.Pass, u *unstructured.Unstructured) error {
			return second(settle.List[*unstructured.Unstructured](ctx, p, settle.OfKind(u.GroupVersionKind())))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child, monitor := specimen(e, aConfigMap), untyped(e, `{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor}`)
			rest := intending(nil, child)
			settled(e, settle.Controller[*Widget]{
				Owns: []settle.Object{child, monitor},
				Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
					if err := harness.Equal("reason", settle.ReasonOf(use(ctx, p, monitor)), "KindNotInstalled"); err != nil {
						return err
					}
					return rest.Reconcile(ctx, p, w)
				},
			})
			original := current(e, child)
			resize(e, 1)
			awaitDeleted(e, original)
			e.awaitReady("w")
		})
	}
}

// The operator may not keep ControllerRevisions either, as under the RBAC rules of the first release.
func TestOwnedKindThatIsNotGrantedAndNeverUsedHoldsNothingUp(t *testing.T) {
	t.Parallel()
	start := func(e *env, c settle.Controller[*Widget], ungranted settle.Object) {
		e.Grant("test.example.com", "widgets", "widgets/status")
		e.Grant("", "configmaps")
		cfg, err := e.cluster.UserConfig(e.NS)
		e.OK(err)
		c.Owns = append(c.Owns, ungranted)
		e.operatorAs(cfg).widgets(c).start()
		e.widget("w", WidgetSpec{})
		e.awaitReady("w")
	}
	for name, ungranted := range map[string]settle.Object{"Secret": &corev1.Secret{}, "ClusterRole": &rbacv1.ClusterRole{}} {
		t.Run(name+", pruning", func(t *testing.T) {
			e := newEnv(t)
			child := specimen(e, aConfigMap)
			start(e, intending(nil, child), ungranted)
			original := current(e, child)
			resize(e, 1)
			awaitDeleted(e, original)
			e.awaitReady("w")
		})
		t.Run(name+", deleting the owner", func(t *testing.T) {
			e := newEnv(t)
			controller := ownsConfig(ensureConfig())
			controller.Finalize = nothing[*Widget]
			start(e, controller, ungranted)
			deleteOwner(e, metav1.DeletePropagationBackground)
			harness.AwaitGone[*Widget](e, e.Key("w"))
		})
	}
}
