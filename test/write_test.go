package test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// keepCount makes generateName children until there are as many as the spec says.
func keepCount(ctx context.Context, p *settle.Pass, w *Widget) error {
	children, err := settle.List[*corev1.ConfigMap](ctx, p, settle.OwnedBy(w))
	for i := len(children); i < w.Spec.Size && err == nil; i++ {
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "child-"}}
		if err = p.Own(child); err == nil {
			err = p.Create(ctx, child)
		}
	}
	return err
}

func TestGeneratedChildrenAreNeverOneTooMany(t *testing.T) {
	t.Parallel()
	creates := faults.Match{Verb: "create", Resource: "configmaps"}
	for name, inject := range map[string]func(*operator) *faults.Rule{
		"events late and doubled": func(o *operator) *faults.Rule { return o.Always(faults.Match{}, faults.DuplicateEvents()) },
		"a reply lost":            func(o *operator) *faults.Rule { return o.Once(creates, faults.LoseReply()) },
		"a reply lost, then the server away": func(o *operator) *faults.Rule {
			lost := o.Once(creates, faults.LoseReply())
			o.Once(creates, faults.After(func(faults.Request) { o.Times(5, creates, faults.Refuse()) }))
			return lost
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			o := e.operator().widgets(settle.Controller[*Widget]{Owns: []settle.Object{&corev1.ConfigMap{}}, Reconcile: keepCount})
			late := o.Always(faults.Match{Resource: "configmaps"}, faults.DelayEvents(5*time.Second))
			fault := inject(o)
			o.start()
			e.OK(harness.Absent[*corev1.ConfigMap](e, o.Client(), e.Key("none")))
			w := e.widget("w", WidgetSpec{Size: 3})
			for range 5 {
				o.rerun("w")
			}
			e.awaitReady("w")
			harness.Sees(o, e.configMap("last", "")) // so every late event has come
			o.rerun("w")

			children, err := settle.List[*corev1.ConfigMap](e.Context(), e.User, settle.InNamespace(e.NS), settle.OwnedBy(w))
			e.OK(errors.Join(err, harness.Equal("children", len(children), 3), harness.Equal("the faults applied", fault.Hits() > 0 && late.Hits() > 0, true)))
		})
	}
}

func TestWriteOfUnknownOutcomeIsResolvedByTheNextRead(t *testing.T) {
	e := newEnv(t)
	o := e.operator().start()
	c := o.Client()
	e.OK(listed[*Widget](e, c, ""))
	o.Always(faults.Match{}, faults.HoldEvents())
	o.Always(faults.Match{Verb: faults.Write}, faults.LoseReply())

	harness.Fails(t, c.Create(e.Context(), &Widget{ObjectMeta: e.Meta("w")}))
	e.OK(listed[*Widget](e, c, "w"))
	harness.Fails(t, c.Delete(e.Context(), &Widget{ObjectMeta: e.Meta("w")}))
	e.OK(harness.Absent[*Widget](e, c, e.Key("w")))
}

func TestDeletionShowsAtOnce(t *testing.T) {
	e := newEnv(t)
	held := &Widget{ObjectMeta: e.Meta("held")}
	held.Finalizers = []string{"example.com/hold"}
	harness.Create(e, held)
	pod, replaced := e.pod("pod"), e.configMap("replaced", "old")
	o := e.operator().start()
	c := o.Client()
	harness.Sees(o, held)
	harness.Sees(o, pod)
	harness.Sees(o, replaced)
	o.Always(faults.Match{}, faults.HoldEvents())

	e.OK(c.Delete(e.Context(), pod)) // the reply is the Pod, not a Status
	e.OK(harness.Absent[*corev1.Pod](e, c, e.Key("pod")))

	e.OK(c.Delete(e.Context(), held))
	held, err := settle.Get[*Widget](e.Context(), c, e.Key("held"))
	e.OK(err)
	e.OK(harness.Equal("terminating", held.DeletionTimestamp != nil, true))
	e.OK(c.Edit(e.Context(), held, func() error { held.Finalizers = nil; return nil }))
	e.OK(harness.Absent[*Widget](e, c, e.Key("held")))

	// The cache still has a predecessor of the object that is deleted.
	e.OK(e.User.Delete(e.Context(), replaced))
	successor := e.configMap("replaced", "new")
	e.OK(harness.Equal("deleting by the old UID is a conflict", apierrors.IsConflict(e.User.Delete(e.Context(), replaced)), true))
	e.OK(c.Delete(e.Context(), successor))
	e.OK(harness.Absent[*corev1.ConfigMap](e, c, e.Key("replaced")))
}

func TestEditRetriesOnFreshDataAndKeepsUnknownFields(t *testing.T) {
	e := newEnv(t)
	w := e.widget("w", WidgetSpec{})
	e.Patch(w, `{"spec":{"future":1,"parts":[{"name":"a","count":1,"colour":"red"},{"name":"b","colour":"blue"}]}}`)
	o := e.operator()
	o.Once(faults.Match{Verb: "patch"}, faults.Before(func(faults.Request) {
		e.Patch(&Widget{ObjectMeta: e.Meta("w")}, `{"spec":{"size":10}}`)
	}))
	e.OK(o.Client().Edit(e.Context(), w, func() error {
		w.Spec.Size++
		w.Spec.Parts[0].Count++
		return nil
	}))
	stored := harness.Await[*unstructured.Unstructured](e, e.Key("w"), nil, settle.OfKind(widgetKind()))
	e.OK(harness.Equal("spec", fmt.Sprint(stored.Object["spec"]), "map[future:1 parts:[map[colour:red count:2 name:a] map[colour:blue name:b]] size:11]"))

	o.ClearLog()
	e.OK(o.Client().Edit(e.Context(), w, func() error { return nil }))
	e.OK(harness.Equal("writes for no change", len(o.Writes()), 0))

	e.OK(e.User.Delete(e.Context(), w))
	e.widget("w", WidgetSpec{})
	harness.Fails(t, o.Client().Edit(e.Context(), w, func() error { w.Spec.Mode = "late"; return nil }), "another object has its name")
}

func deployment(name string) *appsv1.Deployment {
	app := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{
		Paused:   true, // so that upstream's controller leaves it be
		Selector: &metav1.LabelSelector{MatchLabels: app},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: app}, Spec: podSpec()},
	}}
}

func TestSubresourceWritesShowAtOnce(t *testing.T) {
	e := newEnv(t)
	d := deployment("d")
	d.Namespace = e.NS
	harness.Create(e, d)
	bound, evicted, w := e.pod("bound"), e.pod("evicted"), e.widget("w", WidgetSpec{})
	o := e.operator().start()
	c := o.Client()
	e.OK(errors.Join(listed[*appsv1.Deployment](e, c, "d"), listed[*corev1.Pod](e, c, "bound evicted"), listed[*Widget](e, c, "w")))
	o.Always(faults.Match{}, faults.HoldEvents())

	scale, err := settle.Get[*autoscalingv1.Scale](e.Context(), c, e.Key("d"), settle.Subresource(d, "scale"))
	e.OK(err)
	e.OK(c.Edit(e.Context(), scale, func() error { scale.Spec.Replicas = 7; return nil }, settle.Subresource(d, "scale")))
	d, err = settle.Get[*appsv1.Deployment](e.Context(), c, e.Key("d"))
	e.OK(errors.Join(err, harness.Equal("replicas", *d.Spec.Replicas, 7)))

	e.OK(c.Create(e.Context(), &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}}, settle.Subresource(bound, "binding")))
	bound, err = settle.Get[*corev1.Pod](e.Context(), c, e.Key("bound"))
	e.OK(errors.Join(err, harness.Equal("node", bound.Spec.NodeName, "node")))

	e.OK(c.Create(e.Context(), &policyv1.Eviction{}, settle.Subresource(evicted, "eviction")))
	e.OK(harness.Absent[*corev1.Pod](e, c, e.Key("evicted")))

	w.Status.Note = "saved"
	e.OK(c.Update(e.Context(), w, settle.Subresource(w, "status")))
	w, err = settle.Get[*Widget](e.Context(), c, e.Key("w"))
	e.OK(errors.Join(err, harness.Equal("note", w.Status.Note, "saved")))
}

func TestApplyOwnsWhatItSets(t *testing.T) {
	e := newEnv(t)
	e.configMap("x", "theirs")
	c := e.operator().Client()
	mine := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: e.Meta("x"), Data: map[string]string{"value": "mine"}}
	}
	e.OK(harness.Equal("is a conflict", apierrors.IsConflict(c.Apply(e.Context(), mine())), true))
	applied := mine()
	e.OK(c.Apply(e.Context(), applied, settle.Force()))
	e.OK(harness.Equal("manager", applied.ManagedFields[0].Manager, "operator"))
}

func TestDryRunChangesNeitherServerNorCache(t *testing.T) {
	e := newEnv(t)
	kept := e.widget("kept", WidgetSpec{})
	c := e.operator().start().Client()
	e.OK(listed[*Widget](e, c, "kept"))
	tried := &Widget{ObjectMeta: e.Meta("tried")}
	e.OK(errors.Join(c.Create(e.Context(), tried, settle.DryRun()), c.Delete(e.Context(), kept, settle.DryRun())))
	e.OK(harness.Equal("filled from the reply", tried.UID != "", true))
	e.OK(errors.Join(listed[*Widget](e, c, "kept"), listed[*Widget](e, c, "kept", settle.Live())))
}

func TestReviewsAreCreatedWithoutAName(t *testing.T) {
	e := newEnv(t)
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"}
	e.OK(harness.Equal("allowed", harness.Create(e, review).Status.Allowed, true))
}

func TestOnlyAGracePeriodOfZeroDeletesByForce(t *testing.T) {
	e := newEnv(t)
	for given, want := range map[time.Duration]int64{time.Millisecond: 1, -time.Millisecond: 1, 1500 * time.Millisecond: 2, 0: 0} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: e.NS, GenerateName: "pod-", Finalizers: []string{"example.com/hold"}}, Spec: podSpec()}
		pod.Spec.NodeName = "node" // one on no node goes at once
		e.OK(e.User.Delete(e.Context(), harness.Create(e, pod), settle.GracePeriod(given)))
		e.OK(harness.Equal(given.String(), *harness.Await[*corev1.Pod](e, settle.KeyOf(pod), nil).DeletionGracePeriodSeconds, want))
	}
}
