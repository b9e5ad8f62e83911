package cache_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

// A callLog is a Tracker that writes down what it is told.
type callLog []string

func (*callLog) Dependents() cache.Dependents { return nil }

func (l *callLog) Depend(d cache.Dependency) cache.Receipt {
	*l = append(*l, fmt.Sprintf("depend in %q", d.Namespace()))
	return l
}
func (l *callLog) Saw(at ...cache.Position)                         { *l = append(*l, fmt.Sprint("saw stores: ", len(at))) }
func (l *callLog) Unreadable(*cache.Cache, schema.GroupVersionKind) { *l = append(*l, "unreadable") }
func (l *callLog) Wrote(cache.Written)                              { *l = append(*l, "wrote") }

func TestEveryReadRegistersBeforeItCanFail(t *testing.T) {
	always := func(m faults.Match, fault faults.Fault) func(*rig) {
		return func(r *rig) { r.faults.Always(m, fault) }
	}
	failed := []string{`depend in "default"`}
	for name, c := range map[string]struct {
		prepare func(*rig)
		want    []string
	}{
		"success":           {func(*rig) {}, []string{`depend in "default"`, "saw stores: 1"}},
		"failed discovery":  {always(faults.Match{}, faults.Fail(http.StatusInternalServerError)), failed},
		"a forbidden kind":  {always(faults.Match{Resource: "configmaps"}, faults.Fail(http.StatusForbidden)), failed},
		"a slow first list": {always(faults.Match{Resource: "configmaps"}, faults.Block()), failed},
		"a doubt that cannot be resolved": {func(r *rig) {
			r.expectValue(inDefault, "1")
			r.Doubt(configMaps.Kind.GroupKind(), inDefault)
			r.faults.Always(faults.Match{Verb: "list"}, faults.Fail(http.StatusInternalServerError))
		}, failed},
	} {
		withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
			r.set(inDefault, "1")
			c.prepare(r)
			for _, live := range []bool{false, true} {
				var get, list callLog
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
				read := plainRead
				read.Live, read.Tracker = live, &get
				_, _ = r.Get(ctx, read, inDefault) // the log shows how it went
				read.Tracker = &list
				r.List(ctx, read, store.Query{Namespace: "default"}, func(runtime.Object, error) bool { return true })
				cancel()
				if !slices.Equal(get, c.want) || !slices.Equal(list, c.want) {
					t.Errorf("%s, live %v: Get told the tracker %q and List %q, want %q", name, live, get, list, c.want)
				}
			}
		})
	}
}

func TestAClusterScopedReadDependsOnNoNamespace(t *testing.T) {
	withRig(t, twoNamespaces, func(t *testing.T, r *rig) {
		for _, want := range [][]string{
			{`depend in "stray"`, "saw stores: 0", `depend in ""`, "saw stores: 1"}, // before discovery
			{`depend in ""`, "saw stores: 1"},
		} {
			var calls callLog
			slow := r.faults.Always(faults.Match{}, faults.Before(func(faults.Request) { time.Sleep(time.Second) }))
			read := cache.Read{Kind: corev1.SchemeGroupVersion.WithKind("Namespace"), Like: &corev1.Namespace{}, Tracker: &calls}
			_, err := r.Get(t.Context(), read, types.NamespacedName{Namespace: "stray", Name: "default"})
			must(t, err)
			if slow.Lift(); !slices.Equal(calls, want) {
				t.Errorf("the tracker was told %q, want %q", calls, want)
			}
		}
	})
}

func TestWholeAsksForJSONAndTheStoreStaysRight(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		r.set(inDefault, "1")
		r.expectValue(inDefault, "1")
		r.faults.Always(faults.Match{Resource: "configmaps"}, faults.HoldEvents())
		expectStored := func(value string, want wire.Encoding) {
			t.Helper()
			r.expectValue(inDefault, value)
			_, e := r.Peek(configMaps.Kind, inDefault)
			if raw, err := e.Raw(); err != nil || raw.Encoding != want {
				t.Errorf("value %s came in encoding %v, %v; want %v", value, raw.Encoding, err, want)
			}
		}
		behindItsBack := func(value string) {
			_, err := r.Client.Do(t.Context(), setting(inDefault, value).Request)
			must(t, err)
		}
		whole := plainRead
		whole.Live, whole.Whole = true, true

		write := setting(inDefault, "2")
		write.Whole = true
		_, err := r.Write(t.Context(), write)
		must(t, err)
		expectStored("2", wire.JSON)

		behindItsBack("3")
		_, err = r.Get(t.Context(), whole, inDefault)
		must(t, err)
		expectStored("3", wire.JSON)

		behindItsBack("4")
		r.List(t.Context(), whole, store.Query{}, func(_ runtime.Object, err error) bool { must(t, err); return true })
		expectStored("4", wire.JSON)

		r.set(inDefault, "5")
		expectStored("5", wire.Protobuf)
	})
}

func TestAnIndexAddedWhileRunningCoversOldAndNewStores(t *testing.T) {
	withRig(t, twoNamespaces, func(t *testing.T, r *rig) {
		r.set(inDefault, "red")
		r.set(inPublic, "red")
		r.set(types.NamespacedName{Namespace: "default", Name: "b"}, "blue")
		r.expectValue(inDefault, "red")
		byValue := func(obj wire.Object) ([]string, error) {
			var cm corev1.ConfigMap
			err := obj.Decode(configMaps.Kind, &cm)
			return []string{cm.Data["value"]}, err
		}
		if !r.AddIndex(configMaps.Kind, "value", byValue) || r.AddIndex(configMaps.Kind, "value", byValue) {
			t.Fatal("want the index added once")
		}
		var found []string
		r.List(t.Context(), plainRead, store.Query{Index: "value", Value: "red"}, func(obj runtime.Object, err error) bool {
			must(t, err)
			cm := obj.(*corev1.ConfigMap)
			found = append(found, cm.Namespace+"/"+cm.Name)
			return true
		})
		if want := []string{"default/a", "kube-public/a"}; !slices.Equal(found, want) {
			t.Errorf("found %v, want %v", found, want)
		}
	})
}

func TestResolveAnyFindsThePreferredVersionThatHasTheKind(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		define := func(kind, plural, versions string) {
			_, err := r.Client.Do(t.Context(), wire.Request{
				Method: http.MethodPost, ContentType: runtime.ContentTypeJSON,
				Resource: wire.Resource{Kind: schema.FromAPIVersionAndKind("apiextensions.k8s.io/v1", "CustomResourceDefinition"), Plural: "customresourcedefinitions"},
				Body: fmt.Appendf(nil, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"%[2]s.example.com"},
					"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":%[1]q,"plural":%[2]q},"versions":[%[3]s]}}`, kind, plural, versions),
			})
			must(t, err)
		}
		version := func(name string, storage bool) string {
			return fmt.Sprintf(`{"name":%q,"served":true,"storage":%v,"schema":{"openAPIV3Schema":{"type":"object"}}}`, name, storage)
		}
		define("Gadget", "gadgets", version("v1beta1", true)+","+version("v1", false))
		define("Gizmo", "gizmos", version("v1beta1", true))

		for kind, want := range map[string]string{"Gadget.example.com": "v1", "Gizmo.example.com": "v1beta1", "ConfigMap": "v1", "Deployment.apps": "v1"} {
			resource, err := r.Client.ResolveAny(t.Context(), schema.ParseGroupKind(kind))
			if err != nil || resource.Kind.Version != want || resource.HasScale != (kind == "Deployment.apps") {
				t.Errorf("%s is resolved as %+v, %v; want version %s", kind, resource, err, want)
			}
		}
		for _, kind := range []string{"Mistyped.example.com", "Gadget.mistyped.example", "Mistyped"} {
			if _, err := r.Client.ResolveAny(t.Context(), schema.ParseGroupKind(kind)); !meta.IsNoMatchError(err) {
				t.Errorf("%s: %v", kind, err)
			}
		}
	})
}

func TestALongListThatIsRepeatedEndsUpHot(t *testing.T) {
	withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
		const objects = 300
		for i := range objects {
			r.set(types.NamespacedName{Namespace: "default", Name: fmt.Sprint("map-", i)}, "1")
		}
		repeat := func(read func(context.Context, cache.Read, store.Query, cache.Yield)) (hot int) {
			for range 10 {
				read(t.Context(), plainRead, store.Query{Namespace: "default"}, func(_ runtime.Object, err error) bool {
					must(t, err)
					return true
				})
			}
			return r.Hot.Stats().Objects
		}
		if walked, listed := repeat(r.Walk), repeat(r.List); walked != 0 || listed < objects {
			t.Errorf("%d objects are hot after walks and %d after lists, want none and %d", walked, listed, objects)
		}
	})
}
