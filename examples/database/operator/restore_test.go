package operator_test

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/settletest"
)

// leaveClaim makes a claim as a deleted Database would have left it.
func leaveClaim(r *settletest.Run, database, name string) {
	r.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, labels: {
		app.kubernetes.io/name: postgresql, app.kubernetes.io/instance: %s, app.kubernetes.io/managed-by: database-operator}}}`, name, database))
}

func startRestore(r *settletest.Run) {
	start(r)
	restored := false
	r.Invariant("no member starts before the restore has ended", func() error {
		job, sts := settletest.Get[*batchv1.Job](r, named("db-restore")), settletest.Get[*appsv1.StatefulSet](r, named("db"))
		if job != nil {
			restored = job.Status.Succeeded > 0
		}
		if sts != nil && !restored {
			return errors.New("the StatefulSet exists")
		}
		return nil
	})
	create(r, v1.DatabaseSpec{Restore: &v1.RestoreSource{Database: "gone"}})
}

func TestRestoreSurvivesFaults(t *testing.T) {
	check(t, func(r *settletest.Run) {
		leaveClaim(r, "gone", "gone-backups")
		startRestore(r)
		settleReady(r)
		want(r, "Jobs left", len(settletest.List[*batchv1.Job](r)), 0)
		claim := settletest.Get[*corev1.Pod](r, named("db-0")).Spec.Volumes[1].PersistentVolumeClaim.ClaimName
		want(r, "member 0's claim was made for it", settletest.Get[*corev1.PersistentVolumeClaim](r, named(claim)) != nil, true)
	})
}

func TestRestoreSaysWhatBlocksIt(t *testing.T) {
	play(t, func(r *settletest.Run) {
		heal := settletest.FailWorkload[*batchv1.Job](r, named("db-restore"))
		leaveClaim(r, "db", "data-db-1")
		startRestore(r)
		settleAs(r, "Blocked", "NotFound")

		leaveClaim(r, "gone", "gone-backups")
		settleAs(r, "Blocked", "VolumesInUse")

		settletest.Delete[*corev1.PersistentVolumeClaim](r, named("data-db-1"))
		settleAs(r, "Blocked", "RestoreFailed")

		heal()
		settletest.Delete[*batchv1.Job](r, named("db-restore"))
		settleReady(r)
	})
}

func TestRestoreIsNotSkippedForOrphanedMembers(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		leaveClaim(r, "gone", "gone-backups")
		create(r, v1.DatabaseSpec{})
		settleReady(r)
		settletest.Edit(r, named("db"), func(db *v1.Database) { db.Finalizers = append(db.Finalizers, metav1.FinalizerOrphanDependents) })
		settletest.Delete[*v1.Database](r, named("db"))
		r.Settle()

		settletest.FailWorkload[*batchv1.Job](r, named("db-restore")) // as restore.sh does on a volume that is in use
		create(r, v1.DatabaseSpec{Restore: &v1.RestoreSource{Database: "gone"}})
		settleAs(r, "Blocked", "RestoreFailed")
	})
}
