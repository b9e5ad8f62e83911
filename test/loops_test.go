package test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// A pass that its own Patch wakes is in a loop only if nothing new came in meanwhile.
func TestAKeyThatKeepsUpWithOutsideChangesIsNoLoop(t *testing.T) {
	const laps = 40
	for name, fed := range map[string]bool{"fed from outside": true, "by itself": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				input, _ := e.configMap("input", ""), e.configMap("progress", "0")
				o := e.operatorAs(cfg)
				e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "follower", Run: func(ctx context.Context, p *settle.Pass) error {
					progress, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("progress"))
					if err = errors.Join(err, second(settle.Get[*corev1.ConfigMap](ctx, p, e.Key("input")))); err != nil {
						return err
					}
					lap, err := strconv.Atoi(progress.Data["value"])
					if err != nil || lap == laps {
						return err
					}
					next := fmt.Appendf(nil, `{"data":{"value":"%d"}}`, lap+1)
					if fed {
						err = e.User.Patch(ctx, input, types.MergePatchType, next)
					}
					defer time.Sleep(time.Second) // for both events to arrive
					return errors.Join(err, p.Patch(ctx, progress, types.MergePatchType, next))
				}}))
				o.start()
				time.Sleep(15 * time.Minute)
				e.awaitData("progress", fmt.Sprintf("map[value:%d]", laps))
				e.OK(harness.Equal("diagnosed", strings.Contains(o.Log.String(), "Diagnosis: NeverSettles"), !fed))
			})
		})
	}
}

func TestDeletionOfALoopingKeyIsNotSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		looping := e.configMap("c", "")
		var gone atomic.Bool
		o := e.operatorAs(cfg)
		e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
			Name: "config",
			Reconcile: func(ctx context.Context, p *settle.Pass, c *corev1.ConfigMap) error {
				return p.Patch(ctx, c, types.MergePatchType, fmt.Appendf(nil, `{"data":{"value":%q}}`, c.ResourceVersion))
			},
			Gone: func(context.Context, settle.Key) error { gone.Store(true); return nil },
		}))
		o.start()
		time.Sleep(2*time.Minute + time.Second/2) // between two laps
		e.OK(harness.Says(o.Log.String(), "Diagnosis: NeverSettles"))

		e.OK(e.User.Delete(e.Context(), looping))
		synctest.Wait()
		e.OK(harness.Equal("Gone was called", gone.Load(), true))
	})
}
