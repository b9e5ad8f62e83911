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
			e.ok(absent[*corev1.ConfigMap](e, o.Client(), e.key("none")))
			w := e.widget("w", WidgetSpec{Size: 3})
			for range 5 {
				o.rerun("w")
			}
			e.awaitReady("w")
			sees(o, e.configMap("last", "")) // so every late event has come
			o.rerun("w")

			children, err := settle.List[*corev1.ConfigMap](e.ctx, e.user, settle.InNamespace(e.ns), settle.OwnedBy(w))
			e.ok(errors.Join(err, equal("children", len(children), 3), equal("the faults applied", fault.Hits() > 0 && late.Hits() > 0, true)))
		})
	}
}

func TestWriteOfUnknownOutcomeIsResolvedByTheNextRead(t *testing.T) {
	e := newEnv(t)
	o := e.operator().start()
	c := o.Client()
	e.ok(listed[*Widget](e, c, ""))
	o.Always(faults.Match{}, faults.HoldEvents())
	o.Always(faults.Match{Verb: faults.Write}, faults.LoseReply())

	fails(t, c.Create(e.ctx, &Widget{ObjectMeta: e.meta("w")}))
	e.ok(listed[*Widget](e, c, "w"))
	fails(t, c.Delete(e.ctx, &Widget{ObjectMeta: e.meta("w")}))
	e.ok(absent[*Widget](e, c, e.key("w")))
}

func TestDeletionShowsAtOnce(t *testing.T) {
	e := newEnv(t)
	held := &Widget{ObjectMeta: e.meta("held")}
	held.Finalizers = []string{"example.com/hold"}
	create(e, held)
	pod, replaced := e.pod("pod"), e.configMap("replaced", "old")
	o := e.operator().start()
	c := o.Client()
	sees(o, held)
	sees(o, pod)
	sees(o, replaced)
	o.Always(faults.Match{}, faults.HoldEvents())

	e.ok(c.Delete(e.ctx, pod)) // the reply is the Pod, not a Status
	e.ok(absent[*corev1.Pod](e, c, e.key("pod")))

	e.ok(c.Delete(e.ctx, held))
	held, err := settle.Get[*Widget](e.ctx, c, e.key("held"))
	e.ok(err)
	e.ok(equal("terminating", held.DeletionTimestamp != nil, true))
	e.ok(c.Edit(e.ctx, held, func() error { held.Finalizers = nil; return nil }))
	e.ok(absent[*Widget](e, c, e.key("held")))

	// The cache still has a predecessor of the object that is deleted.
	e.ok(e.user.Delete(e.ctx, replaced))
	successor := e.configMap("replaced", "new")
	e.ok(equal("deleting by the old UID is a conflict", apierrors.IsConflict(e.user.Delete(e.ctx, replaced)), true))
	e.ok(c.Delete(e.ctx, successor))
	e.ok(absent[*corev1.ConfigMap](e, c, e.key("replaced")))
}

func TestEditRetriesOnFreshDataAndKeepsUnknownFields(t *testing.T) {
	e := newEnv(t)
	w := e.widget("w", WidgetSpec{})
	e.patch(w, `{"spec":{"future":1,"parts":[{"name":"a","count":1,"colour":"red"},{"name":"b","colour":"blue"}]}}`)
	o := e.operator()
	o.Once(faults.Match{Verb: "patch"}, faults.Before(func(faults.Request) {
		e.patch(&Widget{ObjectMeta: e.meta("w")}, `{"spec":{"size":10}}`)
	}))
	e.ok(o.Client().Edit(e.ctx, w, func() error {
		w.Spec.Size++
		w.Spec.Parts[0].Count++
		return nil
	}))
	stored := await[*unstructured.Unstructured](e, e.key("w"), nil, settle.OfKind(widgetKind()))
	e.ok(equal("spec", fmt.Sprint(stored.Object["spec"]), "map[future:1 parts:[map[colour:red count:2 name:a] map[colour:blue name:b]] size:11]"))

	o.ClearLog()
	e.ok(o.Client().Edit(e.ctx, w, func() error { return nil }))
	e.ok(equal("writes for no change", len(o.writes()), 0))

	e.ok(e.user.Delete(e.ctx, w))
	e.widget("w", WidgetSpec{})
	fails(t, o.Client().Edit(e.ctx, w, func() error { w.Spec.Mode = "late"; return nil }), "another object has its name")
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
	d.Namespace = e.ns
	create(e, d)
	bound, evicted, w := e.pod("bound"), e.pod("evicted"), e.widget("w", WidgetSpec{})
	o := e.operator().start()
	c := o.Client()
	e.ok(errors.Join(listed[*appsv1.Deployment](e, c, "d"), listed[*corev1.Pod](e, c, "bound evicted"), listed[*Widget](e, c, "w")))
	o.Always(faults.Match{}, faults.HoldEvents())

	scale, err := settle.Get[*autoscalingv1.Scale](e.ctx, c, e.key("d"), settle.Subresource(d, "scale"))
	e.ok(err)
	e.ok(c.Edit(e.ctx, scale, func() error { scale.Spec.Replicas = 7; return nil }, settle.Subresource(d, "scale")))
	d, err = settle.Get[*appsv1.Deployment](e.ctx, c, e.key("d"))
	e.ok(errors.Join(err, equal("replicas", *d.Spec.Replicas, 7)))

	e.ok(c.Create(e.ctx, &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}}, settle.Subresource(bound, "binding")))
	bound, err = settle.Get[*corev1.Pod](e.ctx, c, e.key("bound"))
	e.ok(errors.Join(err, equal("node", bound.Spec.NodeName, "node")))

	e.ok(c.Create(e.ctx, &policyv1.Eviction{}, settle.Subresource(evicted, "eviction")))
	e.ok(absent[*corev1.Pod](e, c, e.key("evicted")))

	w.Status.Note = "saved"
	e.ok(c.Update(e.ctx, w, settle.Subresource(w, "status")))
	w, err = settle.Get[*Widget](e.ctx, c, e.key("w"))
	e.ok(errors.Join(err, equal("note", w.Status.Note, "saved")))
}

func TestApplyOwnsWhatItSets(t *testing.T) {
	e := newEnv(t)
	e.configMap("x", "theirs")
	c := e.operator().Client()
	mine := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: e.meta("x"), Data: map[string]string{"value": "mine"}}
	}
	e.ok(equal("is a conflict", apierrors.IsConflict(c.Apply(e.ctx, mine())), true))
	applied := mine()
	e.ok(c.Apply(e.ctx, applied, settle.Force()))
	e.ok(equal("manager", applied.ManagedFields[0].Manager, "operator"))
}

func TestDryRunChangesNeitherServerNorCache(t *testing.T) {
	e := newEnv(t)
	kept := e.widget("kept", WidgetSpec{})
	c := e.operator().start().Client()
	e.ok(listed[*Widget](e, c, "kept"))
	tried := &Widget{ObjectMeta: e.meta("tried")}
	e.ok(errors.Join(c.Create(e.ctx, tried, settle.DryRun()), c.Delete(e.ctx, kept, settle.DryRun())))
	e.ok(equal("filled from the reply", tried.UID != "", true))
	e.ok(errors.Join(listed[*Widget](e, c, "kept"), listed[*Widget](e, c, "kept", settle.Live())))
}

func TestReviewsAreCreatedWithoutAName(t *testing.T) {
	e := newEnv(t)
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"}
	e.ok(equal("allowed", create(e, review).Status.Allowed, true))
}

func TestOnlyAGracePeriodOfZeroDeletesByForce(t *testing.T) {
	e := newEnv(t)
	for given, want := range map[time.Duration]int64{time.Millisecond: 1, -time.Millisecond: 1, 1500 * time.Millisecond: 2, 0: 0} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, GenerateName: "pod-", Finalizers: []string{"example.com/hold"}}, Spec: podSpec()}
		pod.Spec.NodeName = "node" // one on no node goes at once
		e.ok(e.user.Delete(e.ctx, create(e, pod), settle.GracePeriod(given)))
		e.ok(equal(given.String(), *await[*corev1.Pod](e, settle.KeyOf(pod), nil).DeletionGracePeriodSeconds, want))
	}
}
