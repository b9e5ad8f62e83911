package ctrlcache_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/ctrlcache"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

type form string

func forms() []form { return []form{"typed", "unstructured", "metadata"} }

// A view is one kind in one form, as one cache shows it.
type view struct {
	t      *testing.T
	cache  cache.Cache
	scheme *runtime.Scheme
	kind   schema.GroupVersionKind
	form   form
	paged  bool // the server cannot stream a list

	informer     cache.Informer
	registration toolscache.ResourceEventHandlerRegistration

	mu     sync.Mutex
	calls  []sighting
	rounds map[string]int // of the markers, by namespace
}

// A sighting is a call of a handler.
type sighting struct{ namespace, name, text string }

type pair struct {
	name         string
	theirs, ours *view
}

type pairs []pair

func newPairs(t *testing.T, name string, cfg *rest.Config, opts cache.Options, form form) (all pairs) {
	release, err := discovery.NewDiscoveryClientForConfigOrDie(cfg).ServerVersion()
	harness.Must(t, err)
	var views [2][]*view
	for i, newCache := range []cache.NewCacheFunc{cache.New, ctrlcache.New} {
		c, err := newCache(cfg, opts)
		harness.Must(t, err)
		for _, kind := range kinds() {
			v := &view{t: t, cache: c, scheme: opts.Scheme, kind: kind, form: form, paged: release.Minor == "33", rounds: map[string]int{}}
			v.listen()
			views[i] = append(views[i], v)
		}
		start(t, c)
	}
	for i, kind := range kinds() {
		all = append(all, pair{fmt.Sprintf("%s, %s, %s", name, form, kind.Kind), views[0][i], views[1][i]})
	}
	return all
}

func (all pairs) each(do func(*view)) {
	for _, p := range all {
		do(p.theirs)
		do(p.ours)
	}
}

// Calls are ordered within a namespace, but those of a list only for each object.
func inOrder(a, b sighting) int    { return cmp.Compare(a.namespace, b.namespace) }
func inAnyOrder(a, b sighting) int { return cmp.Or(inOrder(a, b), cmp.Compare(a.name, b.name)) }

// compareEvents compares the calls since the last time, up to a round.
func (all pairs) compareEvents(after string, round int, order func(a, b sighting) int) (tombstones int) {
	all.each(func(v *view) { v.awaitRound(round) })
	for _, p := range all {
		want := p.theirs.takeCalls(order)
		p.compare("events of "+after, want, p.ours.takeCalls(order))
		tombstones += strings.Count(strings.Join(want, ""), "tombstone")
	}
	return tombstones
}

func (all pairs) compareReads(after string) {
	for _, p := range all {
		p.compare("reads after "+after, p.theirs.reads(), p.ours.reads())
	}
}

func (p pair) compare(what string, want, got []string) {
	want, got = append(want, "no more"), append(got, "no more")
	for i := range min(len(want), len(got)) {
		if p.ours.comparable(got[i]) != p.ours.comparable(want[i]) {
			p.ours.t.Fatalf("%s: %s differ at number %d\ncontroller-runtime: %s\nsettle:             %s", p.name, what, i, want[i], got[i])
		}
	}
}

// comparable drops the TypeMeta that client-go leaves on those typed custom resources
// that came in a paged list, and on no others.
func (v *view) comparable(text string) string {
	if !v.paged || v.form != "typed" {
		return text
	}
	return strings.ReplaceAll(text, fmt.Sprintf(`"kind":%q,"apiVersion":%q,`, v.kind.Kind, v.kind.GroupVersion()), "")
}

func (v *view) blank(suffix string) runtime.Object {
	kind := v.kind.GroupVersion().WithKind(v.kind.Kind + suffix)
	var obj runtime.Object
	switch string(v.form) + suffix {
	case "unstructured":
		obj = &unstructured.Unstructured{}
	case "unstructuredList":
		obj = &unstructured.UnstructuredList{}
	case "metadata":
		obj = &metav1.PartialObjectMetadata{}
	case "metadataList":
		obj = &metav1.PartialObjectMetadataList{}
	default:
		typed, err := v.scheme.New(kind)
		harness.Must(v.t, err)
		return typed
	}
	obj.GetObjectKind().SetGroupVersionKind(kind)
	return obj
}

func (v *view) object() client.Object { return v.blank("").(client.Object) }

// listen adds a handler, in place of any earlier one.
func (v *view) listen() {
	var err error
	if v.informer == nil {
		v.informer, err = v.cache.GetInformer(v.t.Context(), v.object())
	} else {
		err = v.informer.RemoveEventHandler(v.registration)
	}
	harness.Must(v.t, err)
	v.registration, err = v.informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { v.note(obj, "add", initial, obj) },
		UpdateFunc: func(old, obj any) { v.note(obj, "update", old, obj) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				v.note(tombstone.Obj, "tombstone", tombstone)
			} else {
				v.note(obj, "delete", obj)
			}
		},
	})
	harness.Must(v.t, err)
}

func (v *view) note(subject any, call ...any) {
	obj := subject.(client.Object)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.calls = append(v.calls, sighting{obj.GetNamespace(), obj.GetName(), fmt.Sprintf("%T %s", obj, asJSON(call))})
	if obj.GetName() == marker {
		v.rounds[obj.GetNamespace()], _ = strconv.Atoi(obj.GetAnnotations()[roundNote])
	}
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (v *view) takeCalls(order func(a, b sighting) int) (texts []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	slices.SortStableFunc(v.calls, order)
	for _, call := range v.calls {
		texts = append(texts, call.text)
	}
	v.calls = nil
	return texts
}

func (v *view) awaitSync() {
	select {
	case <-v.registration.HasSyncedChecker().Done():
	case <-time.After(testenv.Patience):
		v.t.Fatalf("%s did not sync", v.registration.HasSyncedChecker().Name())
	}
}

func (v *view) awaitRound(round int) {
	testenv.Eventually(v.t, func() error {
		v.mu.Lock()
		defer v.mu.Unlock()
		if seen := slices.Collect(maps.Values(v.rounds)); len(seen) == 0 || slices.Min(seen) != round {
			return fmt.Errorf("%T shows the rounds %v of %s, %s, not %d", v.cache, v.rounds, v.kind.Kind, v.form, round)
		}
		return nil
	})
}

// index adds "shade", which has one value, or "finalizers", which may have none.
func (v *view) index(field string) {
	harness.Must(v.t, v.cache.IndexField(v.t.Context(), v.object(), field, func(obj client.Object) []string {
		if field == "finalizers" {
			return obj.GetFinalizers()
		}
		return []string{obj.GetAnnotations()[field]}
	}))
}

// reads describes the answers to a fixed series of reads.
func (v *view) reads() (answers []string) {
	for _, namespace := range append(namespaces(), "") {
		for _, name := range append(names(), "renamed") {
			obj, key := v.object(), client.ObjectKey{Namespace: namespace, Name: name}
			err := v.cache.Get(v.t.Context(), key, obj)
			answers = append(answers, fmt.Sprint("get ", key, " ", outcome(err), " ", asJSON(obj)))
		}
	}
	for _, namespace := range []string{"", "a", "c"} {
		for _, opts := range [][]client.ListOption{
			{},
			{client.MatchingLabels{"colour": "green"}, client.UnsafeDisableDeepCopy},
			{client.MatchingLabelsSelector{Selector: labels.Nothing()}},
			{client.MatchingFields{"shade": "red"}, client.MatchingLabels{"colour": "red"}},
			{client.MatchingFields{"shade": "blue", "finalizers": "example.com/hold"}},
			{client.MatchingFields{"unindexed": "x"}},
			{client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("shade", "red")}},
			{client.MatchingFieldsSelector{Selector: fields.Everything()}},
			{client.Continue("token")},
			{client.Limit(3)},
			{client.Limit(1), client.MatchingFields{"shade": "green"}},
		} {
			answers = append(answers, fmt.Sprintf("list %q %v %s", namespace, opts, v.list(append(opts, client.InNamespace(namespace)))))
		}
	}
	return answers
}

func (v *view) list(opts []client.ListOption) string {
	list := v.blank("List").(client.ObjectList)
	if err := v.cache.List(v.t.Context(), list, opts...); err != nil {
		return outcome(err)
	}
	var items []string
	harness.Must(v.t, meta.EachListItem(list, func(item runtime.Object) error {
		if _, limited := opts[0].(client.Limit); limited { // any of them will do
			item = nil
		}
		items = append(items, v.comparable(asJSON(item)))
		return nil
	}))
	slices.Sort(items)
	return fmt.Sprint(list.GetObjectKind().GroupVersionKind(), list.GetContinue(), list.GetResourceVersion(), items)
}

// outcome is all that a caller can tell from an error without reading it.
func outcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case apierrors.IsNotFound(err):
		return asJSON(err)
	}
	return "failed" + string(apierrors.ReasonForError(err))
}
