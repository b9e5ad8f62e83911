package ctrlcache_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/ctrlcache"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/sim/simulator"
	"github.com/settle-k8s/settle/test/harness"
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	utilruntime.ErrorHandlers = nil // one of them sleeps by a clock that bubbles do not share
	os.Exit(m.Run())
}

// exampleCluster is a simulated cluster with a ConfigMap for each of two applications.
func exampleCluster() (cfg *rest.Config, stop func()) {
	server, err := simulator.New(simulator.Options{})
	if err != nil {
		log.Fatal(err)
	}
	user, err := client.New(server.Config(), client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, app := range []string{"shop", "blog"} {
		cm := configMap(app+"-settings", "")
		cm.Labels = map[string]string{"app": app}
		if err := user.Create(context.Background(), cm); err != nil {
			log.Fatal(err)
		}
	}
	return server.Config(), server.Close
}

// start runs c until the test ends.
func start(t *testing.T, c cache.Cache) {
	stopped := make(chan error, 1)
	go func() { stopped <- c.Start(t.Context()) }()
	t.Cleanup(func() { harness.Must(t, <-stopped) })
}

func transforming(change func(client.Object)) toolscache.TransformFunc {
	return func(obj any) (any, error) {
		change(obj.(client.Object))
		return obj, nil
	}
}

// An env is a simulated cluster, under a fake clock.
type env struct {
	*harness.Env
	newCache cache.NewCacheFunc
	faults   *faults.Injector
	cfg      *rest.Config  // through the faults
	user     client.Client // controller-runtime's, like the readers that it is compared with
}

// onBoth runs a test on controller-runtime's cache too, which shows that it tests the contract.
func onBoth(t *testing.T, test func(*env)) {
	t.Run("controller-runtime", func(t *testing.T) { simulate(t, cache.New, test) })
	t.Run("settle", func(t *testing.T) { simulate(t, ctrlcache.New, test) })
}

func onOurs(t *testing.T, test func(*env)) { simulate(t, ctrlcache.New, test) }

func simulate(t *testing.T, newCache cache.NewCacheFunc, test func(*env)) {
	synctest.Test(t, func(t *testing.T) {
		e := &env{Env: harness.New(t, harness.Simulate(t), harness.Options{Namespace: "default"}), newCache: newCache, faults: faults.New()}
		e.cfg = e.faults.Wrap(e.Config)
		var err error
		e.user, err = client.New(e.Config, client.Options{})
		e.OK(err)
		test(e)
	})
}

// pass lets time go by, and all that it brings about happen.
func (e *env) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (e *env) cache(opts cache.Options) cache.Cache {
	e.Helper()
	c, err := e.newCache(e.cfg, opts)
	e.OK(err)
	return c
}

func (e *env) start(c cache.Cache) cache.Cache {
	start(e.T, c)
	e.pass(time.Second)
	return c
}

func (e *env) running(opts cache.Options) cache.Cache { return e.start(e.cache(opts)) }

func (e *env) informer(c cache.Cache, opts ...cache.InformerGetOption) cache.Informer {
	e.Helper()
	informer, err := c.GetInformer(e.Context(), &corev1.ConfigMap{}, opts...)
	e.OK(err)
	return informer
}

func (e *env) installWidgets() *unstructured.Unstructured {
	text, err := os.ReadFile("testdata/widgets.yaml")
	e.OK(err)
	crd := &unstructured.Unstructured{}
	e.OK(yaml.Unmarshal(text, crd))
	e.OK(e.user.Create(e.Context(), crd))
	e.pass(time.Second)
	return crd
}

func configMaps() faults.Match { return faults.Match{Resource: "configmaps"} }

func keyOf(name string) client.ObjectKey { return client.ObjectKey{Namespace: "default", Name: name} }

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Data: map[string]string{"value": value}}
}

// put creates or changes a ConfigMap.
func (e *env) put(name, value string) {
	e.Helper()
	if e.user.Create(e.Context(), configMap(name, value)) != nil {
		e.OK(e.user.Update(e.Context(), configMap(name, value)))
	}
}

func (e *env) delete(name string) {
	e.Helper()
	e.OK(e.user.Delete(e.Context(), configMap(name, "")))
}

// wantList checks the ConfigMaps that a list gives, as NAME=VALUE.
func (e *env) wantList(from client.Reader, want string, opts ...client.ListOption) {
	e.Helper()
	var list corev1.ConfigMapList
	e.OK(from.List(e.Context(), &list, append(opts, client.InNamespace("default"))...))
	var got []string
	for _, cm := range list.Items {
		got = append(got, describe(&cm))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		e.Fatalf("listed %q, want %q", got, want)
	}
}

func describe(obj any) string {
	switch obj := obj.(type) {
	case *corev1.ConfigMap:
		return obj.Name + "=" + obj.Data["value"]
	case *Widget:
		return fmt.Sprint(obj.Name, "=", obj.Size)
	case toolscache.DeletedFinalStateUnknown:
		return "tombstone " + describe(obj.Obj)
	}
	return fmt.Sprintf("%T", obj)
}

// A recorder is a handler that notes its calls.
type recorder struct {
	toolscache.ResourceEventHandlerRegistration
	e    *env
	gate chan struct{} // if set, each call waits for it

	mu    sync.Mutex
	calls []string
}

func (e *env) record(informer cache.Informer) *recorder {
	return (&recorder{e: e}).on(informer, toolscache.HandlerOptions{})
}

func (r *recorder) on(informer cache.Informer, opts toolscache.HandlerOptions) *recorder {
	r.e.Helper()
	var err error
	r.ResourceEventHandlerRegistration, err = informer.AddEventHandlerWithOptions(r, opts)
	r.e.OK(err)
	return r
}

func (r *recorder) OnAdd(obj any, initial bool) {
	if initial {
		r.note("initial " + describe(obj))
	} else {
		r.note("add " + describe(obj))
	}
}

func (r *recorder) OnUpdate(old, obj any) { r.note(describe(old) + " to " + describe(obj)) }
func (r *recorder) OnDelete(obj any)      { r.note("delete " + describe(obj)) }

func (r *recorder) note(call string) {
	if r.gate != nil {
		<-r.gate
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

// take returns the calls since the last time.
func (r *recorder) take() (calls []string) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	calls, r.calls = r.calls, nil
	return calls
}

func (r *recorder) want(calls ...string) {
	r.e.Helper()
	if got := r.take(); !slices.Equal(got, calls) {
		r.e.Fatalf("the handler got %q, want %q", got, calls)
	}
}
