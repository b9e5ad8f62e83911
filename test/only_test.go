package test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// expectPasses returns a check of how many passes the task has made since the last one, for a synctest bubble.
func (o *operator) expectPasses() func(after string, want int) {
	time.Sleep(time.Minute)
	counted := o.passes.Of("task")
	return func(after string, want int) {
		o.env.Helper()
		time.Sleep(15 * time.Second)
		now := o.passes.Of("task")
		o.env.OK(harness.Equal("passes after "+after, now-counted, want))
		counted = now
	}
}

func valueOf(cm *corev1.ConfigMap) any { return cm.Data["value"] }

func TestOnlyWakesForTheViewAndForTheSetOfObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		cm := e.configMap("a", "1")
		e.Patch(cm, `{"metadata":{"labels":{"app":"x"}}}`)
		expect := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			return second(settle.List[*corev1.ConfigMap](ctx, p, settle.Matching(labels.Set{"app": "x"}.AsSelector()), settle.Only(valueOf)))
		}).start().expectPasses()

		for _, step := range []struct {
			patch  string
			passes int
		}{
			{`{"data":{"other":"1"}}`, 0},
			{`{"data":{"value":"2"}}`, 1},
			{`{"metadata":{"labels":{"more":"1"}}}`, 0},
			{`{"metadata":{"labels":{"app":"y"}}}`, 1},
			{`{"data":{"value":"3"}}`, 0},
			{`{"metadata":{"labels":{"app":"x"}}}`, 1},
		} {
			e.Patch(cm, step.patch)
			expect(step.patch, step.passes)
		}
		e.Delete(cm)
		expect("a deletion", 1)
	})
}

func TestOnlyAddsUpWithOtherReadsOfTheObject(t *testing.T) {
	other := settle.Only(func(cm *corev1.ConfigMap) any { return cm.Data["other"] })
	for name, c := range map[string]struct {
		reads    [][]settle.ReadOption
		forThird int
	}{
		"two views":            {[][]settle.ReadOption{{settle.Only(valueOf)}, {other}}, 0},
		"a view, and then all": {[][]settle.ReadOption{{settle.Only(valueOf)}, nil}, 1},
		"all, and then a view": {[][]settle.ReadOption{nil, {settle.Only(valueOf)}}, 1},
		"live":                 {[][]settle.ReadOption{{settle.Only(valueOf), settle.Live()}, {other}}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				cm := e.configMap("a", "1")
				expect := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
					for _, opts := range c.reads {
						if _, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("a"), opts...); err != nil {
							return err
						}
					}
					return nil
				}).start().expectPasses()
				for key, want := range map[string]int{"value": 1, "other": 1, "third": c.forThird} {
					e.Patch(cm, `{"data":{"`+key+`":"2"}}`)
					expect("a change to "+key, want)
				}
			})
		})
	}
}

func TestOnlyJudgesWhatChangesDuringAPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		cm := e.configMap("large", incompressible(0, 400_000))
		o := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			defer time.Sleep(5 * time.Second)
			return second(settle.Get[*corev1.ConfigMap](ctx, p, e.Key("large"), settle.Only(func(cm *corev1.ConfigMap) any { return cm.Data["used"] })))
		}).start()
		expect := o.expectPasses()
		for key, want := range map[string]int{"unused": 1, "used": 2} {
			e.OK(o.Wake("task", settle.Key{}))
			for i := range 5 {
				time.Sleep(100 * time.Millisecond)
				e.Patch(cm, fmt.Sprintf(`{"data":{%q:"%d","value":%q}}`, key, i, incompressible(i+1, 400_000)))
			}
			expect("changes to "+key, want)
		}
	})
}

func TestOnlyIsNotWokenByThePassesOwnWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		e.configMap("a", "0")
		var writes atomic.Int64
		o := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			cm, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("a"), settle.Only(valueOf))
			if err != nil {
				return err
			}
			cm.Data["value"] = strconv.FormatInt(writes.Add(1), 10)
			defer time.Sleep(time.Duration(writes.Load()%2) * time.Second) // so the view runs before the end of one pass, and perhaps after that of the next
			return p.Update(ctx, cm)
		}).start()
		expect := o.expectPasses()
		e.OK(o.Wake("task", settle.Key{}))
		expect("a Wake", 1)
		e.OK(harness.Equal("writes", writes.Load(), 2))
	})
}

func TestOnlySeesTheBodyOfASecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		secret := harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s"), StringData: map[string]string{"used": "1"}})
		expect := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			return second(settle.Get[*corev1.Secret](ctx, p, e.Key("s"), settle.Only(func(s *corev1.Secret) any { return s.Data["used"] })))
		}).start().expectPasses()
		for i, key := range []string{"unused", "unused", "used", "unused"} {
			e.Patch(secret, fmt.Sprintf(`{"stringData":{%q:"v%d"}}`, key, i))
			expect("a change to "+key, map[string]int{"used": 1}[key])
		}
	})
}

func TestOnlyCountsTheChangeIfItsViewPanicsOrHangs(t *testing.T) {
	for _, fault := range []string{"panicked", "hangs"} {
		t.Run(fault, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				cm, release := e.configMap("a", "1"), make(chan struct{})
				defer close(release)
				o := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
					return second(settle.Get[*corev1.ConfigMap](ctx, p, e.Key("a"), settle.Only(func(*corev1.ConfigMap) any {
						if fault == "panicked" {
							panic("oops")
						}
						return <-release
					})))
				}).start()
				expect := o.expectPasses()
				for i := range 2 { // the watch goes on, so the view holds no lock of the store's
					e.Patch(cm, fmt.Sprintf(`{"data":{"other":"%d"}}`, i))
					expect("a change", 1)
				}
				o.AwaitLog("view", fault)
			})
		})
	}
}

func TestOnlyOnARealServer(t *testing.T) {
	e := newBareEnv(t)
	pod := e.pod("x")
	var typed, generic atomic.Value
	o := e.operator().task(func(ctx context.Context, p *settle.Pass) error {
		pods, err := settle.List[*corev1.Pod](ctx, p, settle.InNamespace(e.NS), settle.Only(func(pod *corev1.Pod) any { return pod.Status.Reason }))
		if err != nil {
			return err
		}
		u, err := settle.Get[*unstructured.Unstructured](ctx, p, e.Key("x"), settle.OfKind(corev1.SchemeGroupVersion.WithKind("Pod")), settle.Only(func(u *unstructured.Unstructured) any { return u.GetLabels() }))
		if err == nil {
			typed.Store(pods[0].Status.Reason)
			generic.Store(u.GetLabels()["a"])
		}
		return err
	}).start()
	await := func(seen *atomic.Value, want string) {
		e.Eventually(func() error { return harness.Equal[any]("what the pass saw", seen.Load(), want) })
	}
	await(&typed, "")
	for i := range 5 {
		e.Patch(pod, fmt.Sprintf(`{"status":{"message":"%d"}}`, i), settle.Subresource(pod, "status"))
	}
	e.Patch(pod, `{"status":{"reason":"Why"}}`, settle.Subresource(pod, "status"))
	await(&typed, "Why")
	e.Patch(pod, `{"metadata":{"labels":{"a":"b"}}}`)
	await(&generic, "b")
	e.Eventually(func() error { return harness.Equal("passes", o.passes.Of("task"), 3) })
}

func TestOnlyIsRefusedWhereItCannotWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		c := e.operatorAs(cfg).start().Client()
		for phrase, opts := range map[string][]settle.ReadOption{
			"give both the same type": {settle.Only(func(*corev1.Pod) any { return nil })},
			"is nil":                  {settle.Only[*corev1.ConfigMap](nil)},
			"takes one Only":          {settle.Only(valueOf), settle.Only(valueOf)},
			"remove Only":             {settle.Only(valueOf), settle.Untracked()},
		} {
			harness.Fails(t, second(settle.List[*corev1.ConfigMap](e.Context(), c, opts...)), phrase)
		}
	})
}
