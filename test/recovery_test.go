package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// noteConfig copies into status the value of the ConfigMap that the spec names.
func noteConfig(ctx context.Context, p *settle.Pass, w *Widget) error {
	cm, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: w.Namespace, Name: w.Spec.Mode})
	if err == nil {
		w.Status.Note = cm.Data["value"]
	}
	return err
}

// noteSecret is noteConfig for the length of a Secret's value.
func noteSecret(ctx context.Context, p *settle.Pass, w *Widget) error {
	secret, err := settle.Get[*corev1.Secret](ctx, p, settle.Key{Namespace: w.Namespace, Name: w.Spec.Mode})
	if err == nil {
		w.Status.Size = len(secret.Data["value"])
	}
	return err
}

func (e *env) awaitNote(name, want string) {
	e.Helper()
	harness.Await(e, e.Key(name), func(w *Widget) error { return harness.Equal("note", w.Status.Note, want) })
}

func TestDeletionMissedByAnExpiredWatchIsFound(t *testing.T) {
	e := newEnv(t)
	x := e.configMap("x", "here")
	e.Patch(x, `{"metadata":{"labels":{"a":"b"}}}`)
	o := indexByValue(e.operator()).widgets(settle.Controller[*Widget]{Reconcile: noteConfig}).start()
	e.widget("w", WidgetSpec{Mode: "x"})
	e.awaitReady("w")

	configMaps := faults.Match{Resource: "configmaps"}
	held := o.Always(configMaps, faults.HoldEvents())
	e.OK(e.User.Delete(e.Context(), x))
	o.ExpireWatches(configMaps)
	held.Lift()

	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NotFound", "ConfigMap "+e.NS+"/x")
	e.OK(errors.Join(listed[*corev1.ConfigMap](e, o.Client(), "", matching("a", "b")), listed[*corev1.ConfigMap](e, o.Client(), "", settle.ByIndex("value", "here"))))
	configMaps.If = func(r faults.Request) bool { // Kubernetes 1.33 refuses to stream
		return isStreamingList(r) && r.Code == http.StatusOK || r.Verb == "list" && r.Query.Get("limit") != "1"
	}
	e.OK(harness.Equal("listed again", len(o.Requests(configMaps)) > 1, true))
}

func TestRestartNeverActsOnAnEarlierObjectOfTheSameName(t *testing.T) {
	e := newEnv(t)
	var finalized harness.Tally
	controller := settle.Controller[*Widget]{
		Owns:      []settle.Object{&corev1.ConfigMap{}},
		Reconcile: ensureConfig(),
		Finalize: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			finalized.Add(w.Name)
			return p.Delete(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta(w.Name)}) // by name, so it would hit a successor's
		},
	}
	old := &Widget{ObjectMeta: e.Meta("x")}
	old.Finalizers = []string{"operator.settle-k8s.github.io/widget"}
	e.OK(e.User.Delete(e.Context(), harness.Create(e, old)))
	terminatingAt := harness.Await[*Widget](e, e.Key("x"), nil).ResourceVersion
	e.Patch(old, `{"metadata":{"finalizers":null}}`)
	e.widget("x", WidgetSpec{})
	first := e.operator().widgets(controller).start()
	e.awaitReady("x")
	child := harness.Await[*corev1.ConfigMap](e, e.Key("x"), nil)
	e.OK(first.Stop())

	for _, streaming := range []bool{true, false} {
		o := e.operator().widgets(controller)
		o.Always(faults.Match{}, faults.StaleLists(terminatingAt))
		if !streaming {
			o.Always(faults.Match{}, faults.RefuseStreamingLists())
		}
		o.start().rerun("x")
		e.OK(o.Stop())
	}
	e.OK(errors.Join(harness.Equal("finalized", finalized.Of("x"), 0), harness.Equal("child", harness.Await[*corev1.ConfigMap](e, e.Key("x"), nil).UID, child.UID)))
}

func TestFallsBackToAPagedList(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]faults.Fault{"streaming is refused": faults.RefuseStreamingLists(), "the stream never ends": faults.SwallowListEnd()} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.widget("before", WidgetSpec{})
			o := e.operator().widgets(settle.Controller[*Widget]{})
			o.Always(faults.Match{Resource: "widgets"}, fault)
			o.start()
			e.OK(listed[*Widget](e, o.Client(), "before"))
			e.widget("after", WidgetSpec{})
			e.awaitReady("after")
			e.OK(harness.Equal("paged", len(o.Requests(faults.Match{Verb: "list", Resource: "widgets"})) > 0, true))
		})
	}
}

func TestSilentWatchIsNoticed(t *testing.T) {
	e := newEnv(t)
	x := e.configMap("x", "old")
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: noteConfig}).start()
	e.widget("w", WidgetSpec{Mode: "x"})
	e.awaitNote("w", "old")
	e.Eventually(func() error {
		return harness.Equal("silenced", o.SilenceWatches(faults.Match{Resource: "configmaps"}), 1)
	})
	e.Patch(x, `{"data":{"value":"new"}}`)
	e.awaitNote("w", "new")
}

func TestCacheIsRebuiltAfterAnEtcdRestore(t *testing.T) {
	e := newPrivateEnv(t)
	x := e.configMap("x", "in the snapshot")
	e.widget("w", WidgetSpec{Mode: "x"})
	snapshot, err := e.cluster.Snapshot(e.Context())
	e.OK(err)
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: noteConfig}).start()
	c := o.Client()
	e.awaitReady("w")

	// These writes stay ahead of the watch, and far ahead of the restored server.
	held := o.Always(faults.Match{}, faults.HoldEvents())
	for i := range 300 {
		e.OK(c.Edit(e.Context(), x, func() error { x.Data["value"] = fmt.Sprint("lost ", i); return nil }))
	}
	e.OK(errors.Join(c.Create(e.Context(), &corev1.ConfigMap{ObjectMeta: e.Meta("lost")}), c.Delete(e.Context(), x)))
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NotFound")
	e.OK(e.cluster.Restore(e.Context(), snapshot))
	held.Lift()

	e.Eventually(func() error { return listed[*corev1.ConfigMap](e, c, "x") })
	e.awaitNote("w", "in the snapshot")
	e.Patch(x, `{"data":{"value":"later"}}`)
	e.awaitNote("w", "later")
}

func TestUnreadableObjectAffectsOnlyItself(t *testing.T) {
	e := newEnv(t)
	spoil := func(name string) {
		bad := &unstructured.Unstructured{}
		bad.SetGroupVersionKind(widgetKind())
		bad.SetNamespace(e.NS)
		bad.SetName(name)
		e.Patch(bad, `{"spec":{"size":"three"}}`)
	}
	for _, name := range []string{"early", "good", "late"} {
		e.widget(name, WidgetSpec{})
	}
	spoil("early")
	var gone harness.Tally
	o := e.operator().widgets(settle.Controller[*Widget]{Gone: func(_ context.Context, key settle.Key) error { gone.Add(key.Name); return nil }}).start()
	e.awaitReady("good")
	e.awaitReady("late")
	spoil("late")

	for _, name := range []string{"early", "late"} {
		e.OK(harness.Says(e.awaitEvent(name, corev1.EventTypeWarning, "Unreadable").Message, name, "size"))
		_, err := settle.Get[*Widget](e.Context(), o.Client(), e.Key(name))
		harness.Fails(t, err, name)
		e.OK(harness.Equal("is NotFound", apierrors.IsNotFound(err), false))
	}
	rest, err := settle.List[*Widget](e.Context(), o.Client())
	harness.Fails(t, err, "early", "late")
	e.OK(errors.Join(harness.Equal("the rest", names(rest), "good"), harness.Equal("taken for deleted", gone.Distinct(), 0)))

	e.Patch(&Widget{ObjectMeta: e.Meta("early")}, `{"spec":{"size":3}}`)
	e.awaitReady("early")
}

func TestForbiddenKindBlocksOnlyItsReadersAndHeals(t *testing.T) {
	e := newEnv(t)
	e.Grant("test.example.com", "widgets", "widgets/status")
	cfg, err := e.cluster.UserConfig(e.NS)
	e.OK(err)
	e.configMap("x", "allowed now")
	e.operatorAs(cfg).widgets(settle.Controller[*Widget]{
		Workers: 1,
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if w.Spec.Mode == "" {
				return nil
			}
			return noteConfig(ctx, p, w)
		},
	}).start()

	e.widget("reader", WidgetSpec{Mode: "x"})
	e.awaitCondition("reader", "Blocked", metav1.ConditionTrue, "Forbidden", "cannot ", `"configmaps"`, e.NS)
	e.widget("other", WidgetSpec{})
	e.awaitReady("other")
	e.Grant("", "configmaps")
	e.awaitNote("reader", "allowed now")
}

const gadgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// gadgets returns a kind of this test's own, without a status subresource, and its CRD.
func (e *env) gadgets() (schema.GroupVersionKind, []manifest.Object) {
	group := e.NS + ".example.com"
	crd, err := manifest.Parse("gadgets.yaml", []byte(strings.ReplaceAll(gadgetCRD, "GROUP", group)))
	e.OK(err)
	return schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Gadget"}, crd
}

func (e *env) unstructured(kind schema.GroupVersionKind, name string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	u.SetNamespace(e.NS)
	u.SetName(name)
	return u
}

func TestKindThatComesAndGoes(t *testing.T) {
	e := newEnv(t)
	kind, crd := e.gadgets()
	o := e.operator().widgets(settle.Controller[*Widget]{
		// The error is swallowed, so only the kind's return can wake the key.
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			gadgets, err := settle.List[*unstructured.Unstructured](ctx, p, settle.OfKind(kind))
			if w.Status.Note = names(gadgets); err != nil || len(gadgets) == 0 {
				w.Status.Note = "none"
			}
			return nil
		},
	})
	e.OK(settle.Register(o.Manager, settle.Controller[*metav1.PartialObjectMetadata]{
		Name: "gadget", Kind: kind,
		Reconcile: func(_ context.Context, _ *settle.Pass, g *metav1.PartialObjectMetadata) error {
			o.passes.Add(g.Name)
			return nil
		},
	}))
	pprof.Do(e.Context(), pprof.Labels("test", e.NS), func(context.Context) { o.start() }) // its goroutines inherit the label
	e.widget("w", WidgetSpec{})

	for _, name := range []string{"first", "second"} {
		e.awaitNote("w", "none")
		e.Eventually(func() error {
			return harness.Says(fmt.Sprint(listed[*unstructured.Unstructured](e, o.Client(), "", settle.OfKind(kind))), "no matches for kind")
		})
		o.rerun("w")
		e.OK(manifest.Apply(e.Context(), e.cluster.Config(), crd))
		harness.Create(e, e.unstructured(kind, name))
		e.awaitNote("w", name)
		e.Eventually(func() error { return harness.Equal("the gadget ran", o.passes.Of(name) > 0, true) })
		e.OK(e.User.Delete(e.Context(), crd[0].Unstructured))
	}
	e.OK(o.Stop())
	e.Eventually(func() error { return noGoroutinesLabelled(e.NS) })
}

// noGoroutinesLabelled ignores connections, which client-go shares among clients.
func noGoroutinesLabelled(label string) error {
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		return err
	}
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, label) && !strings.Contains(stack, "readLoop") {
			return fmt.Errorf("still running:\n%s", stack)
		}
	}
	return nil
}

// touchy is a Widget whose own JSON methods panic on some values.
type touchy struct{ Widget }

func (w *touchy) DeepCopyObject() runtime.Object {
	return &touchy{*w.Widget.DeepCopyObject().(*Widget)}
}

func (w *touchy) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &w.Widget)
	if w.Spec.Mode == "unreadable" {
		panic("cannot read " + w.Spec.Mode)
	}
	return err
}

func (w *touchy) MarshalJSON() ([]byte, error) {
	if w.Spec.Mode == "unwritable" {
		panic("cannot write it")
	}
	return json.Marshal(&w.Widget)
}

func TestPanicInATypesOwnMethodsAffectsOnlyItsObject(t *testing.T) {
	e := newEnv(t)
	o := e.operator(func(o *settle.Options) {
		o.Scheme = runtime.NewScheme()
		o.Scheme.AddKnownTypeWithName(widgetKind(), &touchy{})
	})
	e.OK(settle.Register(o.Manager, settle.Controller[*touchy]{
		Name: "touchy", Conditions: func(w *touchy) *[]metav1.Condition { return &w.Status.Conditions },
		Reconcile: func(context.Context, *settle.Pass, *touchy) error { return nil },
	}))
	o.start()
	e.widget("a", WidgetSpec{Mode: "unreadable"})
	e.widget("b", WidgetSpec{Mode: "unwritable"})
	e.OK(harness.Says(e.awaitEvent("a", corev1.EventTypeWarning, "Unreadable").Message, "touchy panics"))
	o.AwaitLog("panic: cannot write it", "key="+e.NS+"/b")
	e.widget("c", WidgetSpec{})
	e.awaitReady("c")
}

func TestLiveReadOfAMissingKindIsWokenByItsArrival(t *testing.T) {
	e := newEnv(t)
	kind, crd := e.gadgets()
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		_, err := settle.List[*unstructured.Unstructured](ctx, p, settle.OfKind(kind), settle.Live())
		w.Status.Note = fmt.Sprint("installed: ", err == nil)
		return nil
	}}).start()
	e.widget("w", WidgetSpec{})
	e.awaitNote("w", "installed: false")
	o.AwaitLog("Cannot watch yet")
	e.OK(manifest.Apply(e.Context(), e.cluster.Config(), crd))
	e.awaitNote("w", "installed: true")
}
