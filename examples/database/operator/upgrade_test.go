package operator_test

import (
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/settletest"
)

// running counts the Pods of a version.
func running(r *settletest.Run, version string) int {
	return len(slices.DeleteFunc(settletest.List[*corev1.Pod](r), func(pod *corev1.Pod) bool {
		return pod.Spec.Containers[0].Image != "postgres:"+version
	}))
}

func upgradeTo(r *settletest.Run, version string) {
	edit(r, func(spec *v1.DatabaseSpec) { spec.Version = version })
}

func TestUpgradeSurvivesFaults(t *testing.T) {
	check(t, func(r *settletest.Run) {
		start(r)
		volume := watchBackups(r)
		r.Invariant("no member runs the new version before the backup is whole and recorded", func() error {
			if _, taken := volume.contents(); running(r, "17.6") > 0 && (taken == 0 || len(statusOf(r).Backups) == 0) {
				return fmt.Errorf("%d do", running(r, "17.6"))
			}
			return nil
		})
		create(r, v1.DatabaseSpec{Version: "17.5"})
		settleReady(r)

		upgradeTo(r, "17.6")
		status := settleReady(r)
		volume.matches(r, 1, 1)
		want(r, "the backup's version", status.Backups[0].Version, "17.5")
		want(r, "status.version", status.Version, "17.6")
		want(r, "upgraded members", running(r, "17.6"), 1)
	})
}

func TestFailedBackupBlocksUpgrade(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		create(r, v1.DatabaseSpec{Members: 2, Version: "17.5"})
		settleReady(r)
		job, heal := failBackup(r, func() { upgradeTo(r, "17.6") })
		settleAs(r, "Blocked", "BackupFailed")
		want(r, "members of the old version", running(r, "17.5"), 2)

		heal()
		settletest.Delete[*batchv1.Job](r, named(job))
		settleReady(r)
		want(r, "upgraded members", running(r, "17.6"), 2)
	})
}

func TestUpgradeToMissingImageCanBeCalledOff(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		create(r, v1.DatabaseSpec{Version: "17.5"})
		settleReady(r)
		job, _ := failBackup(r, func() { upgradeTo(r, "17.99") })
		settleAs(r, "Blocked", "BackupFailed")
		want(r, "the backup's image", settletest.Get[*batchv1.Job](r, named(job)).Spec.Template.Spec.Containers[0].Image, "postgres:17.99")

		upgradeTo(r, "17.5")
		want(r, "status.version", settleReady(r).Version, "17.5")
	})
}

func TestLostStatusSkipsNoBackup(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		create(r, v1.DatabaseSpec{Version: "17.5"})
		settleReady(r)
		settletest.Edit(r, named("db"), func(db *v1.Database) { db.Status.Version = "" })
		upgradeTo(r, "17.6")
		want(r, "backups", len(settleReady(r).Backups), 1)
	})
}

func TestReconcilerRefusesDowngrade(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		create(r, v1.DatabaseSpec{Version: "16.10"})
		settleReady(r)
		for _, version := range []string{"16.9", "17.6"} {
			upgradeTo(r, version)
			settleAs(r, "Stalled", "UnsupportedVersion")
			want(r, "members of the old version", running(r, "16.10"), 1)
		}
		upgradeTo(r, "16.10")
		want(r, "backups", len(settleReady(r).Backups), 0)
	})
}
