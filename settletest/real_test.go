package settletest_test

import (
	"context"
	"testing"
	"time"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

func TestOnTheRealCluster(t *testing.T) {
	onReal := []settletest.Option{settletest.RealCluster(), settletest.Bare(), appCRD, settletest.SettleAfter(5 * time.Second)}

	t.Run("a crash bug is caught", func(t *testing.T) {
		t.Parallel()
		_, err := settletest.TryCheck(t, func(r *settletest.Run) { skippedStep(r, false) }, append(onReal, settletest.Faults(settletest.Crash))...)
		wantFailure(t, err, `With a crash after "patch configmaps default/first"`, "ConfigMap default/second is missing")
	})
	t.Run("a leader takes over from its last life, with the role that the simulator found", func(t *testing.T) {
		t.Parallel()
		scenario := func(r *settletest.Run) {
			r.Inject(settletest.Crash, "patch configmaps")
			elected(settle.Options{LeaseDuration: 6 * time.Second}, func(ctx context.Context, p *settle.Pass, app *App) error {
				app.Status.Done = true
				return copySettings(ctx, p, app)
			})(r)
			r.Settle()
			if !settletest.Get[*App](r, shopKey).Status.Done {
				r.Fatalf("Settle returned before the controller had taken its Lease again")
			}
		}
		report, err := settletest.TryPlay(t, scenario, appCRD, settletest.SettleAfter(time.Minute))
		if err != nil {
			t.Fatal(err)
		}
		settletest.Play(t, scenario, append(onReal, settletest.ServiceAccount("default", "apps"), granting(t, report.Role.Rules()))...)
	})
	t.Run("a missing permission is named", func(t *testing.T) {
		t.Parallel()
		_, err := settletest.TryPlay(t, copying, append(onReal, settletest.ServiceAccount("default", "apps"), roleWith("patch"))...)
		wantFailure(t, err, "The ServiceAccount default/apps may not patch configmaps default/shop", `the verb "create"`)
	})
}
