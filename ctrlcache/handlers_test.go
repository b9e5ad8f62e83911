package ctrlcache_test

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestASlowHandlerDelaysNoOther(t *testing.T) {
	onBoth(t, func(e *env) {
		e.put("a", "1")
		c := e.running(cache.Options{})
		informer := e.informer(c)
		slow := (&recorder{e: e, gate: make(chan struct{})}).on(informer, toolscache.HandlerOptions{})
		quick := e.record(informer)
		e.put("a", "2")
		e.put("b", "1")
		e.delete("a")
		all := []string{"initial a=1", "a=1 to a=2", "add b=1", "delete a=2"}
		quick.want(all...)
		e.wantList(c, "b=1")
		if !quick.HasSynced() || slow.HasSynced() || toolscache.IsDone(slow.HasSyncedChecker()) {
			e.Error("only the quick handler should have synced")
		}
		close(slow.gate)
		slow.want(all...)
		if !slow.HasSynced() || !toolscache.IsDone(slow.HasSyncedChecker()) {
			e.Error("the slow handler has not synced")
		}
	})
}

func TestABacklogStaysCompressed(t *testing.T) {
	const versions, size = 200, 20 << 10
	liveHeap := func() int {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	onOurs(t, func(e *env) {
		informer, gate := e.informer(e.running(cache.Options{})), make(chan struct{})
		var calls atomic.Int64
		_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(any, any) {
			<-gate
			calls.Add(1)
		}})
		e.OK(err)
		for version := range versions + 1 {
			e.put("a", fmt.Sprint(version, strings.Repeat("x", size)))
		}
		e.pass(0)
		backlogged := liveHeap()
		close(gate)
		e.pass(0)
		if held := backlogged - liveHeap(); held > versions*size/10 || calls.Load() != versions {
			e.Errorf("a backlog of %d updates held %d bytes", calls.Load(), held)
		}
	})
}

func TestARemovedHandlerHearsNoMore(t *testing.T) {
	onBoth(t, func(e *env) {
		informer := e.informer(e.running(cache.Options{}))
		removed, kept := e.record(informer), e.record(informer)
		for range 2 {
			e.OK(informer.RemoveEventHandler(removed.ResourceEventHandlerRegistration))
		}
		harness.Fails(e, informer.RemoveEventHandler(kept), "")
		e.put("a", "1")
		removed.want()
		kept.want("add a=1")
	})
}

func TestAHandlerSyncsWithItsLastNamespace(t *testing.T) {
	onBoth(t, func(e *env) {
		e.put("a", "1")
		blocked := e.faults.Always(faults.Match{Namespace: "kube-public"}, faults.Block())
		c := e.running(cache.Options{DefaultNamespaces: map[string]cache.Config{"default": {}, "kube-public": {}}})
		informer := e.informer(c, cache.BlockUntilSynced(false))
		r := e.record(informer)
		ofInformer, ofHandler := informer.HasSyncedChecker().Done(), r.HasSyncedChecker().Done()
		e.pass(time.Second)
		r.want("initial a=1")
		e.wantList(c, "a=1")
		if informer.HasSynced() || r.HasSynced() || toolscache.IsDone(r.HasSyncedChecker()) {
			e.Error("it synced without one of its namespaces")
		}
		if informer.HasSyncedChecker().Done() != ofInformer || r.HasSyncedChecker().Done() != ofHandler {
			e.Error("each look at a sync check leaves a channel waiting")
		}
		blocked.Lift()
		<-ofInformer
		<-ofHandler
	})
}

func TestResyncs(t *testing.T) {
	for name, test := range map[string]struct {
		opts        cache.Options
		own         *time.Duration
		late        bool
		least, most int // in 100 minutes and a bit
	}{
		"not within hours by default": {},
		"by SyncPeriod":               {opts: cache.Options{SyncPeriod: new(10 * time.Minute)}, least: 9, most: 11},
		"by the kind's": {least: 4, most: 5, opts: cache.Options{
			SyncPeriod: new(time.Minute), ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {SyncPeriod: new(20 * time.Minute)}},
		}},
		"by the namespace's": {least: 4, most: 5, opts: cache.Options{
			SyncPeriod: new(time.Minute), DefaultNamespaces: map[string]cache.Config{"default": {SyncPeriod: new(20 * time.Minute)}},
		}},
		"by the handler's":                    {own: new(25 * time.Minute), least: 4, most: 4},
		"unless it comes after the start":     {own: new(25 * time.Minute), late: true},
		"never for a handler that wants none": {opts: cache.Options{SyncPeriod: new(time.Minute)}, own: new(time.Duration(0))},
		"never with a SyncPeriod of zero":     {opts: cache.Options{SyncPeriod: new(time.Duration(0))}, own: new(time.Minute)},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(e *env) {
				e.put("a", "1")
				c := e.cache(test.opts)
				informer := e.informer(c)
				if test.late {
					e.start(c)
				}
				r := (&recorder{e: e}).on(informer, toolscache.HandlerOptions{ResyncPeriod: test.own})
				if !test.late {
					e.start(c)
				}
				r.want("initial a=1")
				e.pass(101 * time.Minute)
				calls := r.take()
				if n := strings.Count(strings.Join(calls, ""), "a=1 to a=1"); n != len(calls) || n < test.least || n > test.most {
					e.Errorf("got %q, want %d to %d resyncs", calls, test.least, test.most)
				}
			})
		})
	}
}

// A handler that saw part of a relist would let the client's read-your-writes option trust all of it.
func TestHandlersHearOfARelistOnlyWhenItIsWhole(t *testing.T) {
	onOurs(t, func(e *env) {
		for _, name := range []string{"changed", "gone", "same"} {
			e.put(name, "1")
		}
		c := e.running(cache.Options{})
		informer := e.informer(c)
		early := e.record(informer)
		early.take()

		held := e.faults.Always(configMaps(), faults.HoldEvents())
		e.put("changed", "2")
		e.put("brief", "1")
		e.put("new", "1")
		e.delete("gone")
		e.faults.Always(configMaps(), faults.SwallowListEnd())
		e.faults.ExpireWatches(configMaps())
		held.Lift()
		e.pass(5 * time.Second)
		e.wantList(c, "brief=1 changed=2 gone=1 new=1 same=1")
		early.want()
		late := e.record(informer)
		late.want("initial gone=1", "initial same=1", "initial changed=1")

		e.delete("brief")
		e.pass(time.Minute) // it falls back to a paged list
		for _, r := range []*recorder{early, late} {
			// Readers saw brief, so whoever acted on it must hear that it has gone.
			r.want("add brief=1", "delete tombstone brief=1", "delete tombstone gone=1", "changed=1 to changed=2", "add new=1", "same=1 to same=1")
		}
	})
}

func TestTheClientReadsItsWrites(t *testing.T) {
	onBoth(t, func(e *env) {
		c := e.running(cache.Options{})
		consistent, err := client.New(e.cfg, client.Options{Cache: &client.CacheOptions{Reader: c, EnableReadYourWritesConsistency: new(true)}})
		e.OK(err)
		e.wantList(consistent, "")
		e.faults.Always(configMaps(), faults.DelayEvents(3*time.Second))

		cm := configMap("a", "1")
		e.OK(consistent.Create(e.Context(), cm))
		e.wantList(c, "") // the cache alone lags
		e.wantList(consistent, "a=1")

		cm.Data["value"] = "2"
		e.OK(consistent.Update(e.Context(), cm))
		if e.OK(consistent.Get(e.Context(), keyOf("a"), cm)); describe(cm) != "a=2" {
			e.Errorf("after the update it read %s", describe(cm))
		}

		e.OK(consistent.Delete(e.Context(), cm))
		e.wantList(c, "a=2")
		if err := consistent.Get(e.Context(), keyOf("a"), cm); !apierrors.IsNotFound(err) {
			e.Errorf("after the delete it got %v", err)
		}

		// The events of these writes are lost, so only a relist shows them.
		e.OK(consistent.Create(e.Context(), configMap("b", "1")))
		e.wantList(consistent, "b=1")
		e.OK(consistent.Delete(e.Context(), configMap("b", "")))
		e.OK(consistent.Create(e.Context(), configMap("c", "1")))
		e.faults.ExpireWatches(configMaps())
		e.wantList(consistent, "c=1")
	})
}

func TestATransformRunsOncePerVersion(t *testing.T) {
	onOurs(t, func(e *env) {
		var runs atomic.Int64
		e.put("a", "1")
		c := e.running(cache.Options{DefaultTransform: transforming(func(obj client.Object) {
			obj.(*corev1.ConfigMap).Data["value"] += fmt.Sprint("/", runs.Add(1))
			obj.SetResourceVersion("")
		})})
		first, second := e.record(e.informer(c)), e.record(e.informer(c))
		e.put("a", "2")
		e.pass(5 * time.Minute) // the watch is resumed several times
		e.wantList(c, "a=2/2")
		e.delete("a")
		for _, r := range []*recorder{first, second} {
			r.want("initial a=1/1", "a=1/1 to a=2/2", "delete a=2/3")
		}
	})
}

func TestWhatATransformLeavesAloneStaysAsServed(t *testing.T) {
	onBoth(t, func(e *env) {
		e.installWidgets()
		served := &unstructured.Unstructured{Object: map[string]any{"size": int64(3), "allowed": []any{}}}
		served.SetGroupVersionKind(widgetKind())
		served.SetNamespace("default")
		served.SetName("a")
		e.OK(e.user.Create(e.Context(), served))
		c := e.running(cache.Options{Scheme: newScheme(), DefaultTransform: transforming(func(obj client.Object) {
			obj.SetManagedFields(nil)
			obj.(*Widget).Size = 0
		})})
		w := &Widget{}
		if e.OK(c.Get(e.Context(), keyOf("a"), w)); w.Allowed == nil || w.Size != 0 || w.ManagedFields != nil {
			e.Errorf("got %#v, want an empty list that is not nil, no size and no managed fields", w)
		}
	})
}

func TestAVersionThatATransformRefusesIsLeftOut(t *testing.T) {
	refuseBad := func(obj any) (any, error) {
		if obj.(*corev1.ConfigMap).Data["value"] == "bad" {
			return nil, errors.New("refused")
		}
		return obj, nil
	}
	play := func(e *env) *recorder {
		c := e.running(cache.Options{DefaultTransform: refuseBad})
		r := e.record(e.informer(c))
		e.put("a", "1")
		e.put("a", "bad")
		e.put("b", "1")
		r.want("add a=1", "add b=1")
		e.wantList(c, "a=1 b=1")
		return r
	}
	onBoth(t, func(e *env) { play(e) })
	t.Run("but its deletion is not", func(t *testing.T) {
		onOurs(t, func(e *env) {
			r := play(e)
			e.delete("a")
			r.want("delete tombstone a=1")
		})
	})
}

func TestATransformMustKeepTheType(t *testing.T) {
	for _, result := range []any{nil, (*corev1.ConfigMap)(nil), &corev1.Secret{}} {
		onOurs(t, func(e *env) {
			e.put("a", "1")
			c := e.running(cache.Options{DefaultTransform: func(any) (any, error) { return result, nil }})
			ctx, cancel := context.WithTimeout(e.Context(), time.Second)
			defer cancel()
			harness.Fails(e, c.Get(ctx, keyOf("a"), &corev1.ConfigMap{}), "make it return a *v1.ConfigMap")
		})
	}
}

func TestAnUndecodableObjectAffectsOnlyItself(t *testing.T) {
	for _, transform := range []toolscache.TransformFunc{nil, cache.TransformStripManagedFields()} {
		onOurs(t, func(e *env) {
			e.installWidgets()
			put := func(name string, size any) *unstructured.Unstructured {
				w := &unstructured.Unstructured{Object: map[string]any{"size": size}}
				w.SetGroupVersionKind(widgetKind())
				w.SetNamespace("default")
				w.SetName(name)
				e.OK(e.user.Apply(e.Context(), client.ApplyConfigurationFromUnstructured(w), client.FieldOwner("test")))
				return w
			}
			put("bad", "secret")
			put("good", int64(1))
			c := e.running(cache.Options{Scheme: newScheme(), DefaultTransform: transform})
			informer, err := c.GetInformerForKind(e.Context(), widgetKind())
			e.OK(err)
			r := e.record(informer)
			r.want("initial good=1")
			e.OK(c.Get(e.Context(), keyOf("good"), &Widget{}))
			for _, err := range []error{c.Get(e.Context(), keyOf("bad"), &Widget{}), c.List(e.Context(), &WidgetList{})} {
				if harness.Fails(e, err, "Widget default/bad"); strings.Contains(err.Error(), "secret") {
					e.Errorf("the error quotes a value: %v", err)
				}
			}

			put("bad", int64(2))
			e.OK(e.user.Delete(e.Context(), put("good", "secret")))
			r.want("add bad=2", "delete tombstone good=0")
		})
	}
}
