package test

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// listed checks the names that a list returns, in order.
func listed[T settle.Object](e *env, r settle.Reader, want string, opts ...settle.ReadOption) error {
	objects, err := settle.List[T](e.Context(), r, opts...)
	return errors.Join(err, harness.Equal("listed", names(objects), want))
}

func names[T settle.Object](objects []T) string {
	var all []string
	for _, obj := range objects {
		if obj.GetName() != "kube-root-ca.crt" {
			all = append(all, obj.GetName())
		}
	}
	return strings.Join(all, " ")
}

func matching(key, value string) settle.ReadOption {
	return settle.Matching(labels.Set{key: value}.AsSelector())
}

func indexByValue(o *operator) *operator {
	o.env.OK(settle.RegisterIndex(o.Manager, settle.Index[*corev1.ConfigMap]{
		Name:   "value",
		Values: func(c *corev1.ConfigMap) []string { return []string{c.Data["value"]} },
	}))
	return o
}

func TestReadsSeeWritesWhileTheWatchLags(t *testing.T) {
	e := newEnv(t)
	o := indexByValue(e.operator()).start()
	late := o.Always(faults.Match{Resource: "configmaps"}, faults.DelayEvents(300*time.Millisecond))
	c := o.Client()
	e.OK(harness.Absent[*corev1.ConfigMap](e, c, e.Key("x")))

	// One name is made, changed and deleted over and over, so late events always concern it.
	var cm *corev1.ConfigMap
	for i := range 1000 {
		value, want := strconv.Itoa(i), "x"
		set := func() error {
			cm.Labels, cm.Data = map[string]string{"round": value}, map[string]string{"value": value}
			return nil
		}
		switch i % 4 {
		case 0:
			cm = &corev1.ConfigMap{ObjectMeta: e.Meta("x")}
			e.OK(errors.Join(set(), c.Create(e.Context(), cm)))
		case 1:
			e.OK(errors.Join(set(), c.Update(e.Context(), cm)))
		case 2:
			e.OK(c.Edit(e.Context(), cm, set))
		case 3:
			e.OK(c.Delete(e.Context(), cm))
			e.OK(harness.Absent[*corev1.ConfigMap](e, c, e.Key("x")))
			value, want = strconv.Itoa(i-1), ""
		}
		if want != "" {
			got, err := settle.Get[*corev1.ConfigMap](e.Context(), c, e.Key("x"))
			e.OK(err)
			e.OK(harness.Equal("value", got.Data["value"], value))
		}
		e.OK(listed[*corev1.ConfigMap](e, c, want, matching("round", value)))
		e.OK(listed[*corev1.ConfigMap](e, c, want, settle.ByIndex("value", value)))
	}
	e.OK(harness.Equal("events were delayed", late.Hits() > 0, true))
	e.OK(harness.Equal("reads that asked the server", len(o.Requests(faults.Match{Resource: "configmaps", Name: "x", If: isRead})), 0))
}

func isRead(r faults.Request) bool { return r.Verb == "get" || r.Verb == "list" }

func TestEveryReadHasItsKindAndBelongsToTheCaller(t *testing.T) {
	e := newEnv(t)
	e.configMap("x", "1")
	e.widget("x", WidgetSpec{})
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("x")})
	o := e.operator().start()
	for _, how := range [][]settle.ReadOption{nil, {settle.Live()}} {
		checkReads[*corev1.ConfigMap](o, corev1.SchemeGroupVersion.WithKind("ConfigMap"), how)
		checkReads[*corev1.Secret](o, corev1.SchemeGroupVersion.WithKind("Secret"), how)
		checkReads[*Widget](o, widgetKind(), how)
		for _, kind := range []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("Secret"), widgetKind()} {
			checkReads[*unstructured.Unstructured](o, kind, append(how, settle.OfKind(kind)))
			checkReads[*metav1.PartialObjectMetadata](o, kind, append(how, settle.OfKind(kind)))
		}
	}
	for _, resource := range []string{"configmaps", "secrets", "widgets"} {
		lists := o.Requests(faults.Match{Verb: "watch", Resource: resource, If: isStreamingList})
		e.OK(harness.Equal("streaming lists of "+resource, len(slices.DeleteFunc(lists, func(r faults.Request) bool { return r.Code == 429 })), 1))
	}
}

func isStreamingList(r faults.Request) bool { return r.Query.Get("sendInitialEvents") == "true" }

func checkReads[T settle.Object](o *operator, want schema.GroupVersionKind, opts []settle.ReadOption) {
	e := o.env
	e.Helper()
	for range 3 { // later rounds come from the hot set
		one, err := settle.Get[T](e.Context(), o.Client(), e.Key("x"), opts...)
		e.OK(err)
		all, err := settle.List[T](e.Context(), o.Client(), opts...)
		e.OK(err)
		for obj, err := range settle.All[T](e.Context(), o.Client(), opts...) {
			e.OK(err)
			all = append(all, obj)
		}
		for _, obj := range append(all, one) {
			e.OK(harness.Equal(fmt.Sprintf("kind of a %T", obj), obj.GetObjectKind().GroupVersionKind(), want))
			e.OK(harness.Equal("a caller's change shows", obj.GetLabels()["scribble"], ""))
			obj.SetLabels(map[string]string{"scribble": "yes"})
		}
	}
}

func TestNamespacesNarrowTheCache(t *testing.T) {
	e := newEnv(t)
	second, outside := e.NewNamespace(), e.NewNamespace()
	for _, ns := range []string{e.NS, second, outside} {
		harness.Create(e, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: ns}})
	}
	c := e.operator(func(o *settle.Options) { o.Namespaces = []string{second, e.NS} }).start().Client()

	both := strings.Join(slices.Sorted(slices.Values([]string{e.NS, second})), " ")
	e.OK(listed[*Widget](e, c, both))
	e.OK(listed[*Widget](e, c, both, settle.Live()))
	_, err := settle.Get[*Widget](e.Context(), c, settle.Key{Namespace: outside, Name: outside})
	harness.Fails(t, err, "not cached in namespace", outside, "Options.Namespaces")
	e.OK(harness.Equal("is NotFound", apierrors.IsNotFound(err), false))
	harness.Fails(t, listed[*Widget](e, c, "", settle.InNamespace(outside)), "not cached in namespace")
	e.OK(listed[*Widget](e, c, outside, settle.InNamespace(outside), settle.Live()))
	_, err = settle.Get[*corev1.Namespace](e.Context(), c, settle.Key{Name: outside})
	e.OK(err)
}

func TestWritesEnterAndLeaveASelectorAtOnce(t *testing.T) {
	e := newEnv(t)
	o := e.operator(func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{
			{Kind: &Widget{}, Labels: labels.Set{"mine": "yes"}.AsSelector()},
			{Kind: &corev1.Pod{}, Fields: fields.OneTermEqualSelector("spec.nodeName", "")},
		}
	}).start()
	c := o.Client()
	e.OK(errors.Join(listed[*Widget](e, c, ""), listed[*corev1.Pod](e, c, "")))
	o.Always(faults.Match{}, faults.HoldEvents())

	w := &Widget{ObjectMeta: e.Meta("w")}
	e.OK(c.Create(e.Context(), w))
	e.OK(listed[*Widget](e, c, ""))
	for mine, want := range map[string]string{"yes": "w", "no": ""} {
		e.OK(c.Edit(e.Context(), w, func() error { w.Labels = map[string]string{"mine": mine}; return nil }))
		e.OK(listed[*Widget](e, c, want))
	}

	pod := &corev1.Pod{ObjectMeta: e.Meta("p"), Spec: podSpec()}
	e.OK(c.Create(e.Context(), pod))
	e.OK(listed[*corev1.Pod](e, c, "p"))
	e.OK(c.Create(e.Context(), &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}}, settle.Subresource(pod, "binding")))
	e.OK(listed[*corev1.Pod](e, c, ""))
}

func TestCachedReadNeverGoesBehindALiveOne(t *testing.T) {
	e := newEnv(t)
	changed, deleted, unlisted := e.configMap("changed", "old"), e.configMap("deleted", ""), e.configMap("unlisted", "")
	o := e.operator().start()
	c := o.Client()
	harness.Sees(o, unlisted)
	o.Always(faults.Match{}, faults.HoldEvents())
	e.Patch(changed, `{"data":{"value":"new"}}`)
	e.OK(errors.Join(e.User.Delete(e.Context(), deleted), e.User.Delete(e.Context(), unlisted)))
	e.OK(listed[*corev1.ConfigMap](e, c, "changed deleted unlisted"))

	_, err := settle.Get[*corev1.ConfigMap](e.Context(), c, e.Key("deleted"), settle.Live())
	e.OK(harness.Equal("is NotFound", apierrors.IsNotFound(err), true))
	e.OK(listed[*corev1.ConfigMap](e, c, "changed unlisted"))
	e.OK(listed[*corev1.ConfigMap](e, c, "changed", settle.Live()))
	e.OK(listed[*corev1.ConfigMap](e, c, "changed"))
	got, err := settle.Get[*corev1.ConfigMap](e.Context(), c, e.Key("changed"))
	e.OK(err)
	e.OK(harness.Equal("value", got.Data["value"], "new"))
}

func TestWriteThroughOneVersionShowsInAnother(t *testing.T) {
	e := newEnv(t)
	o := e.operator().start()
	v2 := settle.OfKind(widgetKind().GroupKind().WithVersion("v2"))
	e.OK(listed[*unstructured.Unstructured](e, o.Client(), "", v2))
	o.Always(faults.Match{}, faults.HoldEvents())
	e.OK(o.Client().Create(e.Context(), &Widget{ObjectMeta: e.Meta("w")}))
	e.OK(listed[*unstructured.Unstructured](e, o.Client(), "w", v2))
}

func TestAllWalksMoreThanOnePageInOrder(t *testing.T) {
	e := newEnv(t)
	var want []string
	for i := range 300 {
		want = append(want, e.configMap(fmt.Sprintf("c%03d", i), "").Name)
	}
	var got []*corev1.ConfigMap
	for cm, err := range settle.All[*corev1.ConfigMap](e.Context(), e.operator().start().Client()) {
		e.OK(err)
		got = append(got, cm)
	}
	e.OK(harness.Equal("walked", names(got), strings.Join(want, " ")))
}

var secretCount = flag.Int("secrets", 50, "how many Secrets of 100 kB the test of on-demand bodies stores")

func TestSecretBodiesAreFetchedOnlyWhenRead(t *testing.T) {
	e := newEnv(t)
	const lastApplied, size, read = corev1.LastAppliedConfigAnnotation, 100_000, 4
	for i := range *secretCount {
		meta := e.Meta(fmt.Sprint("s", i))
		meta.Annotations = map[string]string{lastApplied: "holds the body"}
		bulk := make([]byte, size)
		_, _ = rand.Read(bulk) // it never fails
		harness.Create(e, &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"value": []byte("first"), "bulk": bulk}})
	}
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: noteSecret}).start()
	for i := range read {
		e.widget(fmt.Sprint("w", i), WidgetSpec{Mode: fmt.Sprint("s", i)})
		e.OK(harness.Equal("length", e.awaitReady(fmt.Sprint("w", i)).Status.Size, len("first")))
	}
	o.rerun("w3")

	all, err := settle.List[*metav1.PartialObjectMetadata](e.Context(), o.Client(), settle.OfKind(corev1.SchemeGroupVersion.WithKind("Secret")))
	e.OK(errors.Join(err, harness.Equal("secrets", len(all), *secretCount), harness.Equal("annotation", all[0].Annotations[lastApplied], "")))
	e.OK(harness.Equal("bodies fetched", len(o.Requests(faults.Match{Verb: "get", Resource: "secrets"})), read))
	held := int(o.Metric("settle_cache_bytes", "Secret"))
	t.Logf("the cache holds %d bytes for %d Secrets", held, *secretCount)
	e.OK(harness.Equal("it holds the bodies that were read, and metadata", held >= read*size && held < (read+1)*size+*secretCount*1000, true))

	e.Patch(&corev1.Secret{ObjectMeta: e.Meta("s3")}, `{"stringData":{"value":"the second"}}`)
	harness.Await(e, e.Key("w3"), func(w *Widget) error { return harness.Equal("length", w.Status.Size, len("the second")) })
	e.OK(harness.Equal("bodies fetched", len(o.Requests(faults.Match{Verb: "get", Resource: "secrets"})), read+1))
}

func TestAnyKindCanOptInOrOutOfOnDemandBodies(t *testing.T) {
	e := newEnv(t)
	e.configMap("x", "1")
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("x"), StringData: map[string]string{"value": "1"}})
	o := e.operator(func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{{Kind: &corev1.Secret{}, Bodies: settle.BodiesAlways}, {Kind: &corev1.ConfigMap{}, Bodies: settle.BodiesOnDemand, JSON: true}}
	}).start()
	cm, err := settle.Get[*corev1.ConfigMap](e.Context(), o.Client(), e.Key("x"))
	e.OK(err)
	secret, err := settle.Get[*corev1.Secret](e.Context(), o.Client(), e.Key("x"))
	e.OK(err)
	e.OK(harness.Equal("values", cm.Data["value"]+string(secret.Data["value"]), "11"))
	e.OK(harness.Equal("gets", fmt.Sprint(o.Requests(faults.Match{Verb: "get", Name: "x"})), "[get configmaps "+e.NS+"/x: 200]"))
}

func TestWritesToAbsentObjectsCostLaterReadsNothing(t *testing.T) {
	e := newEnv(t)
	o := e.operator().start()
	e.OK(listed[*Widget](e, o.Client(), ""))
	harness.Fails(t, o.Client().Delete(e.Context(), &Widget{ObjectMeta: e.Meta("absent")}), "not found")
	o.ClearLog()
	e.OK(listed[*Widget](e, o.Client(), ""))
	e.OK(harness.Equal("requests", len(o.Requests(faults.Match{Resource: "widgets", Name: "absent"})), 0))
}
