package settletest_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

// elected creates an App for a controller whose manager takes a Lease.
func elected(opts settle.Options, reconcile reconciler) func(*settletest.Run) {
	opts.LeaderElection, opts.LeaseNamespace = true, "default"
	return func(r *settletest.Run) {
		startEach(r, opts, func() settle.Controller[*App] {
			return settle.Controller[*App]{Reconcile: reconcile, Owns: []settle.Object{&corev1.ConfigMap{}}}
		})
		r.Apply(shopApp)
	}
}

func TestALeaderPasses(t *testing.T) {
	briefly, crashes := settletest.SettleAfter(time.Minute), settletest.Faults(settletest.Crash)
	t.Run("alone", func(t *testing.T) {
		settletest.Check(t, elected(settle.Options{}, copySettings), appCRD, briefly)
	})
	t.Run("of shards", func(t *testing.T) {
		settletest.Check(t, elected(settle.Options{Shards: 2}, copySettings), appCRD, briefly, crashes)
	})
	t.Run("whose Lease outlasts the quiet", func(t *testing.T) {
		settletest.Check(t, elected(settle.Options{LeaseDuration: 20 * time.Minute}, copySettings), appCRD, briefly, crashes)
	})
}

func TestALeadersBugIsCaught(t *testing.T) {
	_, err := settletest.TryCheck(t, elected(settle.Options{}, func(_ context.Context, _ *settle.Pass, app *App) error {
		app.Status.Hosts = append(app.Status.Hosts, "shop.example.com")
		return nil
	}), appCRD, settletest.SettleAfter(time.Minute))
	wantFailure(t, err, "A further pass changes", "status.hosts[1] was unset")
}
