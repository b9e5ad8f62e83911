package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func TestBrokenConversionWebhookBlocksOnlyItsReaders(t *testing.T) {
	e := newBareEnv(t)
	kind, crd := e.gadgets()
	e.OK(manifest.Apply(e.Context(), e.cluster.Config(), crd))
	harness.Create(e, e.unstructured(kind, "stored-as-v1"))
	const schema = `"schema":{"openAPIV3Schema":{"type":"object"}}`
	e.Patch(crd[0].Unstructured, `{"spec":{
		"versions":[{"name":"v1","served":true,"storage":true,`+schema+`},{"name":"v2","served":true,"storage":false,`+schema+`}],
		"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"service":{"namespace":"`+e.NS+`","name":"absent"}}}}}}`)
	kind.Version = "v2"
	e.Eventually(func() error {
		return harness.Says(second(settle.List[*unstructured.Unstructured](e.Context(), e.User, settle.OfKind(kind))), "conversion webhook")
	})
	e.operator().widgets(settle.Controller[*Widget]{Timeout: time.Hour, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		if w.Name == "unrelated" {
			return nil
		}
		return second(settle.List[*unstructured.Unstructured](ctx, p, settle.OfKind(kind)))
	}}).start()
	for i := range 4 {
		e.widget(fmt.Sprint("reader-", i), WidgetSpec{})
	}
	e.widget("unrelated", WidgetSpec{})
	e.awaitReady("unrelated")
	e.awaitCondition("reader-3", "Blocked", metav1.ConditionTrue, "KindUnavailable", "Gadget", "storage is (re)initializing")

	e.Patch(crd[0].Unstructured, `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	e.awaitReady("reader-3")
}

// A gauge remembers the most that were inside at once.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(n int) (most int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.most = max(g.most, g.now)
	return g.most
}

func TestWaitingPassesHoldUpNoOtherKey(t *testing.T) {
	listPods := func(ctx context.Context, p *settle.Pass) error { return second(settle.List[*corev1.Pod](ctx, p)) }
	createPod := func(ctx context.Context, p *settle.Pass) error {
		return p.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "p-"}, Spec: podSpec()})
	}
	pods, group := faults.Match{Resource: "pods"}, faults.Match{If: func(r faults.Request) bool { return strings.HasPrefix(r.Path, "/apis/coordination.k8s.io") }}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "l"}}
	for name, c := range map[string]struct {
		workers, waiters int
		hangs            faults.Match
		call             func(context.Context, *settle.Pass) error
		mostInside       int
	}{
		"a first list":             {4, 8, pods, listPods, 9},
		"a first list, many keys":  {4, 400, pods, listPods, 265},
		"a first list, one worker": {1, 8, pods, listPods, 1},
		"a write":                  {4, 8, pods, createPod, 9},
		"discovery":                {4, 8, group, func(ctx context.Context, p *settle.Pass) error { return p.Apply(ctx, lease.DeepCopy()) }, 9},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				o := e.operatorAs(cfg)
				var finished harness.Tally
				var inside, working gauge
				e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
					Name: "config", Workers: c.workers,
					Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
						inside.add(1)
						defer inside.add(-1)
						if cm.Data["value"] == "waits" {
							if err := c.call(ctx, p); err != nil {
								return err
							}
						}
						working.add(1)
						time.Sleep(10 * time.Millisecond)
						working.add(-1)
						finished.Add(cm.Name)
						return nil
					},
				}))
				hang := o.Always(c.hangs, faults.Block())
				o.start()
				for i := range c.waiters {
					e.configMap(fmt.Sprint("waiter-", i), "waits")
				}
				synctest.Wait()
				e.configMap("unrelated", "")
				time.Sleep(5 * time.Second)
				e.OK(errors.Join(harness.Equal("passes of the unrelated key", finished.Of("unrelated"), 1), harness.Equal("keys finished", finished.Distinct(), 1)))
				hang.Lift()
				time.Sleep(4 * time.Second)
				e.OK(harness.Equal("keys finished", finished.Distinct(), c.waiters+1))
				if working.add(0) > c.workers || inside.add(0) > c.mostInside {
					t.Errorf("%d passes worked at once, and %d were under way", working.add(0), inside.add(0))
				}
			})
		})
	}
}

func TestPassThatWaitsUnderTheUsersLockGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg)
		var finished harness.Tally
		lock := make(chan struct{}, 1)
		e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
			Name: "config",
			Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
				lock <- struct{}{}
				defer func() { <-lock }()
				err := errors.Join(second(settle.List[*corev1.Pod](ctx, p)), p.Apply(ctx, &corev1.Secret{ObjectMeta: e.Meta(cm.Name)}))
				if err == nil {
					finished.Add(cm.Name)
				}
				return err
			},
		}))
		slow := faults.Before(func(faults.Request) { time.Sleep(3 * time.Second) })
		o.Once(faults.Match{Resource: "pods"}, slow)
		o.Always(faults.Match{Verb: faults.Write}, slow)
		o.start()
		for i := range 8 {
			e.configMap(fmt.Sprint("c-", i), "")
		}
		time.Sleep(90 * time.Second)
		e.OK(harness.Equal("keys finished", finished.Distinct(), 8))
	})
}

func TestToleratedFailureOfAReadIsRetried(t *testing.T) {
	gets := faults.Match{Verb: "get", Resource: "secrets"}
	for name, c := range map[string]struct {
		faults.Fault
		options []settle.ReadOption
	}{
		"a live read":      {faults.Fail(http.StatusInternalServerError), []settle.ReadOption{settle.Live()}},
		"a body":           {faults.Refuse(), nil},
		"a forbidden body": {faults.Fail(http.StatusForbidden), nil},
		"a timeout":        {faults.Block(), nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s")})
				o := e.operatorAs(cfg)
				var passes atomic.Int32
				var read atomic.Bool
				e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "tolerant", Run: func(ctx context.Context, p *settle.Pass) error {
					ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
					defer cancel()
					passes.Add(1)
					read.Store(second(settle.Get[*corev1.Secret](ctx, p, e.Key("s"), c.options...)) == nil)
					return nil
				}}))
				fault := o.Always(gets, c.Fault)
				o.start()
				time.Sleep(5 * time.Minute)
				e.OK(errors.Join(harness.Equal("read", read.Load(), false), harness.Equal("backed off", passes.Load() < 30, true)))
				fault.Lift()
				time.Sleep(20 * time.Second)
				e.OK(harness.Equal("read", read.Load(), true))
				settled := passes.Load()
				time.Sleep(5 * time.Minute)
				e.OK(harness.Equal("passes", passes.Load(), settled))
			})
		})
	}
}

func TestIndexFunctionThatHangsAffectsOnlyItsObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg)
		var hanging atomic.Int32
		e.OK(settle.RegisterIndex(o.Manager, settle.Index[*corev1.ConfigMap]{Name: "value", Values: func(cm *corev1.ConfigMap) []string {
			if cm.Name == "bad" {
				hanging.Add(1)
				<-t.Context().Done()
			}
			return []string{cm.Data["value"]}
		}}))
		o.start()
		e.OK(listed[*corev1.ConfigMap](e, o.Client(), ""))
		e.Patch(e.configMap("bad", "x"), `{"data":{"again":"1"}}`)
		e.configMap("good", "x")
		time.Sleep(6 * time.Second)
		found, err := settle.List[*corev1.ConfigMap](e.Context(), o.Client(), settle.ByIndex("value", "x"))
		harness.Fails(t, err, "default/bad", "must not block")
		e.OK(errors.Join(harness.Equal("the rest", names(found), "good"), harness.Equal("calls that hang", hanging.Load(), 1)))
	})
}

// An initializing server answers watches as one does whose own cache cannot be filled.
type initializing struct {
	next   http.RoundTripper
	broken *atomic.Bool
}

func (s initializing) RoundTrip(r *http.Request) (*http.Response, error) {
	if !s.broken.Load() || !r.URL.Query().Has("watch") {
		return s.next.RoundTrip(r)
	}
	const status = `{"apiVersion":"v1","kind":"Status","code":429,"reason":"TooManyRequests","message":"storage is (re)initializing: the webhook failed"}`
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(status))}, nil
}

func TestKindThatBreaksAfterItsFirstListIsNotReadStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		var broken atomic.Bool
		cfg = rest.CopyConfig(cfg)
		cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return initializing{next, &broken} })
		o := e.operatorAs(cfg, func(o *settle.Options) { o.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}}} }).start()
		e.OK(listed[*corev1.ConfigMap](e, o.Client(), ""))
		broken.Store(true)
		o.CutWatches(faults.Match{})
		e.configMap("new", "")
		time.Sleep(30 * time.Second)
		e.OK(second(settle.List[*corev1.ConfigMap](e.Context(), o.Client())))
		time.Sleep(time.Minute)
		harness.Fails(t, second(settle.List[*corev1.ConfigMap](e.Context(), o.Client())), "the webhook failed")
		broken.Store(false)
		time.Sleep(30 * time.Second)
		e.OK(listed[*corev1.ConfigMap](e, o.Client(), "new"))
	})
}
