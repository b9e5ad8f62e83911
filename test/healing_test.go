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
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// It runs on a fake clock, so that every backoff has reached its cap and the bound is exact.
func TestFaultsHealWithinThirtySeconds(t *testing.T) {
	for name, fault := range map[string]struct {
		faults.Match
		faults.Fault
	}{
		"a forbidden kind":   {faults.Match{Resource: "secrets"}, faults.Fail(http.StatusForbidden)},
		"a missing kind":     {faults.Match{Resource: "secrets"}, faults.Fail(http.StatusNotFound)},
		"its own kind":       {faults.Match{Resource: "configmaps"}, faults.Fail(http.StatusForbidden)},
		"a forbidden write":  {faults.Match{Verb: faults.Write}, faults.Fail(http.StatusForbidden)},
		"a server that errs": {faults.Match{Resource: "secrets"}, faults.Fail(http.StatusInternalServerError)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				e.configMap("c", "")
				o := e.operatorAs(cfg)
				e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
					Name: "config", Owns: []settle.Object{&corev1.Secret{}},
					Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
						return p.Ensure(ctx, &corev1.Secret{ObjectMeta: e.Meta(cm.Name)})
					},
				}))
				rule := o.Always(fault.Match, fault.Fault)
				o.start()
				time.Sleep(20 * time.Minute)
				e.OK(harness.Absent[*corev1.Secret](e, e.User, e.Key("c")))
				rule.Lift()
				time.Sleep(30 * time.Second)
				e.OK(second(settle.Get[*corev1.Secret](e.Context(), e.User, e.Key("c"))))
			})
		})
	}
}

func TestOutageDoesNotMakeARefusedKindReadable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg)
		var refused atomic.Bool
		e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "tolerant", Run: func(ctx context.Context, p *settle.Pass) error {
			refused.Store(apierrors.IsForbidden(second(settle.List[*corev1.ConfigMap](ctx, p))))
			return nil
		}}))
		o.start()
		configMaps := faults.Match{Resource: "configmaps"}
		time.Sleep(time.Minute)
		for _, code := range []int{http.StatusForbidden, http.StatusServiceUnavailable} {
			rule := o.Always(configMaps, faults.Fail(code))
			time.Sleep(2 * time.Minute)
			e.OK(o.Wake("tolerant", settle.Key{}))
			synctest.Wait()
			e.OK(harness.Equal(fmt.Sprint("refused, while the server answers ", code), refused.Load(), true))
			rule.Lift()
		}
		time.Sleep(30 * time.Second)
		e.OK(harness.Equal("refused, once it has recovered", refused.Load(), false))
	})
}
