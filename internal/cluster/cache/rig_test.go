package cache_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

var (
	configMaps = wire.Resource{Kind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Plural: "configmaps", Namespaced: true}
	plainRead  = cache.Read{Kind: configMaps.Kind, Like: &corev1.ConfigMap{}}
	inDefault  = types.NamespacedName{Namespace: "default", Name: "a"}
	inPublic   = types.NamespacedName{Namespace: "kube-public", Name: "a"}
)

// A rig is a running cache of a simulated cluster, behind a fault injector.
type rig struct {
	*cache.Cache
	faults *faults.Injector
	t      *testing.T

	mu         sync.Mutex
	changes    []cache.Change
	recoveries int
}

// withRig runs test in a synctest bubble. Every kind has the given scope.
func withRig(t *testing.T, scope cache.Scope, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		server, err := simulator.New(simulator.Options{})
		must(t, err)
		defer server.Close()
		r, log, scheme := &rig{faults: faults.New(), t: t}, slog.New(slog.DiscardHandler), runtime.NewScheme()
		must(t, corev1.AddToScheme(scheme))
		client, err := wire.New(r.faults.Wrap(server.Config()), log)
		must(t, err)
		r.Cache = cache.New(cache.Config{
			Client: client, Scheme: scheme, Log: log, Hot: store.NewHotSet(0),
			Scope:     func(schema.GroupKind) cache.Scope { return scope },
			Observe:   func(c cache.Change) { r.locked(func() { r.changes = append(r.changes, c) }) },
			Failed:    func(schema.GroupVersionKind) {},
			Recovered: func(schema.GroupVersionKind) { r.locked(func() { r.recoveries++ }) },
		})
		r.Start()
		defer r.Stop()
		test(t, r)
	})
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// takeRecoveries counts those announced since the last call.
func (r *rig) takeRecoveries() (n int) {
	synctest.Wait()
	r.locked(func() { n, r.recoveries = r.recoveries, 0 })
	return n
}

// setting returns the write that gives a ConfigMap a value.
func setting(key types.NamespacedName, value string) cache.Write {
	return cache.Write{Key: key, Request: wire.Request{
		Method: http.MethodPatch, Resource: configMaps, Namespace: key.Namespace, Name: key.Name,
		Query: url.Values{"fieldManager": {"test"}}, ContentType: string(types.ApplyYAMLPatchType),
		Body: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":%q}}`, key.Name, value),
	}}
}

func (r *rig) set(key types.NamespacedName, value string) {
	r.t.Helper()
	_, err := r.Write(r.t.Context(), setting(key, value))
	must(r.t, err)
}

func (r *rig) expectValue(key types.NamespacedName, want string) {
	r.t.Helper()
	obj, err := r.Get(r.t.Context(), plainRead, key)
	must(r.t, err)
	if got := obj.(*corev1.ConfigMap).Data["value"]; got != want {
		r.t.Fatalf("%s has the value %q, want %q", key, got, want)
	}
}

// expectWatchedAfter waits, and checks whether ConfigMaps are watched then.
func (r *rig) expectWatchedAfter(d time.Duration, want bool) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := r.Watching(configMaps.Kind); got != want {
		r.t.Fatalf("watched after %v: %v, want %v", d, got, want)
	}
}
