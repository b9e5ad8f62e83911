package settle_test

import (
	"context"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/faults"
	"github.com/settle-k8s/settle/internal/simulator"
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
				server, err := simulator.New(simulator.Options{})
				e := &env{T: t, ctx: t.Context(), ns: "default"}
				e.ok(err)
				t.Cleanup(server.Close)
				user, err := settle.NewManager(server.Config(), settle.Options{Name: "user", Logger: slog.New(slog.DiscardHandler)})
				e.ok(err)
				e.user = user.Client()
				e.configMap("c", "")

				o := e.operatorAs(server.Config())
				e.ok(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
					Name: "config", Owns: []settle.Object{&corev1.Secret{}},
					Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
						return p.Ensure(ctx, &corev1.Secret{ObjectMeta: e.meta(cm.Name)})
					},
				}))
				rule := o.Always(fault.Match, fault.Fault)
				o.start()
				time.Sleep(20 * time.Minute)
				e.ok(absent[*corev1.Secret](e, e.user, e.key("c")))
				rule.Lift()
				time.Sleep(30 * time.Second)
				e.ok(second(settle.Get[*corev1.Secret](e.ctx, e.user, e.key("c"))))
			})
		})
	}
}
