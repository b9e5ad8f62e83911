package test

import (
	"context"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// readsVersion starts a task that gets the metadata of "x", and returns a wait for it to have read obj's version.
func (o *operator) readsVersion(kind schema.GroupVersionKind, alsoWhole bool) (await func(obj settle.Object)) {
	var version atomic.Value
	o.task(func(ctx context.Context, p *settle.Pass) error {
		x, err := settle.Get[*metav1.PartialObjectMetadata](ctx, p, o.env.Key("x"), settle.OfKind(kind))
		if err == nil && alsoWhole {
			err = second(settle.Get[*unstructured.Unstructured](ctx, p, o.env.Key("x"), settle.OfKind(kind)))
		}
		if err == nil {
			version.Store(x.ResourceVersion)
		}
		return err
	}).start()
	return func(obj settle.Object) {
		o.env.Helper()
		o.env.Eventually(func() error { return harness.Equal[any]("the version read", version.Load(), obj.GetResourceVersion()) })
	}
}

func TestReaderOfMetadataIsWokenByAllButStatus(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		object       func(*env) settle.Object
		bodies       settle.Bodies
		status, edit string
	}{
		"Pod":              {func(e *env) settle.Object { return e.pod("x") }, "", `{"message":"m"}`, `{"spec":{"activeDeadlineSeconds":1000}}`},
		"Widget":           {func(e *env) settle.Object { return e.widget("x", WidgetSpec{}) }, "", `{"note":"n"}`, `{"spec":{"size":2}}`},
		"Widget on demand": {func(e *env) settle.Object { return e.widget("x", WidgetSpec{}) }, settle.BodiesOnDemand, `{"note":"n"}`, `{"spec":{"size":2}}`},
		"Service, which has no generation": {func(e *env) settle.Object {
			return harness.Create(e, &corev1.Service{ObjectMeta: e.Meta("x"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}}})
		}, "", `{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}`, `{"spec":{"publishNotReadyAddresses":true}}`},
		"ConfigMap": {func(e *env) settle.Object { return e.configMap("x", "1") }, "", "", `{"data":{"value":"2"}}`},
		"Secret": {func(e *env) settle.Object {
			return harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("x"), StringData: map[string]string{"value": "1"}})
		}, "", "", `{"stringData":{"value":"2"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			obj := c.object(e)
			kind := obj.GetObjectKind().GroupVersionKind()
			caching := func(o *settle.Options) { o.Kinds = []settle.KindOptions{{Kind: obj, Bodies: c.bodies}} }
			o := e.operator(caching)
			awaitMetadata, awaitWhole := o.readsVersion(kind, false), e.operator(caching).readsVersion(kind, true)
			awaitMetadata(obj)
			awaitWhole(obj)
			if c.status != "" {
				e.Patch(obj, `{"status":`+c.status+`}`, settle.Subresource(obj, "status"))
				awaitWhole(obj)
			}
			e.Patch(obj, c.edit)
			awaitMetadata(obj)
			e.OK(harness.Equal("passes", o.passes.Of("task"), 2))
		})
	}
}

func TestUnstructuredReadShowsTheFieldsOfANewerServer(t *testing.T) {
	e := newBareEnv(t)
	kind := settle.OfKind(e.newerService().GroupVersionKind())
	c := e.operator(withOldServices()).start().Client()
	for _, opts := range [][]settle.ReadOption{{kind}, {kind, settle.Live()}} {
		got, err := settle.Get[*unstructured.Unstructured](e.Context(), c, e.Key("s"), opts...)
		e.OK(err)
		listed, err := settle.List[*unstructured.Unstructured](e.Context(), c, opts...)
		e.OK(err)
		e.OK(harness.Says(got.Object, "PreferClose", "h2c"))
		e.OK(harness.Says(listed[0].Object, "PreferClose", "h2c"))
	}
}
