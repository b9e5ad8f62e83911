package test

import (
	"context"
	"errors"
	"flag"
	"io"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// bySelector has an operator see the namespaces that setSelected has chosen.
func bySelector(e *env) func(*settle.Options) {
	return func(o *settle.Options) {
		o.Namespaces, o.NamespaceSelector = nil, labels.SelectorFromSet(labels.Set{"for": e.NS})
	}
}

func setSelected(e *env, namespace string, selected bool) {
	e.Helper()
	value := map[bool]string{true: `"` + e.NS + `"`, false: "null"}[selected]
	e.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, `{"metadata":{"labels":{"for":`+value+`}}}`)
}

func TestNamespacesFollowTheSelector(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap)
	var listed, mourned atomic.Int64
	listed.Store(-1)
	controller := intending(nil, child)
	controller.Finalize = func(context.Context, *settle.Pass, *Widget) error { mourned.Add(1); return nil }
	controller.Gone = func(context.Context, settle.Key) error { mourned.Add(1); return nil }
	o := e.operator(bySelector(e)).widgets(controller)
	e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "count", Run: func(ctx context.Context, p *settle.Pass) error {
		widgets, err := settle.List[*Widget](ctx, p)
		if err == nil {
			listed.Store(int64(len(widgets)))
		}
		return err
	}}))
	e.widget("w", WidgetSpec{})
	awaitListed := func(want int64) {
		t.Helper()
		e.Eventually(func() error {
			return errors.Join(harness.Equal("listed", listed.Load(), want), o.Reports("settle_objects", float64(want), "widget"))
		})
		live, err := settle.List[*Widget](e.Context(), o.Client(), settle.Live())
		e.OK(errors.Join(err, harness.Equal("listed live", int64(len(live)), want)))
	}
	before, err := settle.List[*Widget](e.Context(), o.Client())
	e.OK(errors.Join(err, harness.Equal("listed before Run", len(before), 0)))
	o.start()
	awaitListed(0)

	setSelected(e, e.NS, true)
	e.awaitReady("w")
	awaitListed(1)
	original := current(e, child)

	setSelected(e, e.NS, false)
	awaitListed(0)
	_, err = settle.Get[*Widget](e.Context(), o.Client(), e.Key("w"))
	e.OK(errors.Join(harness.Says(err, "selector"), harness.Equal("NotFound", apierrors.IsNotFound(err), false)))
	e.OK(errors.Join(unchanged(e, original), harness.Equal("calls of Finalize and Gone", mourned.Load(), 0)))
	awaitFinalizers(e, "w", ourFinalizer)

	resize(e, 1)
	setSelected(e, e.NS, true)
	awaitDeleted(e, child)
	e.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.NS}})
	e.Eventually(func() error { return harness.Equal("Finalize and Gone were called", mourned.Load() >= 2, true) })
}

func TestNothingIsPrunedInANamespaceThatHasLeft(t *testing.T) {
	e := newEnv(t)
	away := e.NewNamespace()
	setSelected(e, e.NS, true)
	setSelected(e, away, true)
	far := specimen(e, aConfigMap, placedIn(away))
	settled(e, intending(nil, far), bySelector(e))
	original := current(e, far)

	setSelected(e, away, false)
	e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "OutsideCache", away)
	resize(e, 1)
	e.awaitReady("w")
	e.OK(unchanged(e, original))

	deleteOwner(e, metav1.DeletePropagationBackground)
	awaitDeleted(e, far)
}

func TestNamespaceSelectorWithoutTheRightToListNamespacesSaysSo(t *testing.T) {
	e := newEnv(t)
	o := e.operatorAs(e.allow("configmaps", "*"), bySelector(e)).start()
	_, err := settle.List[*corev1.ConfigMap](e.Context(), o.Client())
	harness.Fails(t, err, "namespaces is forbidden")
}

func TestNamespaceSelectorIsChecked(t *testing.T) {
	for args, want := range map[[2]string]string{
		{"--namespace-selector=a=b", "--namespaces=c"}: "leave one out",
		{"--namespace-selector=a in b", "--dry-run"}:   "namespace-selector",
	} {
		opts, flags := settle.Options{Name: "operator"}, flag.NewFlagSet("", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		opts.BindFlags(flags)
		err := flags.Parse(args[:])
		if err == nil {
			_, err = settle.NewManager(offline(), opts)
		}
		harness.Fails(t, err, want)
	}
}
