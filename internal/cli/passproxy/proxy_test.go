package passproxy_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/passproxy"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/test/harness"
)

var cluster = harness.Share(devcluster.Options{})

func TestMain(m *testing.M) { harness.Main(m, cluster) }

// An env has a Secret named owner, whose first pass is lent to a program.
type env struct {
	*harness.Env
	operator *harness.Operator
	passes   atomic.Int64
	config   *rest.Config
	client   *kubernetes.Clientset
}

func newEnv(t *testing.T) *env {
	cfg := cluster.Get(t).Config()
	t.Parallel()
	return &env{Env: harness.New(t, cfg, harness.Options{})}
}

// lend returns when the program has. Its client sends protobuf, as Helm's does.
func (e *env) lend(program func(ctx context.Context) error, changes ...func(*settle.Options)) {
	e.Helper()
	e.operator = e.NewOperator(settle.NewManager, e.Config, changes...)
	upstream, err := passproxy.NewUpstream(e.operator.Config())
	e.OK(err)
	done := make(chan error, 1)
	e.OK(settle.Register(e.operator.Manager, settle.Controller[*corev1.Secret]{Name: "lender", Workers: 1, Reconcile: func(ctx context.Context, p *settle.Pass, s *corev1.Secret) (err error) {
		if s.Name != "owner" || e.passes.Add(1) > 1 {
			return nil
		}
		defer func() { done <- err }()
		proxy, err := upstream.Start(ctx, p, passproxy.Options{Own: true, Tracks: func(wire.Resource) bool { return true }})
		if err != nil {
			return err
		}
		defer proxy.Close()
		if e.config, err = clientcmd.RESTConfigFromKubeConfig(proxy.Kubeconfig); err != nil {
			return err
		}
		e.config.QPS, e.config.ContentType = -1, "application/vnd.kubernetes.protobuf"
		e.client = kubernetes.NewForConfigOrDie(e.config)
		return program(ctx)
	}}))
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("owner")})
	e.operator.Start()
	e.OK(harness.Receive(e, done))
}

func (e *env) patch(ctx context.Context, name string, patchType types.PatchType, body string) error {
	_, err := e.client.CoreV1().ConfigMaps(e.NS).Patch(ctx, name, patchType, []byte(body), metav1.PatchOptions{FieldManager: "program"})
	return err
}

func (e *env) create(ctx context.Context, namespace, name string) error {
	_, err := e.client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

const applied = "{apiVersion: v1, kind: ConfigMap, data: {a: %q}}"

func TestWhatAnyVerbCreatesGetsItsOwnerAndKeepsIt(t *testing.T) {
	e := newEnv(t)
	other := e.NewNamespace()
	harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta("foreign")})
	e.lend(func(ctx context.Context) error {
		put := func(name string) error {
			_, err := e.client.CoreV1().ConfigMaps(e.NS).Update(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta(name), Data: map[string]string{"a": "put"}}, metav1.UpdateOptions{})
			return err
		}
		return errors.Join(
			e.create(ctx, e.NS, "created"), e.create(ctx, other, "far"), e.create(ctx, e.NS, "replaced"), put("replaced"),
			e.patch(ctx, "applied", types.ApplyYAMLPatchType, fmt.Sprintf(applied, "1")), e.patch(ctx, "applied", types.ApplyYAMLPatchType, fmt.Sprintf(applied, "2")),
			e.create(ctx, e.NS, "released"), e.patch(ctx, "released", types.MergePatchType, `{"metadata": {"ownerReferences": null}}`),
			e.patch(ctx, "foreign", types.ApplyYAMLPatchType, fmt.Sprintf(applied, "1")), put("foreign"),
		)
	})
	for name, want := range map[string]int{"created": 1, "replaced": 1, "applied": 1, "released": 0, "foreign": 0} {
		e.OK(harness.Equal("the owners of "+name, len(harness.Get[*corev1.ConfigMap](e, e.Key(name)).OwnerReferences), want))
	}
	far := harness.Get[*corev1.ConfigMap](e, settle.Key{Namespace: other, Name: "far"})
	e.OK(harness.Equal("the far one's tie", fmt.Sprint(far.OwnerReferences, far.Annotations), "[] map[operator-sdk/primary-resource:"+e.NS+"/owner operator-sdk/primary-resource-type:Secret]"))
}

func TestOnlyAnothersWriteEarnsAPass(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta("old")})
	e.lend(func(ctx context.Context) error {
		maps := e.client.CoreV1().ConfigMaps(e.NS)
		_, err := maps.List(ctx, metav1.ListOptions{})
		err = errors.Join(err,
			e.create(ctx, e.NS, "a"), e.patch(ctx, "a", types.MergePatchType, `{"data": {"b": "1"}}`), e.patch(ctx, "a", types.StrategicMergePatchType, `{"data": {"c": "2"}}`),
			e.patch(ctx, "a", types.JSONPatchType, `[{"op": "remove", "path": "/data/b"}]`), e.patch(ctx, "a", types.ApplyYAMLPatchType, fmt.Sprintf(applied, "3")),
			maps.Delete(ctx, "old", metav1.DeleteOptions{}),
			e.create(ctx, e.NS, "brief"), maps.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=brief"}),
		)
		a, unread := maps.Get(ctx, "a", metav1.GetOptions{})
		stale := e.patch(ctx, "a", types.MergePatchType, `{"metadata": {"resourceVersion": "1"}, "data": {"d": "4"}}`)
		return errors.Join(err, unread, harness.Equal("data", fmt.Sprint(a.Data), "map[a:3 c:2]"), harness.Equal("a conflict", apierrors.IsConflict(stale), true))
	})
	// With one worker, a pass that was due would come before this object's.
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("later")})
	e.Eventually(func() error {
		return harness.Equal("two passes", e.operator.Metric("controller_runtime_reconcile_total", "lender") >= 2, true)
	})
	e.OK(harness.Equal("passes", e.passes.Load(), 1))
	e.Patch(&corev1.ConfigMap{ObjectMeta: e.Meta("a")}, `{"data": {"a": "another's"}}`)
	e.Eventually(func() error { return harness.Equal("passes", e.passes.Load(), 2) })
}

func TestAProxyServesOnlyItsOwnPass(t *testing.T) {
	e := newEnv(t)
	e.lend(func(ctx context.Context) error {
		_, err := e.client.Discovery().ServerVersion()
		for _, token := range []string{"", strings.ToLower(e.config.BearerToken)} {
			cfg := rest.CopyConfig(e.config)
			cfg.BearerToken = token
			_, refusal := kubernetes.NewForConfigOrDie(cfg).CoreV1().Secrets(e.NS).List(ctx, metav1.ListOptions{})
			err = errors.Join(err, harness.Equal("unauthorized", apierrors.IsUnauthorized(refusal), true))
		}
		_, watch := e.client.CoreV1().Secrets(e.NS).Watch(ctx, metav1.ListOptions{})
		unknown := e.client.RESTClient().Get().AbsPath("/apis/none.example.com/v1/things").Do(ctx).Error()
		return errors.Join(err, harness.Says(watch, "get or list it instead"), harness.Equal("not found", apierrors.IsNotFound(unknown), true))
	})
	if e.create(t.Context(), e.NS, "late") == nil {
		t.Error("the proxy has outlived its pass")
	}
}

func TestADryRunStoresNothingAndEntersNoContainer(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.Meta("old")})
	e.lend(func(ctx context.Context) error {
		core := e.client.CoreV1()
		exec := core.RESTClient().Post().Namespace(e.NS).Resource("pods").Name("any").SubResource("exec").Do(ctx).Error()
		return errors.Join(
			e.create(ctx, e.NS, "new"), e.patch(ctx, "old", types.MergePatchType, `{"data": {"a": "1"}}`),
			core.ConfigMaps(e.NS).Delete(ctx, "old", metav1.DeleteOptions{}), harness.Says(exec, "a dry run connects to no container"),
		)
	}, func(o *settle.Options) { o.DryRun = true })
	e.operator.AwaitLog("would have created", "would have changed", "would have deleted")
	e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("new")))
	e.OK(harness.Equal("keys", len(harness.Get[*corev1.ConfigMap](e, e.Key("old")).Data), 0))
}
