package ctrlcache_test

import (
	"fmt"
	goruntime "runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"weak"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// handle adds a handler that passes each object of each call to see.
func (e *env) handle(informer cache.Informer, see func(*corev1.ConfigMap)) {
	e.Helper()
	_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { see(obj.(*corev1.ConfigMap)) },
		DeleteFunc: func(obj any) { see(obj.(*corev1.ConfigMap)) },
		UpdateFunc: func(old, obj any) {
			see(old.(*corev1.ConfigMap))
			see(obj.(*corev1.ConfigMap))
		},
	})
	e.OK(err)
}

func TestHandlersShareOneObjectForEachVersion(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection may cost a decoding
	onBoth(t, func(e *env) {
		e.put("a", "1")
		informer := e.informer(e.running(cache.Options{}))
		var seen [3][]*corev1.ConfigMap
		for i := range seen {
			e.handle(informer, func(cm *corev1.ConfigMap) { seen[i] = append(seen[i], cm) })
		}
		e.put("a", "2")
		e.put("a", "3")
		e.delete("a")
		e.pass(0)
		if !slices.Equal(seen[0], seen[1]) || !slices.Equal(seen[0], seen[2]) {
			e.Errorf("the handlers got different objects: %p", seen[:])
		}
		// An update's old object is the new one of the call before.
		if objects := slices.Compact(seen[0]); len(objects) != 4 {
			e.Errorf("three versions and a deletion came as %d objects", len(objects))
		}
	})
}

func TestAHandlerThatMutatesAffectsNoRead(t *testing.T) {
	onOurs(t, func(e *env) {
		e.put("a", "1")
		c := e.running(cache.Options{DefaultUnsafeDisableDeepCopy: new(true)})
		read := func(want string) {
			for range 3 { // enough to make it hot
				cm := &corev1.ConfigMap{}
				if e.OK(c.Get(e.Context(), keyOf("a"), cm)); describe(cm) != want {
					e.Errorf("got %s, want %s", describe(cm), want)
				}
				e.wantList(c, want, client.UnsafeDisableDeepCopy)
			}
		}
		read("a=1")
		e.handle(e.informer(c), func(cm *corev1.ConfigMap) { cm.Data["value"] = "spoilt" })
		e.pass(0)
		read("a=1")
		e.put("a", "2")
		e.pass(0)
		read("a=2")
	})
}

func TestAStuckHandlerHoldsOnlyTheObjectsOfItsCall(t *testing.T) {
	const versions = 100
	onOurs(t, func(e *env) {
		informer := e.informer(e.running(cache.Options{}))
		stuck := (&recorder{e: e, gate: make(chan struct{})}).on(informer, toolscache.HandlerOptions{})
		var given sync.Map
		e.handle(informer, func(cm *corev1.ConfigMap) { given.Store(weak.Make(cm), nil) })
		want := []string{"add a=0"}
		e.put("a", "0")
		for version := range versions {
			e.put("a", fmt.Sprint(version+1))
			want = append(want, fmt.Sprintf("a=%d to a=%d", version, version+1))
		}
		e.pass(0)
		goruntime.GC()
		alive := 0
		for pointer := range given.Range {
			if pointer.(weak.Pointer[corev1.ConfigMap]).Value() != nil {
				alive++
			}
		}
		if alive > 1 {
			e.Errorf("%d decoded objects are still held", alive)
		}
		close(stuck.gate)
		stuck.want(want...)
	})
}
