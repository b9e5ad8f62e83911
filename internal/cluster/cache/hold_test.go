package cache_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

var twoNamespaces = cache.Scope{Namespaces: []string{"default", "kube-public"}}

func TestAWatchStops45SecondsAfterItsLastHolderAndRead(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		r.set(inDefault, "1")
		first, second := r.Watch(configMaps.Kind), r.Watch(configMaps.Kind)
		first()
		first() // must not count for the second
		r.expectWatchedAfter(time.Hour, true)
		second()
		r.expectWatchedAfter(44*time.Second, true)
		r.expectValue(inDefault, "1")
		r.expectWatchedAfter(44*time.Second, true)
		r.expectWatchedAfter(time.Second, false)
	})
}

func TestAStoppedWatchLeavesNothing(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		r.set(inDefault, "1")
		r.expectValue(inDefault, "1")
		r.expectValue(inDefault, "1")
		if hot := r.Hot.Stats().Objects; hot != 1 {
			t.Fatalf("the hot set has %d objects, want 1", hot)
		}
		r.expectWatchedAfter(time.Minute, false)

		r.faults.ClearLog()
		time.Sleep(time.Hour)
		if open, sent := r.faults.CutWatches(faults.Match{}), r.faults.Requests(faults.Match{}); open+len(sent) > 0 {
			t.Errorf("%d watches are open, and it has sent %v", open, sent)
		}
		if hot, stats := r.Hot.Stats(), r.Stats(); hot.Objects+hot.Bytes+len(stats) > 0 {
			t.Errorf("the hot set has %+v, and the stats are %+v", hot, stats)
		}
		var changes []cache.Change
		r.locked(func() { changes = r.changes })
		last := changes[len(changes)-1]
		if last.New == nil || last.Store.Stats().Objects > 0 {
			t.Fatalf("the last change is %+v, in a store of %+v; want no deletion, and an empty store", last, last.Store.Stats())
		}
		_, err := last.Store.DecodeCold(last.New, &corev1.ConfigMap{})
		must(t, err)
	})
}

func TestReadsSeeWritesAcrossAStop(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		r.set(inDefault, "before")
		r.expectValue(inDefault, "before")
		r.expectWatchedAfter(time.Minute, false)
		r.set(inDefault, "while stopped")
		r.expectValue(inDefault, "while stopped")

		// One watch stops and another lists the old value, all while a write is on its way.
		var lag *faults.Rule
		r.faults.Once(faults.Match{Verb: faults.Write}, faults.Before(func(faults.Request) {
			r.expectWatchedAfter(46*time.Second, false)
			r.expectValue(inDefault, "while stopped")
			lag = r.faults.Always(faults.Match{Resource: "configmaps"}, faults.HoldEvents())
		}))
		r.set(inDefault, "across")
		r.expectValue(inDefault, "across")
		lag.Lift()
	})
}

func TestASlowReadKeepsItsWatch(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		const count = 300 // more than a page
		for i := range count {
			r.set(types.NamespacedName{Namespace: "default", Name: fmt.Sprint("item-", i)}, "")
		}
		found := 0
		r.Walk(t.Context(), plainRead, store.Query{Namespace: "default"}, func(obj runtime.Object, err error) bool {
			must(t, err)
			if _, ours := obj.(*corev1.ConfigMap).Data["value"]; ours {
				found++
			}
			time.Sleep(time.Second)
			return true
		})
		if found != count {
			t.Errorf("found %d of %d", found, count)
		}
		r.expectWatchedAfter(45*time.Second, false)
	})
}

func TestEachNamespaceStartsAndStopsByItself(t *testing.T) {
	withRig(t, twoNamespaces, func(t *testing.T, r *rig) {
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			var running []string
			for _, namespace := range []string{"default", "kube-public", "kube-system"} {
				if s, _ := r.Peek(configMaps.Kind, types.NamespacedName{Namespace: namespace}); s != nil {
					running = append(running, namespace)
				}
			}
			if !slices.Equal(running, want) {
				t.Fatalf("it has stores for %v, want %v", running, want)
			}
		}
		r.set(inDefault, "1")
		r.set(inPublic, "2")
		release := r.WatchIn(configMaps.Kind, "default")
		expect("default")
		r.expectValue(inPublic, "2")
		expect("default", "kube-public")
		time.Sleep(time.Minute)
		expect("default")

		_, err := r.Get(t.Context(), plainRead, types.NamespacedName{Namespace: "kube-system", Name: "a"})
		if _, outside := errors.AsType[*cache.ScopeError](err); !outside {
			t.Errorf("a read outside the scope returned %v", err)
		}
		expect("default")

		var values []string
		r.List(t.Context(), plainRead, store.Query{}, func(obj runtime.Object, err error) bool {
			must(t, err)
			if cm := obj.(*corev1.ConfigMap); cm.Name == "a" {
				values = append(values, cm.Data["value"])
			}
			return true
		})
		if !slices.Equal(values, []string{"1", "2"}) {
			t.Errorf("a list of all namespaces has %v", values)
		}
		release()
		time.Sleep(time.Minute)
		expect()
	})
}

func TestEachEndOfAnUnreadableStateIsAnnounced(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		failThen := func(what string, fault faults.Fault, begin func(), end func(*faults.Rule)) {
			t.Helper()
			rule := r.faults.Always(faults.Match{Resource: "configmaps"}, fault)
			defer rule.Lift()
			begin()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := r.Get(ctx, plainRead, inDefault); err == nil || r.takeRecoveries() != 0 {
				t.Fatalf("%s: the read returned %v, or a recovery came early", what, err)
			}
			if end(rule); r.takeRecoveries() != 1 {
				t.Fatalf("%s: want one recovery", what)
			}
		}
		r.set(inDefault, "1")
		failThen("a slow first list", faults.Block(), func() {}, (*faults.Rule).Lift)
		failThen("a slow catch-up", faults.Block(), r.CatchUp, (*faults.Rule).Lift)
		r.expectWatchedAfter(time.Minute, false)
		failThen("a forbidden kind that nothing needs", faults.Fail(http.StatusForbidden), func() {}, func(*faults.Rule) { time.Sleep(time.Minute) })
	})
}
