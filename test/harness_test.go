package test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
)

// An env is one test's namespace on a real cluster.
type env struct {
	*testing.T
	ctx     context.Context
	cluster *controlplane.ControlPlane
	ns      string
	user    *settle.Client // of a manager that never runs, so its reads are live
}

func newEnv(t *testing.T) *env {
	t.Helper()
	skipIfShort(t)
	t.Parallel()
	cluster, err := sharedCluster()
	if err != nil {
		t.Fatal(err)
	}
	return envOn(t, cluster)
}

// newPrivateEnv is newEnv on a bare cluster that the test may break.
func newPrivateEnv(t *testing.T) *env {
	t.Helper()
	skipIfShort(t)
	t.Parallel()
	cluster, err := startCluster(true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Stop() })
	return envOn(t, cluster)
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the control plane")
	}
}

func envOn(t *testing.T, cluster *controlplane.ControlPlane) *env {
	e := &env{T: t, ctx: t.Context(), cluster: cluster}
	e.user = e.operator(func(o *settle.Options) { o.Name, o.Namespaces = "user", nil }).Client()
	e.ns = e.namespace()
	return e
}

// namespace creates one that can take Pods.
func (e *env) namespace() string {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	e.ok(e.user.Create(e.ctx, ns))
	e.ok(e.user.Apply(e.ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "default"}}))
	return ns.Name
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// fails checks that err says each of the phrases.
func fails(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one that says %q", phrases)
	}
	if err := says(err.Error(), phrases...); err != nil {
		t.Fatal(err)
	}
}

func says(text string, phrases ...string) error {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return fmt.Errorf("%q does not say %q", text, phrase)
		}
	}
	return nil
}

func equal[V comparable](what string, got, want V) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func (e *env) eventually(check func() error) {
	e.Helper()
	testenv.Eventually(e.T, check)
}

func receive[V any](e *env, c <-chan V) (v V) {
	e.Helper()
	select {
	case v = <-c:
	case <-time.After(testenv.Patience):
		e.Fatalf("nothing happened in %v", testenv.Patience)
	}
	return v
}

func (e *env) key(name string) settle.Key { return settle.Key{Namespace: e.ns, Name: name} }

func (e *env) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: e.ns, Name: name}
}

func create[T settle.Object](e *env, obj T) T {
	e.Helper()
	e.ok(e.user.Create(e.ctx, obj))
	return obj
}

func (e *env) widget(name string, spec WidgetSpec) *Widget {
	e.Helper()
	return create(e, &Widget{ObjectMeta: e.meta(name), Spec: spec})
}

func (e *env) configMap(name, value string) *corev1.ConfigMap {
	e.Helper()
	return create(e, &corev1.ConfigMap{ObjectMeta: e.meta(name), Data: map[string]string{"value": value}})
}

func (e *env) pod(name string) *corev1.Pod {
	e.Helper()
	return create(e, &corev1.Pod{ObjectMeta: e.meta(name), Spec: podSpec()})
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}}
}

// patch merges JSON into obj, as the user.
func (e *env) patch(obj settle.Object, json string, opts ...settle.WriteOption) {
	e.Helper()
	e.ok(e.user.Patch(e.ctx, obj, types.MergePatchType, []byte(json), opts...))
}

// await polls the object at key until it exists and passes check, which may be nil.
func await[T settle.Object](e *env, key settle.Key, check func(T) error, opts ...settle.ReadOption) (obj T) {
	e.Helper()
	e.eventually(func() (err error) {
		if obj, err = settle.Get[T](e.ctx, e.user, key, opts...); err != nil || check == nil {
			return err
		}
		return check(obj)
	})
	return obj
}

func absent[T settle.Object](e *env, r settle.Reader, key settle.Key) error {
	if _, err := settle.Get[T](e.ctx, r, key); !apierrors.IsNotFound(err) {
		return fmt.Errorf("%s: want NotFound, got error %v", key, err) //nolint:errorlint // It may be nil.
	}
	return nil
}

func awaitGone[T settle.Object](e *env, key settle.Key) {
	e.Helper()
	e.eventually(func() error { return absent[T](e, e.user, key) })
}

// awaitCondition waits until the widget has the condition, for its current generation.
func (e *env) awaitCondition(name, conditionType string, status metav1.ConditionStatus, reason string, phrases ...string) *Widget {
	e.Helper()
	return await(e, e.key(name), func(w *Widget) error {
		c := meta.FindStatusCondition(w.Status.Conditions, conditionType)
		if c == nil || c.Status != status || c.Reason != reason || c.ObservedGeneration != w.Generation {
			return fmt.Errorf("want %s=%s (%s) at generation %d, got %+v", conditionType, status, reason, w.Generation, w.Status.Conditions)
		}
		return says(c.Message, phrases...)
	})
}

func (e *env) awaitReady(name string) *Widget {
	e.Helper()
	return e.awaitCondition(name, "Ready", metav1.ConditionTrue, "Reconciled")
}

// awaitEvent waits for an Event about a widget. Its child, of the same name, may have some too.
func (e *env) awaitEvent(name, eventType, reason string) (found *corev1.Event) {
	e.Helper()
	e.eventually(func() error {
		for event, err := range settle.All[*corev1.Event](e.ctx, e.user, settle.InNamespace(e.ns)) {
			if err == nil && event.InvolvedObject.Kind == "Widget" && event.InvolvedObject.Name == name && event.Type == eventType && event.Reason == reason {
				found = event
				return nil
			}
		}
		return fmt.Errorf("%s has no %s Event with reason %s", name, eventType, reason)
	})
	return found
}

// grant lets the user named like the namespace do anything to resources in it.
func (e *env) grant(group string, resources ...string) {
	role := create(e, &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, GenerateName: "grant-"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: resources, Verbs: []string{"*"}}},
	})
	create(e, &rbacv1.RoleBinding{
		ObjectMeta: e.meta(role.Name),
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: e.ns}},
	})
}

// An operator is a manager under test, behind its own fault injector.
type operator struct {
	*settle.Manager
	*faults.Injector
	env    *env
	log    *testenv.Transcript
	passes tally
	stop   func() error // set by start; returns what Run did
}

func (e *env) operator(changes ...func(*settle.Options)) *operator {
	e.Helper()
	return e.operatorAs(e.cluster.Config(), changes...)
}

func (e *env) operatorAs(cfg *rest.Config, changes ...func(*settle.Options)) *operator {
	e.Helper()
	scheme, err := newScheme()
	e.ok(err)
	o := &operator{Injector: faults.New(), env: e, log: &testenv.Transcript{}}
	opts := settle.Options{Name: "operator", Scheme: scheme, Namespaces: []string{e.ns}}
	opts.Logger = slog.New(slog.NewTextHandler(o.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	for _, change := range changes {
		change(&opts)
	}
	o.Manager, err = settle.NewManager(o.Wrap(cfg), opts)
	e.ok(err)
	return o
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
		defer o.passes.add(w.Name)
		if reconcile == nil {
			return nil
		}
		return reconcile(ctx, p, w)
	}
	o.env.ok(settle.Register(o.Manager, c))
	return o
}

// start returns once the manager runs. It stops with the test.
func (o *operator) start() *operator {
	o.env.Helper()
	running, result := make(chan struct{}), make(chan error, 1)
	o.env.ok(o.Go("started", func(context.Context) error { close(running); return nil }))
	ctx, cancel := context.WithCancel(context.Background())
	go func() { result <- o.Run(ctx) }()
	o.stop = sync.OnceValue(func() error { cancel(); return <-result })
	o.env.Cleanup(func() {
		_ = o.stop()
		if o.env.Failed() {
			o.env.Logf("the operator's log:\n%s\nits writes: %v", o.log, o.writes())
		}
	})
	select {
	case <-running:
	case err := <-result:
		result <- err
		o.env.Fatal(err)
	}
	return o
}

// writes returns the operator's writes, Events aside.
func (o *operator) writes() []faults.Request {
	return o.Requests(faults.Match{Verb: faults.Write, If: func(r faults.Request) bool { return r.Resource != "events" }})
}

// rerun wakes a widget, and waits for a pass that began after that.
func (o *operator) rerun(name string) {
	o.env.Helper()
	for range 2 { // the second pass shows that the first has saved its status
		before := o.passes.of(name)
		o.env.ok(o.Wake("widget", o.env.key(name)))
		o.env.eventually(func() error { return equal("has run again", o.passes.of(name) > before, true) })
	}
}

// barrier returns once a controller with one worker has dealt with every change to widgets so far.
func (o *operator) barrier() {
	o.env.Helper()
	w := create(o.env, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: o.env.ns, GenerateName: "barrier-"}, Spec: WidgetSpec{Mode: "barrier"}})
	o.env.eventually(func() error { return equal("the barrier has run", o.passes.of(w.Name) > 0, true) })
}

// sees waits until the operator's cache has obj's version.
func sees[T settle.Object](o *operator, obj T) {
	o.env.Helper()
	o.env.eventually(func() error {
		cached, err := settle.Get[T](o.env.ctx, o.Client(), settle.KeyOf(obj))
		if err != nil {
			return err
		}
		return equal("resourceVersion", cached.GetResourceVersion(), obj.GetResourceVersion())
	})
}

type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
	return t.counts[name]
}

func (t *tally) of(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

func (t *tally) distinct() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counts)
}
