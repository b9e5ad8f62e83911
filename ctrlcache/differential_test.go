package ctrlcache_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

var seeds = flag.Int("seeds", 1, "how many seeds the differential test plays")

const (
	// Each namespace has a marker of each kind, which passes every selector. It is written last, so a
	// cache that shows its latest round has caught up.
	marker    = "marker"
	roundNote = "round"
	// Every object has this label, which the server's own lack.
	ourLabel = "differential"
)

func namespaces() []string { return []string{"a", "b", "c"} }
func names() []string      { return []string{"one", "two", "three", "four"} }
func colours() []string    { return []string{"red", "green", "blue"} }

// kinds has one that travels as protobuf, one as JSON, and one without namespaces.
func kinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap"), widgetKind(), clusterKind()}
}

func clusterKind() schema.GroupVersionKind { return rbacv1.SchemeGroupVersion.WithKind("ClusterRole") }

func optionSets() map[string]cache.Options {
	selecting := func(requirement string) labels.Selector {
		selector, err := labels.Parse(ourLabel + requirement)
		if err != nil {
			panic(err)
		}
		return selector
	}
	allBut := func(name string) fields.Selector { return fields.OneTermNotEqualSelector("metadata.name", name) }
	stamping := func(stamp string) toolscache.TransformFunc {
		return transforming(func(obj client.Object) { obj.SetGenerateName(stamp) })
	}
	return map[string]cache.Options{
		"defaults": {ByObject: map[client.Object]cache.ByObject{&rbacv1.ClusterRole{}: {Label: selecting("")}}},
		"selectors": {
			DefaultLabelSelector: selecting(",colour!=blue"), DefaultFieldSelector: allBut("two"),
			DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true),
			ByObject: map[client.Object]cache.ByObject{&Widget{}: {
				Label: labels.Everything(), Field: fields.OneTermEqualSelector("metadata.namespace", "b"), UnsafeDisableDeepCopy: new(false),
			}},
		},
		"namespaces": {
			DefaultLabelSelector: selecting(""), DefaultTransform: stamping("cache"),
			DefaultNamespaces: map[string]cache.Config{"a": {Transform: stamping("namespace"), LabelSelector: selecting(",colour=red")}, "b": {}},
			ByObject: map[client.Object]cache.ByObject{
				&corev1.ConfigMap{}: {Transform: stamping("kind"), Field: allBut("one")},
				&Widget{}: {Transform: stamping("kind"), Namespaces: map[string]cache.Config{
					"a": {}, "c": {Transform: stamping("both"), FieldSelector: allBut("three")},
				}},
			},
		},
		"all namespaces beside named ones": {
			DefaultLabelSelector: selecting(""),
			DefaultNamespaces: map[string]cache.Config{
				"a": {LabelSelector: selecting(",colour!=green")}, cache.AllNamespaces: {Transform: stamping("rest"), FieldSelector: allBut("four")},
			},
			ByObject: map[client.Object]cache.ByObject{&Widget{}: {Namespaces: map[string]cache.Config{}}},
		},
		"a transform of everything": {
			DefaultLabelSelector: selecting(""),
			ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Transform: transforming(func(obj client.Object) {
				obj.GetObjectKind().SetGroupVersionKind(kinds()[0])
			})}},
			DefaultTransform: transforming(func(obj client.Object) {
				obj.SetResourceVersion("1")
				obj.SetUID("")
				obj.SetLabels(map[string]string{"colour": obj.GetAnnotations()["shade"]})
				if obj.GetName() == "four" {
					obj.SetName("renamed")
				}
			}),
		},
	}
}

// TestBothCachesAgree plays the same changes to controller-runtime's cache and to settle's, with each
// set of options and in each form, and compares what they give to readers and handlers.
func TestBothCachesAgree(t *testing.T) {
	cfg := settletest.Cluster(t, settletest.Bare(), settletest.Manifests("testdata"))
	cfg.QPS = -1
	user, err := client.New(cfg, client.Options{})
	harness.Must(t, err)
	for _, namespace := range namespaces() {
		harness.Must(t, user.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	}
	w := &writer{user: user}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w.t, w.random = t, rand.New(rand.NewPCG(uint64(seed), 0))
			playBoth(t, cfg, w)
		})
	}
}

func playBoth(t *testing.T, cfg *rest.Config, w *writer) {
	injector, scheme := faults.New(), newScheme()
	httpClient, err := rest.HTTPClientFor(cfg)
	harness.Must(t, err)
	mapper, err := apiutil.NewDynamicRESTMapper(cfg, httpClient)
	harness.Must(t, err)

	w.change(40)
	var all pairs
	for name, opts := range optionSets() {
		opts.Scheme, opts.Mapper = scheme, mapper
		for _, form := range forms() {
			// Each form has caches of its own, as the injector expires one watch of a kind for each client.
			all = append(all, newPairs(t, name, injector.Wrap(cfg), opts, form)...)
		}
	}
	all.each(func(v *view) { v.index("shade") })
	all.each((*view).awaitSync)
	all.compareEvents("the first list", w.round, inAnyOrder)

	w.change(60)
	all.compareEvents("changes", w.round, inOrder)
	all.each(func(v *view) { v.index("finalizers") })
	all.compareReads("changes")

	held := injector.Always(faults.Match{}, faults.HoldEvents())
	w.change(40)
	injector.ExpireWatches(faults.Match{})
	held.Lift()
	all.each(func(v *view) { v.awaitRound(w.round) })
	w.change(0) // a relist is in no order, so it is over only when a later change shows
	if tombstones := all.compareEvents("an expired watch", w.round, inAnyOrder); tombstones == 0 {
		t.Error("no deletion was missed, so the expiry proves little")
	}

	all.each((*view).listen)
	all.each((*view).awaitSync)
	all.compareEvents("a late handler", w.round, inAnyOrder)
	w.change(30)
	all.compareEvents("changes after the relist", w.round, inOrder)
	all.compareReads("changes after the relist")
}

// A writer makes seeded changes.
type writer struct {
	t      *testing.T
	user   client.Client
	random *rand.Rand
	round  int
}

func pick[T any](random *rand.Rand, among []T) T { return among[random.IntN(len(among))] }

// change makes that many changes, and then marks a new round.
func (w *writer) change(count int) {
	ctx := w.t.Context()
	for range count {
		obj := w.object(pick(w.random, kinds()), pick(w.random, namespaces()), pick(w.random, names()), pick(w.random, colours()))
		switch w.random.IntN(8) {
		case 0, 1, 2:
			harness.Must(w.t, client.IgnoreNotFound(w.user.Delete(ctx, obj)))
		case 3:
			obj.SetFinalizers([]string{"example.com/hold"})
			fallthrough
		default: // on an object that waits for its finalizer, this ends the wait
			w.put(ctx, obj)
		}
	}
	w.round++
	for _, kind := range kinds() {
		for _, namespace := range namespaces() {
			w.put(ctx, w.object(kind, namespace, marker, "red"))
			if kind == clusterKind() {
				break
			}
		}
	}
}

func (w *writer) object(kind schema.GroupVersionKind, namespace, name, colour string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	obj.SetName(name)
	obj.SetLabels(map[string]string{ourLabel: "", "colour": colour})
	obj.SetAnnotations(map[string]string{"shade": pick(w.random, colours()), roundNote: strconv.Itoa(w.round), corev1.LastAppliedConfigAnnotation: "{}"})
	switch kind {
	case clusterKind():
		obj.SetAnnotations(map[string]string{"shade": colour, roundNote: strconv.Itoa(w.round)})
		return obj
	case widgetKind():
		obj.Object["size"], obj.Object["unknown"] = w.random.Int64N(3), "to the Go type"
	default:
		obj.Object["data"] = map[string]any{"key": strconv.Itoa(w.random.Int())}
	}
	obj.SetNamespace(namespace)
	return obj
}

func (w *writer) put(ctx context.Context, obj *unstructured.Unstructured) {
	body, err := obj.MarshalJSON()
	harness.Must(w.t, err)
	err = w.user.Patch(ctx, obj, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner("test"))
	if !apierrors.IsInvalid(err) || obj.GetFinalizers() == nil { // a terminating object takes no new finalizer
		harness.Must(w.t, err)
	}
}
