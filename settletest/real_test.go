package settletest_test

import (
	"testing"
	"time"

	"github.com/settle-k8s/settle/settletest"
)

func TestOnTheRealCluster(t *testing.T) {
	onReal := []settletest.Option{settletest.RealCluster(), settletest.Bare(), appCRD, settletest.SettleAfter(5 * time.Second)}

	t.Run("a crash bug is caught", func(t *testing.T) {
		t.Parallel()
		_, err := settletest.TryCheck(t, func(r *settletest.Run) { skippedStep(r, false) }, append(onReal, settletest.Faults(settletest.Crash))...)
		wantFailure(t, err, `With a crash after "patch configmaps default/first"`, "ConfigMap default/second is missing")
	})
	t.Run("a missing permission is named", func(t *testing.T) {
		t.Parallel()
		_, err := settletest.TryPlay(t, copying, append(onReal, settletest.ServiceAccount("default", "apps"), roleWith("patch"))...)
		wantFailure(t, err, "The ServiceAccount default/apps may not patch configmaps default/shop", `the verb "create"`)
	})
}
