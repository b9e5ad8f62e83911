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
)

// listed checks the names that a list returns, in order.
func listed[T settle.Object](e *env, r settle.Reader, want string, opts ...settle.ReadOption) error {
	objects, err := settle.List[T](e.ctx, r, opts...)
	return errors.Join(err, equal("listed", names(objects), want))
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
	o.env.ok(settle.RegisterIndex(o.Manager, settle.Index[*corev1.ConfigMap]{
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
	e.ok(absent[*corev1.ConfigMap](e, c, e.key("x")))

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
			cm = &corev1.ConfigMap{ObjectMeta: e.meta("x")}
			e.ok(errors.Join(set(), c.Create(e.ctx, cm)))
		case 1:
			e.ok(errors.Join(set(), c.Update(e.ctx, cm)))
		case 2:
			e.ok(c.Edit(e.ctx, cm, set))
		case 3:
			e.ok(c.Delete(e.ctx, cm))
			e.ok(absent[*corev1.ConfigMap](e, c, e.key("x")))
			value, want = strconv.Itoa(i-1), ""
		}
		if want != "" {
			got, err := settle.Get[*corev1.ConfigMap](e.ctx, c, e.key("x"))
			e.ok(err)
			e.ok(equal("value", got.Data["value"], value))
		}
		e.ok(listed[*corev1.ConfigMap](e, c, want, matching("round", value)))
		e.ok(listed[*corev1.ConfigMap](e, c, want, settle.ByIndex("value", value)))
	}
	e.ok(equal("events were delayed", late.Hits() > 0, true))
	e.ok(equal("reads that asked the server", len(o.Requests(faults.Match{Resource: "configmaps", Name: "x", If: isRead})), 0))
}

func isRead(r faults.Request) bool { return r.Verb == "get" || r.Verb == "list" }

func TestEveryReadHasItsKindAndBelongsToTheCaller(t *testing.T) {
	e := newEnv(t)
	e.configMap("x", "1")
	e.widget("x", WidgetSpec{})
	create(e, &corev1.Secret{ObjectMeta: e.meta("x")})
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
		e.ok(equal("streaming lists of "+resource, len(slices.DeleteFunc(lists, func(r faults.Request) bool { return r.Code == 429 })), 1))
	}
}

func isStreamingList(r faults.Request) bool { return r.Query.Get("sendInitialEvents") == "true" }

func checkReads[T settle.Object](o *operator, want schema.GroupVersionKind, opts []settle.ReadOption) {
	e := o.env
	e.Helper()
	for range 3 { // later rounds come from the hot set
		one, err := settle.Get[T](e.ctx, o.Client(), e.key("x"), opts...)
		e.ok(err)
		all, err := settle.List[T](e.ctx, o.Client(), opts...)
		e.ok(err)
		for obj, err := range settle.All[T](e.ctx, o.Client(), opts...) {
			e.ok(err)
			all = append(all, obj)
		}
		for _, obj := range append(all, one) {
			e.ok(equal(fmt.Sprintf("kind of a %T", obj), obj.GetObjectKind().GroupVersionKind(), want))
			e.ok(equal("a caller's change shows", obj.GetLabels()["scribble"], ""))
			obj.SetLabels(map[string]string{"scribble": "yes"})
		}
	}
}

func TestNamespacesNarrowTheCache(t *testing.T) {
	e := newEnv(t)
	second, outside := e.namespace(), e.namespace()
	for _, ns := range []string{e.ns, second, outside} {
		create(e, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: ns}})
	}
	c := e.operator(func(o *settle.Options) { o.Namespaces = []string{second, e.ns} }).start().Client()

	both := strings.Join(slices.Sorted(slices.Values([]string{e.ns, second})), " ")
	e.ok(listed[*Widget](e, c, both))
	e.ok(listed[*Widget](e, c, both, settle.Live()))
	_, err := settle.Get[*Widget](e.ctx, c, settle.Key{Namespace: outside, Name: outside})
	fails(t, err, "not cached in namespace", outside, "Options.Namespaces")
	e.ok(equal("is NotFound", apierrors.IsNotFound(err), false))
	fails(t, listed[*Widget](e, c, "", settle.InNamespace(outside)), "not cached in namespace")
	e.ok(listed[*Widget](e, c, outside, settle.InNamespace(outside), settle.Live()))
	_, err = settle.Get[*corev1.Namespace](e.ctx, c, settle.Key{Name: outside})
	e.ok(err)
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
	e.ok(errors.Join(listed[*Widget](e, c, ""), listed[*corev1.Pod](e, c, "")))
	o.Always(faults.Match{}, faults.HoldEvents())

	w := &Widget{ObjectMeta: e.meta("w")}
	e.ok(c.Create(e.ctx, w))
	e.ok(listed[*Widget](e, c, ""))
	for mine, want := range map[string]string{"yes": "w", "no": ""} {
		e.ok(c.Edit(e.ctx, w, func() error { w.Labels = map[string]string{"mine": mine}; return nil }))
		e.ok(listed[*Widget](e, c, want))
	}

	pod := &corev1.Pod{ObjectMeta: e.meta("p"), Spec: podSpec()}
	e.ok(c.Create(e.ctx, pod))
	e.ok(listed[*corev1.Pod](e, c, "p"))
	e.ok(c.Create(e.ctx, &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}}, settle.Subresource(pod, "binding")))
	e.ok(listed[*corev1.Pod](e, c, ""))
}

func TestCachedReadNeverGoesBehindALiveOne(t *testing.T) {
	e := newEnv(t)
	changed, deleted, unlisted := e.configMap("changed", "old"), e.configMap("deleted", ""), e.configMap("unlisted", "")
	o := e.operator().start()
	c := o.Client()
	sees(o, unlisted)
	o.Always(faults.Match{}, faults.HoldEvents())
	e.patch(changed, `{"data":{"value":"new"}}`)
	e.ok(errors.Join(e.user.Delete(e.ctx, deleted), e.user.Delete(e.ctx, unlisted)))
	e.ok(listed[*corev1.ConfigMap](e, c, "changed deleted unlisted"))

	_, err := settle.Get[*corev1.ConfigMap](e.ctx, c, e.key("deleted"), settle.Live())
	e.ok(equal("is NotFound", apierrors.IsNotFound(err), true))
	e.ok(listed[*corev1.ConfigMap](e, c, "changed unlisted"))
	e.ok(listed[*corev1.ConfigMap](e, c, "changed", settle.Live()))
	e.ok(listed[*corev1.ConfigMap](e, c, "changed"))
	got, err := settle.Get[*corev1.ConfigMap](e.ctx, c, e.key("changed"))
	e.ok(err)
	e.ok(equal("value", got.Data["value"], "new"))
}

func TestWriteThroughOneVersionShowsInAnother(t *testing.T) {
	e := newEnv(t)
	o := e.operator().start()
	v2 := settle.OfKind(widgetKind().GroupKind().WithVersion("v2"))
	e.ok(listed[*unstructured.Unstructured](e, o.Client(), "", v2))
	o.Always(faults.Match{}, faults.HoldEvents())
	e.ok(o.Client().Create(e.ctx, &Widget{ObjectMeta: e.meta("w")}))
	e.ok(listed[*unstructured.Unstructured](e, o.Client(), "w", v2))
}

func TestAllWalksMoreThanOnePageInOrder(t *testing.T) {
	e := newEnv(t)
	var want []string
	for i := range 300 {
		want = append(want, e.configMap(fmt.Sprintf("c%03d", i), "").Name)
	}
	var got []*corev1.ConfigMap
	for cm, err := range settle.All[*corev1.ConfigMap](e.ctx, e.operator().start().Client()) {
		e.ok(err)
		got = append(got, cm)
	}
	e.ok(equal("walked", names(got), strings.Join(want, " ")))
}

var secretCount = flag.Int("secrets", 50, "how many Secrets of 100 kB the test of on-demand bodies stores")

func TestSecretBodiesAreFetchedOnlyWhenRead(t *testing.T) {
	e := newEnv(t)
	const lastApplied, size, read = corev1.LastAppliedConfigAnnotation, 100_000, 4
	for i := range *secretCount {
		meta := e.meta(fmt.Sprint("s", i))
		meta.Annotations = map[string]string{lastApplied: "holds the body"}
		bulk := make([]byte, size)
		_, _ = rand.Read(bulk) // it never fails
		create(e, &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"value": []byte("first"), "bulk": bulk}})
	}
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: noteSecret}).start()
	for i := range read {
		e.widget(fmt.Sprint("w", i), WidgetSpec{Mode: fmt.Sprint("s", i)})
		e.ok(equal("length", e.awaitReady(fmt.Sprint("w", i)).Status.Size, len("first")))
	}
	o.rerun("w3")

	all, err := settle.List[*metav1.PartialObjectMetadata](e.ctx, o.Client(), settle.OfKind(corev1.SchemeGroupVersion.WithKind("Secret")))
	e.ok(errors.Join(err, equal("secrets", len(all), *secretCount), equal("annotation", all[0].Annotations[lastApplied], "")))
	e.ok(equal("bodies fetched", len(o.Requests(faults.Match{Verb: "get", Resource: "secrets"})), read))
	held := int(o.metric("settle_cache_bytes", "Secret"))
	t.Logf("the cache holds %d bytes for %d Secrets", held, *secretCount)
	e.ok(equal("it holds the bodies that were read, and metadata", held >= read*size && held < (read+1)*size+*secretCount*1000, true))

	e.patch(&corev1.Secret{ObjectMeta: e.meta("s3")}, `{"stringData":{"value":"the second"}}`)
	await(e, e.key("w3"), func(w *Widget) error { return equal("length", w.Status.Size, len("the second")) })
	e.ok(equal("bodies fetched", len(o.Requests(faults.Match{Verb: "get", Resource: "secrets"})), read+1))
}

func TestAnyKindCanOptInOrOutOfOnDemandBodies(t *testing.T) {
	e := newEnv(t)
	e.configMap("x", "1")
	create(e, &corev1.Secret{ObjectMeta: e.meta("x"), StringData: map[string]string{"value": "1"}})
	o := e.operator(func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{{Kind: &corev1.Secret{}, Bodies: settle.BodiesAlways}, {Kind: &corev1.ConfigMap{}, Bodies: settle.BodiesOnDemand, JSON: true}}
	}).start()
	cm, err := settle.Get[*corev1.ConfigMap](e.ctx, o.Client(), e.key("x"))
	e.ok(err)
	secret, err := settle.Get[*corev1.Secret](e.ctx, o.Client(), e.key("x"))
	e.ok(err)
	e.ok(equal("values", cm.Data["value"]+string(secret.Data["value"]), "11"))
	e.ok(equal("gets", fmt.Sprint(o.Requests(faults.Match{Verb: "get", Name: "x"})), "[get configmaps "+e.ns+"/x: 200]"))
}

func TestWritesToAbsentObjectsCostLaterReadsNothing(t *testing.T) {
	e := newEnv(t)
	o := e.operator().start()
	e.ok(listed[*Widget](e, o.Client(), ""))
	fails(t, o.Client().Delete(e.ctx, &Widget{ObjectMeta: e.meta("absent")}), "not found")
	o.ClearLog()
	e.ok(listed[*Widget](e, o.Client(), ""))
	e.ok(equal("requests", len(o.Requests(faults.Match{Resource: "widgets", Name: "absent"})), 0))
}
