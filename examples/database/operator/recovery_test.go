package operator_test

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/test/harness"
)

// testClusterRestore brings a Database, its children and its claims back as Velero does: with new
// UIDs, and with no owner references and no status.
func testClusterRestore(e *env) {
	events, err := kubernetes.NewForConfigOrDie(e.Config).BatchV1().Jobs(e.NS).Watch(e.Context(), metav1.ListOptions{ResourceVersion: "0"})
	e.OK(err)
	defer events.Stop()

	first := e.startOperator()
	harness.Create(e, &corev1.PersistentVolumeClaim{ObjectMeta: e.Meta("gone-backups"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}})
	e.createDatabase(v1.DatabaseSpec{Restore: &v1.RestoreSource{Database: "gone"}, Migrations: []v1.Migration{
		{Name: "create", SQL: "CREATE TABLE IF NOT EXISTS runs ()"},
		{Name: "count", SQL: "INSERT INTO runs DEFAULT VALUES"},
	}})
	db := e.awaitCondition("Ready")
	e.Eventually(func() error { return harness.Equal("Jobs left", len(harness.List[*batchv1.Job](e)), 0) })
	e.OK(first.Stop())

	secret, service, sts := harness.Get[*corev1.Secret](e, e.key), harness.Get[*corev1.Service](e, e.key), harness.Get[*appsv1.StatefulSet](e, e.key)
	password := string(secret.Data["password"])
	e.Delete(db)
	harness.AwaitGone[*corev1.Secret](e, e.key)
	harness.AwaitGone[*corev1.Service](e, e.key)
	harness.AwaitGone[*appsv1.StatefulSet](e, e.key)
	restored := []settle.Object{secret, service, sts, db}
	claims := harness.List[*corev1.PersistentVolumeClaim](e)
	e.OK(harness.Equal("claims", len(claims), 3)) // the source's backups, the Database's own, and its data
	for _, claim := range claims {
		e.Delete(claim)
		harness.AwaitGone[*corev1.PersistentVolumeClaim](e, settle.KeyOf(claim))
		claim.Spec.VolumeName = "" // as for a volume that is filled from a copy of its files
		delete(claim.Annotations, "pv.kubernetes.io/bind-completed")
		delete(claim.Annotations, "pv.kubernetes.io/bound-by-controller")
		restored = slices.Insert(restored, 0, settle.Object(claim))
	}
	for _, obj := range restored { // the server drops their status
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetOwnerReferences(nil)
		harness.Create(e, obj)
	}

	e.startOperator()
	e.OK(harness.Equal("status.migrations", applied(e.awaitCondition("Ready").Status), "create count"))
	e.OK(harness.Equal("the password is the same", string(harness.Get[*corev1.Secret](e, e.key).Data["password"]) == password, true))
	members := harness.Get[*appsv1.StatefulSet](e, e.key)
	e.OK(harness.Equal("the StatefulSet is the restored one, and the Database's", members.UID == sts.UID && metav1.IsControlledBy(members, db), true))
	for _, claim := range claims {
		now := harness.Get[*corev1.PersistentVolumeClaim](e, settle.KeyOf(claim))
		e.OK(harness.Equal(claim.Name+" is the restored one, and stays", now.UID == claim.UID && now.DeletionTimestamp == nil && len(now.OwnerReferences) == 0, true))
	}

	// One Job applied the migrations, and another checked them after the restore.
	var migrationJobs []*batchv1.Job
	restores := 0
	for len(migrationJobs) < 2 {
		event := harness.Receive(e, events.ResultChan())
		switch job, _ := event.Object.(*batchv1.Job); {
		case event.Type != watch.Added:
		case job.Name == "db-restore":
			restores++
		case job.Name == migrationJob.Name:
			migrationJobs = append(migrationJobs, job)
		}
	}
	e.OK(harness.Equal("restores", restores, 1))
	e.Run("on PostgreSQL", func(t *testing.T) {
		harness.Must(t, harness.Equal("runs of the migration", operator.QueryAfter(t, migrationJobs, "SELECT count(*) FROM runs"), "1"))
	})
}
