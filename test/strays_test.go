package test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func selecting(kind settle.Object, shard string) func(*settle.Options) {
	return func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{{Kind: kind, Labels: labels.Set{"shard": shard}.AsSelector()}}
	}
}

func (e *env) inShard(name, shard string) metav1.ObjectMeta {
	m := e.Meta(name)
	m.Labels = map[string]string{"shard": shard}
	return m
}

const leaveShard = `{"metadata":{"labels":null}}`

func TestObjectThatLeavesTheSelectorIsFinalizedAndReleased(t *testing.T) {
	e := newBareEnv(t)
	var finalized, gone harness.Tally
	controller := settle.Controller[*Widget]{
		Finalize: func(_ context.Context, _ *settle.Pass, w *Widget) error {
			if finalized.Add(w.Name) == 1 {
				return errors.New("not yet")
			}
			return nil
		},
		Gone: func(_ context.Context, key settle.Key) error {
			if gone.Add(key.Name); finalized.Of(key.Name) < 2 {
				t.Errorf("Gone came before Finalize for %s", key.Name)
			}
			return nil
		},
	}
	awaitReleased := func(name string) {
		harness.Await(e, e.Key(name), func(w *Widget) error { return harness.Equal("finalizers", len(w.Finalizers), 0) })
	}
	first := e.operator(selecting(&Widget{}, "a")).widgets(controller).start()
	other := e.operator(selecting(&Widget{}, "b")).widgets(controller).start()
	widgets := map[string]*Widget{}
	for name, shard := range map[string]string{"seen": "a", "unseen": "a", "deleted": "a", "stays": "a", "others": "b"} {
		widgets[name] = harness.Create(e, &Widget{ObjectMeta: e.inShard(name, shard)})
		e.awaitReady(name)
	}
	e.Patch(widgets["seen"], leaveShard)
	awaitReleased("seen")
	e.Eventually(func() error { return harness.Equal("calls of Gone", gone.Of("seen"), 1) })

	e.OK(errors.Join(first.Stop(), other.Stop()))
	e.Patch(widgets["unseen"], leaveShard)
	e.Patch(widgets["deleted"], leaveShard)
	e.Delete(widgets["deleted"])
	e.Delete(widgets["others"])
	o := e.operator(selecting(&Widget{}, "a"), e.elected(longLease)).widgets(controller).start()
	awaitReleased("unseen")
	harness.AwaitGone[*Widget](e, e.Key("deleted"))
	o.AwaitLog("was not managed under them", e.NS+"/others")
	e.OK(errors.Join(harness.Equal("finalized", finalized.Distinct(), 3), harness.Equal("another instance's was finalized", finalized.Of("others"), 0)))
}

func TestPodThatLeavesAFieldSelectorIsFinalized(t *testing.T) {
	e := newBareEnv(t)
	var finalized harness.Tally
	o := e.operator(func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{{Kind: &corev1.Pod{}, Fields: fields.OneTermEqualSelector("status.phase", "Pending")}}
	})
	e.OK(settle.Register(o.Manager, settle.Controller[*corev1.Pod]{
		Name:      "pod",
		Reconcile: func(context.Context, *settle.Pass, *corev1.Pod) error { return nil },
		Finalize:  func(_ context.Context, _ *settle.Pass, pod *corev1.Pod) error { finalized.Add(pod.Name); return nil },
	}))
	o.start()
	pod := e.pod("p")
	harness.Await(e, e.Key("p"), func(pod *corev1.Pod) error { return harness.Equal("finalizers", len(pod.Finalizers), 1) })
	e.Patch(pod, `{"status":{"phase":"Succeeded"}}`, settle.Subresource(pod, "status"))
	e.Delete(pod)
	harness.AwaitGone[*corev1.Pod](e, e.Key("p"))
	e.OK(harness.Equal("finalized", finalized.Of("p") > 0, true))
}

func TestFarChildOfAnOwnerOutsideTheSelectorGoesWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		child := settle.Key{Namespace: "kube-public", Name: "far"}
		o := e.operatorAs(cfg, selecting(&corev1.ConfigMap{}, "a"), func(o *settle.Options) { o.Namespaces = nil })
		e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
			Name: "config", Owns: []settle.Object{&corev1.Secret{}},
			Reconcile: func(ctx context.Context, p *settle.Pass, _ *corev1.ConfigMap) error {
				return p.Ensure(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: child.Namespace, Name: child.Name}})
			},
		}))
		o.start()
		cm := harness.Create(e, &corev1.ConfigMap{ObjectMeta: e.inShard("owner", "a")})
		time.Sleep(time.Minute)
		e.Patch(cm, leaveShard)
		time.Sleep(5 * time.Minute)
		harness.Get[*corev1.Secret](e, child)
		e.Delete(cm)
		time.Sleep(31 * time.Second)
		e.OK(errors.Join(harness.Absent[*corev1.Secret](e, e.User, child), harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("owner"))))
	})
}
