package ctrlclient_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/ctrlclient"
	"github.com/settle-k8s/settle/internal/cli/inspect"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestAPassTracksAndRecordsWhatALibraryDoes(t *testing.T) {
	e := newEnv(t)
	o := e.NewOperator(settle.NewManager, e.Config, func(o *settle.Options) { o.DebugAddress = "127.0.0.1:0" })
	e.OK(settle.Register(o.Manager, settle.Controller[*corev1.Service]{Name: "service", Reconcile: func(ctx context.Context, p *settle.Pass, service *corev1.Service) error {
		if err := ctrlclient.For(p).DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(e.NS)); err != nil {
			return err
		}
		return reconcile(ctx, p, service)
	}}))
	o.Start()
	harness.Create(e, &corev1.Service{ObjectMeta: e.Meta("web"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}})
	counts := func(want string) {
		harness.Await(e, e.Key("web"), func(cm *corev1.ConfigMap) error { return harness.Equal("pods", cm.Data["pods"], want) })
	}
	counts("0")
	harness.Create(e, newPod(e, "a"))
	counts("1")

	debug, err := inspect.NewClient(o.Address("the debug page"), inspect.Credentials{})
	e.OK(err)
	e.Eventually(func() error {
		reply, err := debug.Stories(e.Context(), "service", e.NS, "web")
		story := inspect.Stories(reply.Value, 100)
		return errors.Join(err, harness.Says(story, "list Pod in "+e.NS, `data.pods: "0" → "1"`, "deleteallof Secret "+e.NS+"/*: unchanged"))
	})
}

func newPod(e *harness.Env, name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: e.Meta(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
}

// eachWrite makes each sort of write to a Pod named a, and returns their errors.
func eachWrite(e *harness.Env, c client.Client, pod *corev1.Pod) []error {
	ctx, label := e.Context(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`))
	changed := pod.DeepCopy()
	changed.Labels, changed.Status.Message = map[string]string{"a": "b"}, "changed"
	return []error{
		c.Create(ctx, newPod(e, "b")), c.Update(ctx, changed.DeepCopy()), c.Patch(ctx, pod.DeepCopy(), label),
		c.Apply(ctx, coreapply.Pod("a", e.NS).WithLabels(changed.Labels)), c.Status().Update(ctx, changed.DeepCopy()),
		c.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{}),
		c.Delete(ctx, pod), c.DeleteAllOf(ctx, pod, client.InNamespace(e.NS)),
	}
}

func TestADryRunStoresNothing(t *testing.T) {
	e := newEnv(t)
	pod := harness.Create(e, newPod(e, "a"))
	o := e.NewOperator(settle.NewManager, e.Config, func(o *settle.Options) { o.DryRun = true })
	c, _ := overPass(e, o)
	e.OK(errors.Join(eachWrite(e, c, pod)...))
	if pods := harness.List[*corev1.Pod](e); len(pods) != 1 || pods[0].ResourceVersion != pod.ResourceVersion {
		t.Errorf("the Pods are now %v", pods)
	}
	o.AwaitLog("would have created", "would have changed", "would have deleted")
}

func TestTheClientEndsWithItsPass(t *testing.T) {
	e := newEnv(t)
	pod := harness.Create(e, newPod(e, "a"))
	o := e.NewOperator(settle.NewManager, e.Config)
	c, end := overPass(e, o)
	end()
	e.Eventually(func() error {
		return harness.Equal("reads fail", c.Get(e.Context(), e.Key("a"), &corev1.Pod{}) != nil, true)
	})
	for i, err := range eachWrite(e, c, pod) {
		if err == nil || apierrors.ReasonForError(err) != "" {
			t.Errorf("write %d: got %v, want the fence's refusal", i, err)
		}
	}
	if writes := o.Writes(); len(writes) > 0 {
		t.Errorf("it sent %v", writes)
	}
}

func TestReadsShowADeleteAllOfThatTheWatchHasNot(t *testing.T) {
	e := newEnv(t)
	for name := range 30 {
		harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta(fmt.Sprint(name))})
	}
	o := e.NewOperator(settle.NewManager, e.Config).Start()
	c := ctrlclient.For(o.Client())
	left := func(want int) {
		t.Helper()
		var list corev1.ConfigMapList
		e.OK(c.List(e.Context(), &list))
		e.OK(harness.Equal("ConfigMaps", len(list.Items), want))
	}
	left(30)
	o.SilenceWatches(faults.Match{Resource: "configmaps"})
	for _, nothing := range []client.DeleteAllOfOption{client.MatchingLabelsSelector{Selector: labels.Nothing()}, client.MatchingFieldsSelector{Selector: fields.Nothing()}} {
		e.OK(c.DeleteAllOf(e.Context(), &corev1.ConfigMap{}, client.InNamespace(e.NS), nothing))
	}
	e.OK(c.DeleteAllOf(e.Context(), &corev1.ConfigMap{}, client.InNamespace(e.NS), client.MatchingFields{"metadata.name": "0"}))
	left(29)
	e.OK(c.DeleteAllOf(e.Context(), &corev1.ConfigMap{}, client.InNamespace(e.NS), client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.name", "1")}))
	left(1)
	harness.Fails(t, c.DeleteAllOf(e.Context(), &corev1.ConfigMap{}), "pass client.InNamespace")
}

func TestMatchingFieldsReadsByAnIndex(t *testing.T) {
	e := newEnv(t)
	for name, data := range map[string]map[string]string{"a": {"x": "1", "y": "1"}, "b": {"x": "1", "y": "2"}, "c": {"x": "2", "y": "1"}} {
		harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta(name), Data: data})
	}
	o := e.NewOperator(settle.NewManager, e.Config)
	for _, key := range []string{"x", "y"} {
		e.OK(settle.RegisterIndex(o.Manager, settle.Index[*corev1.ConfigMap]{Name: "data." + key, Values: func(cm *corev1.ConfigMap) []string { return []string{cm.Data[key]} }}))
	}
	for _, next := range []func(){func() { o.Start() }, func() {}} { // from the server, and then from the cache
		var list corev1.ConfigMapList
		e.OK(ctrlclient.For(o.Client()).List(e.Context(), &list, client.MatchingFields{"data.x": "1", "data.y": "1"}))
		if len(list.Items) != 1 || list.Items[0].Name != "a" {
			t.Errorf("got %v, want a", list.Items)
		}
		next()
	}
}

func TestALibraryCanReadAndWriteThePassesOwnObject(t *testing.T) {
	e := newEnv(t)
	kind := schema.FromAPIVersionAndKind("test.example.com/v1", "Widget")
	widget := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"namespace": e.NS, "name": "w"}}}
	widget.SetGroupVersionKind(kind)
	o := e.NewOperator(settle.NewManager, e.Config)
	var passes harness.Tally
	e.OK(settle.Register(o.Manager, settle.Controller[*unstructured.Unstructured]{Name: "widget", Kind: kind, Reconcile: func(ctx context.Context, p *settle.Pass, w *unstructured.Unstructured) error {
		if passes.Add("") > 1 { // so the first must save it all
			return nil
		}
		c := ctrlclient.For(p)
		e.Patch(widget.DeepCopy(), `{"status":{"note":"theirs","other":"theirs"}}`, settle.Subresource(widget, "status"))
		err := c.Get(ctx, e.Key("w"), w, &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "1"}})
		err = errors.Join(err, unstructured.SetNestedField(w.Object, "library", "status", "step"), c.Status().Update(ctx, w))
		return errors.Join(err, unstructured.SetNestedField(w.Object, "ours", "status", "note"))
	}}))
	harness.Create(e, widget)
	o.Start()
	harness.Await(e, e.Key("w"), func(w *unstructured.Unstructured) error {
		return harness.Equal("status", fmt.Sprint(w.Object["status"]), "map[note:ours other:theirs step:library]")
	}, settle.OfKind(kind))
}

func TestMistakesAreErrors(t *testing.T) {
	e := newEnv(t)
	c, ctx := ctrlclient.For(e.User), e.Context()
	harness.Fails(t, ctrlclient.For(nil).Get(ctx, e.Key("a"), &corev1.Pod{}), "no Reader")
	harness.Fails(t, c.Create(ctx, nil), "nil")
	harness.Fails(t, c.Status().Update(ctx, (*corev1.Pod)(nil)), "nil")
	harness.Fails(t, c.Apply(ctx, nil), "apiVersion and kind")
	harness.Fails(t, c.Patch(ctx, newPod(e, "a"), nil), "patch is nil")
	harness.Fails(t, c.List(ctx, &unstructured.UnstructuredList{}), "no kind")
	harness.Fails(t, c.List(ctx, &appsv1.DeploymentList{}, client.Continue("other")), "continue token")
	harness.Fails(t, c.List(ctx, &appsv1.DeploymentList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "1", ResourceVersionMatch: metav1.ResourceVersionMatchExact}}), "Manager.Config")
}

func TestOverATenantsPassItHasTheTenantsRights(t *testing.T) {
	e := newEnv(t)
	o := e.NewOperator(settle.NewManager, e.Config)
	var refusals harness.Tally
	e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "tenant", Run: func(ctx context.Context, p *settle.Pass) error {
		tenant, err := p.In(ctx, settle.Target{ServiceAccount: e.Key("default")})
		if err == nil {
			err = ctrlclient.For(tenant).Create(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta("a")})
		}
		if apierrors.IsForbidden(err) && harness.Says(err, "system:serviceaccount:"+e.NS+":default", "configmaps") == nil {
			refusals.Add("")
		}
		return err
	}}))
	o.Start()
	e.Eventually(func() error { return harness.Equal("the tenant was refused", refusals.Of("") > 0, true) })
}
