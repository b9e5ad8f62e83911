package test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// reportsWatchOf reports whether the operator has any series for a watch of kind, up or down.
func (o *operator) reportsWatchOf(kind string) bool {
	o.env.Helper()
	families, err := o.Metrics().Gather()
	o.env.OK(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			for _, label := range m.GetLabel() {
				if family.GetName() == "settle_watch_up" && label.GetName() == "kind" && label.GetValue() == kind {
					return true
				}
			}
		}
	}
	return false
}

// It waits out the real 45 seconds once, for all three watches.
func TestUnusedWatchStopsAndAUsedOneGoesOnWaking(t *testing.T) {
	e := newEnv(t)
	settings := e.configMap("settings", "1")
	secret := harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("token"), Data: map[string][]byte{"value": []byte("first")}})
	var value atomic.Value
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		cm, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("settings"))
		if err != nil {
			return err
		}
		value.Store(cm.Data["value"])
		if w.Spec.Mode == "reads pods" {
			_, err = settle.List[*corev1.Pod](ctx, p)
		}
		return err
	}}).start()
	w := e.widget("w", WidgetSpec{Mode: "reads pods"})
	e.awaitReady("w")
	e.OK(o.Reports("settle_watch_up", 1, "Pod"))
	e.Patch(w, `{"spec":{"mode":"reads no pods"}}`)
	e.awaitReady("w")
	harness.Sees(o, secret)

	e.Eventually(func() error {
		return harness.Equal("Pods or Secrets are watched", o.reportsWatchOf("Pod") || o.reportsWatchOf("Secret"), false)
	})
	e.Patch(settings, `{"data":{"value":"2"}}`)
	e.Eventually(func() error { return harness.Equal[any]("the value that the pass read", value.Load(), "2") })

	// The first read of the new watch shows a write that was made while there was none.
	e.OK(o.Client().Edit(e.Context(), secret, func() error { secret.Data["value"] = []byte("second"); return nil }))
	read, err := settle.Get[*corev1.Secret](e.Context(), o.Client(), e.Key("token"))
	e.OK(err)
	e.OK(harness.Equal("the Secret's value", string(read.Data["value"]), "second"))
	e.OK(o.Reports("settle_watch_up", 1, "Secret"))
}

func TestKindsThatDeletedObjectsNamedCostNothingAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg)
		e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
			Name: "follower",
			Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
				if cm.Data["value"] == "" {
					return nil
				}
				kind := schema.GroupVersionKind{Group: "mistyped.example.com", Version: "v1", Kind: cm.Data["value"]}
				return second(settle.Get[*unstructured.Unstructured](ctx, p, e.Key("target"), settle.OfKind(kind)))
			},
		}))
		var objects []*corev1.ConfigMap
		for i := range 5 {
			objects = append(objects, e.configMap(fmt.Sprint("c", i), fmt.Sprint("Kind", i)))
		}
		o.start()
		time.Sleep(2 * time.Minute)
		e.OK(harness.Equal("a kind that a key waits for is watched", o.reportsWatchOf("Kind0"), true))

		for _, cm := range objects {
			e.Delete(cm)
		}
		time.Sleep(time.Minute)
		o.ClearLog()
		time.Sleep(10 * time.Minute)
		e.OK(harness.Equal("it is still watched", o.reportsWatchOf("Kind0"), false))
		others := o.Requests(faults.Match{If: func(r faults.Request) bool { return r.Resource != "configmaps" }})
		e.OK(harness.Equal("requests for other kinds than its own", len(others), 0))
	})
}

func TestReadThatGaveUpOnTheFirstListIsWokenByItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg)
		var listed atomic.Bool
		e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "tolerant", Run: func(ctx context.Context, p *settle.Pass) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			listed.Store(second(settle.List[*corev1.Pod](ctx, p)) == nil)
			return nil
		}}))
		slow := o.Always(faults.Match{Resource: "pods"}, faults.Block())
		o.start()
		time.Sleep(5 * time.Second)
		e.OK(harness.Equal("it has listed while the server hangs", listed.Load(), false))
		slow.Lift()
		synctest.Wait()
		e.OK(harness.Equal("it has listed once the server answers", listed.Load(), true))
	})
}

func TestReadThatFailedOnAHealthyWatchIsWokenByAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		cm := e.configMap("settings", "1")
		o := e.operatorAs(cfg)
		var value atomic.Value
		e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "tolerant", Run: func(ctx context.Context, p *settle.Pass) error {
			if read, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("settings")); err != nil {
				value.Store("unreadable")
			} else {
				value.Store(read.Data["value"])
			}
			return nil
		}}))
		o.start()
		synctest.Wait()

		// After a write of unknown outcome the next read asks the server, which fails too.
		outage := o.Always(faults.Match{If: func(r faults.Request) bool { return r.Verb != "watch" }}, faults.Fail(http.StatusGatewayTimeout))
		harness.Fails(t, o.Client().Update(e.Context(), cm.DeepCopy()))
		e.OK(o.Wake("tolerant", settle.Key{}))
		time.Sleep(20 * time.Second)
		e.OK(harness.Equal[any]("the value during the outage", value.Load(), "unreadable"))
		outage.Lift()
		e.Patch(cm, `{"data":{"value":"2"}}`)
		synctest.Wait()
		e.OK(harness.Equal[any]("the value after a change", value.Load(), "2"))
	})
}
