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
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	utilruntime.ErrorHandlers = nil // one of them sleeps by a clock that bubbles do not share
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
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
	t.Cleanup(func() { must(t, <-stopped) })
}

func transforming(change func(client.Object)) toolscache.TransformFunc {
	return func(obj any) (any, error) {
		change(obj.(client.Object))
		return obj, nil
	}
}

// An env is a simulated cluster, under a fake clock.
type env struct {
	*testing.T
	ctx      context.Context
	newCache cache.NewCacheFunc
	faults   *faults.Injector
	cfg      *rest.Config // through the faults
	user     client.Client
}

// onBoth runs a test on controller-runtime's cache too, which shows that it tests the contract.
func onBoth(t *testing.T, test func(*env)) {
	t.Run("controller-runtime", func(t *testing.T) { simulate(t, cache.New, test) })
	t.Run("settle", func(t *testing.T) { simulate(t, ctrlcache.New, test) })
}

func onOurs(t *testing.T, test func(*env)) { simulate(t, ctrlcache.New, test) }

func simulate(t *testing.T, newCache cache.NewCacheFunc, test func(*env)) {
	synctest.Test(t, func(t *testing.T) {
		server, err := simulator.New(simulator.Options{})
		must(t, err)
		t.Cleanup(server.Close)
		e := &env{T: t, ctx: t.Context(), newCache: newCache, faults: faults.New()}
		e.cfg = e.faults.Wrap(server.Config())
		e.user, err = client.New(server.Config(), client.Options{})
		must(t, err)
		test(e)
	})
}

func (e *env) must(err error) {
	e.Helper()
	must(e.T, err)
}

// pass lets time go by, and all that it brings about happen.
func (e *env) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (e *env) cache(opts cache.Options) cache.Cache {
	e.Helper()
	c, err := e.newCache(e.cfg, opts)
	e.must(err)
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
	informer, err := c.GetInformer(e.ctx, &corev1.ConfigMap{}, opts...)
	e.must(err)
	return informer
}

func (e *env) installWidgets() *unstructured.Unstructured {
	text, err := os.ReadFile("testdata/widgets.yaml")
	e.must(err)
	crd := &unstructured.Unstructured{}
	e.must(yaml.Unmarshal(text, crd))
	e.must(e.user.Create(e.ctx, crd))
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
	if e.user.Create(e.ctx, configMap(name, value)) != nil {
		e.must(e.user.Update(e.ctx, configMap(name, value)))
	}
}

func (e *env) delete(name string) {
	e.Helper()
	e.must(e.user.Delete(e.ctx, configMap(name, "")))
}

// wantList checks the ConfigMaps that a list gives, as NAME=VALUE.
func (e *env) wantList(from client.Reader, want string, opts ...client.ListOption) {
	e.Helper()
	var list corev1.ConfigMapList
	e.must(from.List(e.ctx, &list, append(opts, client.InNamespace("default"))...))
	var got []string
	for _, cm := range list.Items {
		got = append(got, describe(&cm))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		e.Fatalf("listed %q, want %q", got, want)
	}
}

func (e *env) wantError(err error, text string) {
	e.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		e.Fatalf("got %v, want an error with %q", err, text)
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
	r.e.must(err)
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
