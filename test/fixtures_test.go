package test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func (e *env) widget(name string, spec WidgetSpec) *Widget {
	e.Helper()
	return harness.Create(e, &Widget{ObjectMeta: e.Meta(name), Spec: spec})
}

func (e *env) configMap(name, value string) *corev1.ConfigMap {
	e.Helper()
	return harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta(name), Data: map[string]string{"value": value}})
}

func (e *env) pod(name string) *corev1.Pod {
	e.Helper()
	return harness.Create(e, &corev1.Pod{ObjectMeta: e.Meta(name), Spec: podSpec()})
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}}
}

// awaitCondition waits until the widget has the condition, for its current generation.
func (e *env) awaitCondition(name, conditionType string, status metav1.ConditionStatus, reason string, phrases ...string) *Widget {
	e.Helper()
	return harness.Await(e, e.Key(name), func(w *Widget) error {
		c := meta.FindStatusCondition(w.Status.Conditions, conditionType)
		if c == nil || c.Status != status || c.Reason != reason || c.ObservedGeneration != w.Generation {
			return fmt.Errorf("want %s=%s (%s) at generation %d, got %+v", conditionType, status, reason, w.Generation, w.Status.Conditions)
		}
		return harness.Says(c.Message, phrases...)
	})
}

func (e *env) awaitReady(name string) *Widget {
	e.Helper()
	return e.awaitCondition(name, "Ready", metav1.ConditionTrue, "Reconciled")
}

// awaitEvent waits for an Event about a widget. Its child, of the same name, may have some too.
func (e *env) awaitEvent(name, eventType, reason string) (found *corev1.Event) {
	e.Helper()
	e.Eventually(func() error {
		for event, err := range settle.All[*corev1.Event](e.Context(), e.User, settle.InNamespace(e.NS)) {
			if err == nil && event.InvolvedObject.Kind == "Widget" && event.InvolvedObject.Name == name && event.Type == eventType && event.Reason == reason {
				found = event
				return nil
			}
		}
		return fmt.Errorf("%s has no %s Event with reason %s", name, eventType, reason)
	})
	return found
}

// An operator is a manager under test, with a count of its passes over Widgets.
type operator struct {
	*harness.Operator
	env    *env
	passes harness.Tally
}

func (e *env) operator(changes ...func(*settle.Options)) *operator {
	e.Helper()
	return e.operatorAs(e.cluster.Config(), changes...)
}

func (e *env) operatorAs(cfg *rest.Config, changes ...func(*settle.Options)) *operator {
	e.Helper()
	return &operator{Operator: e.NewOperator(settle.NewManager, cfg, changes...), env: e}
}

// widgets registers a controller, by default named "widget", and counts its passes by object name.
func (o *operator) widgets(c settle.Controller[*Widget]) *operator {
	o.env.Helper()
	if c.Name == "" {
		c.Name = "widget"
	}
	c.Conditions = widgetConditions
	reconcile := c.Reconcile
	c.Reconcile = func(ctx context.Context, p *settle.Pass, w *Widget) error {
		defer o.passes.Add(w.Name)
		if reconcile == nil {
			return nil
		}
		return reconcile(ctx, p, w)
	}
	o.env.OK(settle.Register(o.Manager, c))
	return o
}

// start returns once the manager runs. Many of these tests break it on purpose,
// so an error from Run counts only where a test asks Stop for it.
func (o *operator) start() *operator {
	o.env.Helper()
	o.Start()
	o.env.Cleanup(func() { _ = o.Stop() })
	return o
}

// rerun wakes a widget, and waits for a pass that began after that.
func (o *operator) rerun(name string) {
	o.env.Helper()
	for range 2 { // the second pass shows that the first has saved its status
		before := o.passes.Of(name)
		o.env.OK(o.Wake("widget", o.env.Key(name)))
		o.env.Eventually(func() error { return harness.Equal("has run again", o.passes.Of(name) > before, true) })
	}
}

// barrier returns once a controller with one worker has dealt with every change to widgets so far.
func (o *operator) barrier() {
	o.env.Helper()
	w := harness.Create(o.env, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: o.env.NS, GenerateName: "barrier-"}, Spec: WidgetSpec{Mode: "barrier"}})
	o.env.Eventually(func() error { return harness.Equal("the barrier has run", o.passes.Of(w.Name) > 0, true) })
}
