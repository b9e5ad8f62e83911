package test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// A pass is charged its CPU, but at most its duration. spend uses more CPU than the time that it
// lets pass in a synctest bubble, so the charge is that time on any machine.
func spend(d time.Duration) {
	const bytesPerMillisecond = 4 << 20
	for range d.Milliseconds() {
		sha256.Sum256(make([]byte, bytesPerMillisecond))
	}
	time.Sleep(d)
}

func TestCostlyKeyIsPacedUnderChurnAndRunsAtOnceForAnEdit(t *testing.T) {
	const cost, changes = 20 * time.Millisecond, 80
	for name, c := range map[string]struct {
		patch, subresource string
		watched            bool
	}{
		"status":          {`{"status":{"message":"%d"}}`, "status", false},
		"annotations":     {`{"metadata":{"annotations":{"n":"%d"}}}`, "", false},
		"through a Watch": {`{"status":{"message":"%d"}}`, "status", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				pod, settings := e.pod("p"), e.configMap("settings", "")
				var passes atomic.Int64
				var podVersion, setting atomic.Value
				task := settle.Task{Name: "task"}
				var opts []settle.ReadOption
				if c.watched {
					task.Watches, opts = []settle.Watcher{settle.Watch[*corev1.Pod]{}}, []settle.ReadOption{settle.Untracked()}
				}
				task.Run = func(ctx context.Context, p *settle.Pass) error {
					passes.Add(1)
					cm, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("settings"))
					if err != nil {
						return err
					}
					pod, err := settle.Get[*corev1.Pod](ctx, p, e.Key("p"), opts...)
					if err != nil {
						return err
					}
					podVersion.Store(pod.ResourceVersion)
					setting.Store(cm.Data["value"])
					spend(cost)
					return nil
				}
				o := e.operatorAs(cfg)
				e.OK(settle.RegisterTask(o.Manager, task))
				o.start()
				time.Sleep(time.Minute)

				churn := func(from, to int) {
					for i := from; i < to; i++ {
						if c.subresource != "" {
							e.Patch(pod, fmt.Sprintf(c.patch, i), settle.Subresource(pod, c.subresource))
						} else {
							e.Patch(pod, fmt.Sprintf(c.patch, i))
						}
						time.Sleep(cost * 3 / 4)
					}
				}
				churn(0, changes/2) // which uses up the allowance
				before := passes.Load()
				churn(changes/2, changes)
				e.OK(atMost("passes in 600 ms of churn", int(passes.Load()-before), 4))

				for _, value := range []string{"a", "b", "c"} {
					e.Patch(settings, `{"data":{"value":"`+value+`"}}`)
					time.Sleep(2 * cost)
					e.OK(harness.Equal[any]("the setting that was seen", setting.Load(), value))
				}
				churn(changes, changes+1)
				time.Sleep(10 * time.Second)
				e.OK(harness.Equal[any]("the last version that was seen", podVersion.Load(), pod.ResourceVersion))
			})
		})
	}
}

func TestKeyThatOnlyWaitsIsNotPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		pod := e.pod("p")
		o := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			defer time.Sleep(5 * time.Second)
			return second(settle.Get[*corev1.Pod](ctx, p, e.Key("p")))
		}).start()
		time.Sleep(time.Minute)
		before := o.passes.Of("task")
		for i := range 10 {
			e.Patch(pod, fmt.Sprintf(`{"status":{"message":"%d"}}`, i), settle.Subresource(pod, "status"))
			time.Sleep(5*time.Second + time.Millisecond)
		}
		e.OK(harness.Equal("passes", o.passes.Of("task")-before, 10))
	})
}
