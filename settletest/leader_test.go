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
	for name, opts := range map[string]settle.Options{
		"alone":                          {},
		"of shards":                      {Shards: 2},
		"whose Lease outlasts the quiet": {LeaseDuration: 20 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) { settletest.Check(t, elected(opts, copySettings), appCRD) })
	}
}

func TestALeadersBugIsCaught(t *testing.T) {
	_, err := settletest.TryCheck(t, elected(settle.Options{}, func(_ context.Context, _ *settle.Pass, app *App) error {
		app.Status.Hosts = append(app.Status.Hosts, "shop.example.com")
		return nil
	}), appCRD)
	wantFailure(t, err, "A further pass changes", "status.hosts[1] was unset")
}
