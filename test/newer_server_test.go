package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// An oldService is the Service type of a client that is older than three of the server's fields.
type oldService struct{ corev1.Service }

func (s *oldService) DeepCopyObject() runtime.Object { return &oldService{*s.DeepCopy()} }

func (s *oldService) Unmarshal(data []byte) error { return s.forget(s.Service.Unmarshal(data)) }

func (s *oldService) UnmarshalJSON(data []byte) error {
	return s.forget(json.Unmarshal(data, &s.Service))
}

func (s *oldService) forget(err error) error {
	s.Spec.TrafficDistribution = nil
	for i := range s.Spec.Ports {
		s.Spec.Ports[i].AppProtocol = nil
	}
	for i := range s.Status.LoadBalancer.Ingress {
		s.Status.LoadBalancer.Ingress[i].IPMode = nil
	}
	return err
}

func withOldServices() func(*settle.Options) {
	return withType(corev1.SchemeGroupVersion.WithKind("Service"), &oldService{})
}

// newerService creates the Service "s", with the fields that an oldService lacks.
func (e *env) newerService() *corev1.Service {
	s := harness.Create(e, &corev1.Service{ObjectMeta: e.Meta("s"), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, TrafficDistribution: new("PreferClose"), Ports: []corev1.ServicePort{{Port: 80, AppProtocol: new("h2c")}},
	}})
	e.Patch(s, `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1","ipMode":"Proxy"}]}}}`, settle.Subresource(s, "status"))
	return s
}

func (e *env) expectNewerFields() *corev1.Service {
	e.Helper()
	s := harness.Get[*corev1.Service](e, e.Key("s"))
	data, err := json.Marshal([]any{s.Spec, s.Status})
	e.OK(errors.Join(err, harness.Says(string(data), `"trafficDistribution":"PreferClose"`, `"appProtocol":"h2c"`, `"ipMode":"Proxy"`)))
	return s
}

func TestWritesKeepTheFieldsOfANewerServer(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(context.Context, *settle.Client, *oldService) error{
		"Update": func(ctx context.Context, c *settle.Client, s *oldService) error {
			s.Spec.Ports[0].Port = 81
			return c.Update(ctx, s)
		},
		"Update without a resourceVersion": func(ctx context.Context, c *settle.Client, s *oldService) error {
			s.Spec.Ports[0].Port, s.ResourceVersion = 81, ""
			return c.Update(ctx, s)
		},
		"Update of an unstructured object": func(ctx context.Context, c *settle.Client, s *oldService) error {
			u, err := settle.Get[*unstructured.Unstructured](ctx, c, settle.KeyOf(s), settle.OfKind(s.GroupVersionKind()))
			if err != nil {
				return err
			}
			u.Object["spec"].(map[string]any)["ports"].([]any)[0].(map[string]any)["port"] = 81
			return c.Update(ctx, u)
		},
		"Edit": func(ctx context.Context, c *settle.Client, s *oldService) error {
			return c.Edit(ctx, s, func() error { s.Spec.Ports[0].Port = 81; return nil })
		},
	} {
		for _, cached := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/cached=", cached), func(t *testing.T) {
				e := newBareEnv(t)
				e.newerService()
				o := e.operator(withOldServices())
				if cached {
					o.start()
				}
				s, err := settle.Get[*oldService](e.Context(), o.Client(), e.Key("s"))
				e.OK(err)
				e.OK(write(e.Context(), o.Client(), s))
				e.OK(harness.Equal("port", e.expectNewerFields().Spec.Ports[0].Port, 81))
			})
		}
	}
}

func TestStatusSaveKeepsTheFieldsOfANewerServer(t *testing.T) {
	e := newBareEnv(t)
	e.newerService()
	o := e.operator(withOldServices())
	var once sync.Once
	e.OK(settle.Register(o.Manager, settle.Controller[*oldService]{Name: "balancer", Reconcile: func(_ context.Context, _ *settle.Pass, s *oldService) error {
		once.Do(func() { s.Status.LoadBalancer.Ingress[0].IP = "192.0.2.2" })
		return nil
	}}))
	o.start()
	harness.Await(e, e.Key("s"), func(s *corev1.Service) error {
		return harness.Equal("address", s.Status.LoadBalancer.Ingress[0].IP, "192.0.2.2")
	})
	e.expectNewerFields()
}

// A protobufRoute has protobuf methods, as some custom types do. The server still sends it as JSON.
type protobufRoute struct{ Route }

func (r *protobufRoute) DeepCopyObject() runtime.Object {
	return &protobufRoute{*r.Route.DeepCopyObject().(*Route)}
}
func (*protobufRoute) Marshal() ([]byte, error) { return nil, errors.New("not for the API server") }
func (*protobufRoute) Unmarshal([]byte) error   { return errors.New("not from the API server") }

func TestEditOfACustomTypeWithProtobufMethodsKeepsUnknownFields(t *testing.T) {
	e := newBareEnv(t)
	e.storeJSON(widgetKind(), `{"parents":[{"port":1,"x":1}]}`, `{}`)
	o := e.operator(withType(widgetKind(), &protobufRoute{})).start()
	r, err := settle.Get[*protobufRoute](e.Context(), o.Client(), e.Key("w"))
	e.OK(err)
	e.OK(o.Client().Edit(e.Context(), r, func() error { r.Spec.Parents = append(r.Spec.Parents, Parent{Port: 2}); return nil }))
	e.OK(harness.Equal("spec", e.storedJSON(widgetKind(), "spec"), `{"parents":[{"port":1,"x":1},{"port":2}]}`))
	e.OK(harness.Equal("reads", len(o.Requests(faults.Match{Verb: "get", Resource: "widgets"})), 0))
}

func TestWritesThatCanLoseNothingReadNothing(t *testing.T) {
	e := newBareEnv(t)
	d := deployment("d")
	d.Namespace = e.NS
	harness.Create(e, d)
	s, w := e.newerService(), e.widget("w", WidgetSpec{Parts: []Part{{Name: "a"}}})
	o := e.operator().start()
	harness.Sees(o, d)
	harness.Sees(o, s)
	harness.Sees(o, w)
	o.ClearLog()
	c := o.Client()
	d.Spec.MinReadySeconds, s.Spec.Ports[0].Port, w.Spec.Size = 1, 81, 1
	e.OK(errors.Join(c.Update(e.Context(), d), c.Update(e.Context(), s), c.Update(e.Context(), w)))
	e.OK(c.Edit(e.Context(), d, func() error { d.Spec.Template.Spec.Containers[0].Image = "other"; return nil }))
	e.OK(c.Edit(e.Context(), w, func() error { w.Spec.Parts[0].Count++; return nil }))
	e.OK(harness.Equal("reads with a cache", fmt.Sprint(o.Requests(faults.Match{Verb: "get", Namespace: e.NS})), "[]"))

	idle := e.operator(withOldServices())
	old := &oldService{*s}
	e.OK(idle.Client().Edit(e.Context(), old, func() error { old.Labels = map[string]string{"a": "b"}; return nil }))
	e.OK(harness.Equal("reads for a label", fmt.Sprint(idle.Requests(faults.Match{Verb: "get", Namespace: e.NS})), "[]"))
}

// allow lets the user who is named like the namespace use verbs on a core resource in it, and returns its config.
func (e *env) allow(resource string, verbs ...string) *rest.Config {
	harness.Create(e, &rbacv1.Role{ObjectMeta: e.Meta(resource), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}}})
	harness.Create(e, &rbacv1.RoleBinding{
		ObjectMeta: e.Meta(resource), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: resource}, Subjects: []rbacv1.Subject{{Kind: "User", Name: e.NS}},
	})
	cfg := rest.CopyConfig(e.Config)
	cfg.Impersonate.UserName = e.NS
	return cfg
}

func TestUpdateNeedsNoNewPermission(t *testing.T) {
	t.Parallel()
	for _, verbs := range [][]string{{"get", "update"}, {"list", "watch", "update"}, {"update"}} {
		t.Run(fmt.Sprint(verbs), func(t *testing.T) {
			e := newBareEnv(t)
			s := &oldService{*e.newerService()}
			e.OK(s.forget(nil))
			c := e.operatorAs(e.allow("services", verbs...), withOldServices()).Client()
			s.Spec.Ports[0].Port = 81
			e.Eventually(func() error { return c.Update(e.Context(), s) }) // once the grant is in force
			if len(verbs) > 1 {
				e.expectNewerFields()
			}
		})
	}
}
