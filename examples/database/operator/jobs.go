package operator

import (
	_ "embed"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const (
	backupsVolume = "backups"
	backupsMount  = "/backups"

	// jobDeadline fails a Job that hangs, since it holds up all later ones.
	jobDeadline = 6 * time.Hour
)

var (
	//go:embed backup.sh
	backupScript string
	//go:embed restore.sh
	restoreScript string
	//go:embed migrate.sh
	migrateScript string
)

func backupsClaim(database string) string { return database + "-backups" }

// dataClaim is the name that the StatefulSet gives to a member's claim.
func dataClaim(db *v1.Database, ordinal int32) string {
	return dataVolume + "-" + memberName(db, ordinal)
}

func backupJob(db *v1.Database, backup *v1.RunningBackup) *batchv1.Job {
	version := db.Status.Version
	if backup.UpgradeTo == db.Spec.Version {
		version = backup.UpgradeTo // so that an image that does not exist stops the upgrade while it can be called off
	}
	c := scriptContainer(version, "backup.sh", backupScript, backup.Replaces...)
	c.Env = append(primaryEnv(db),
		corev1.EnvVar{Name: "BACKUPS", Value: backupsMount},
		corev1.EnvVar{Name: "BACKUP", Value: backup.Name},
	)
	c.VolumeMounts = []corev1.VolumeMount{{Name: backupsVolume, MountPath: backupsMount}}
	return job(db, backup.Name, podSpec(c, claimVolume(backupsVolume, backupsClaim(db.Name))))
}

// restoreJob fills member 0's volume. id tells this restore from any other.
func restoreJob(db *v1.Database, id string) *batchv1.Job {
	c := scriptContainer(db.Spec.Version, "restore.sh", restoreScript)
	c.Env = []corev1.EnvVar{
		{Name: "BACKUPS", Value: backupsMount},
		{Name: "BACKUP", Value: literal(db.Spec.Restore.Backup)},
		{Name: "PGDATA", Value: dataDir},
		{Name: "RESTORE_ID", Value: id},
	}
	c.VolumeMounts = []corev1.VolumeMount{
		{Name: backupsVolume, MountPath: backupsMount, ReadOnly: true},
		{Name: dataVolume, MountPath: dataMount},
	}
	return job(db, db.Name+"-restore", podSpec(c,
		claimVolume(backupsVolume, backupsClaim(db.Spec.Restore.Database)),
		claimVolume(dataVolume, dataClaim(db, 0)),
	))
}

func migrationJobName(db *v1.Database) string { return db.Name + "-migrate" }

func migrationJob(db *v1.Database) *batchv1.Job {
	var args []string
	for _, m := range db.Spec.Migrations {
		args = append(args, m.Name, m.SQL)
	}
	c := scriptContainer(db.Status.Version, "migrate.sh", migrateScript, args...)
	c.Env = primaryEnv(db)
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	pod := podSpec(c)
	pod.TerminationGracePeriodSeconds = new(int64(1)) // once it is called off, it should commit no more
	j := job(db, migrationJobName(db), pod)
	// A lost connection is worth another try, and SQL that the server refused is not.
	j.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:      batchv1.PodFailurePolicyActionFailJob,
		OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{3}},
	}}}
	return j
}

func job(db *v1.Database, name string, pod corev1.PodSpec) *batchv1.Job {
	pod.RestartPolicy = corev1.RestartPolicyNever // so that a failed Pod stays, with its log
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labelsOf(db)},
		Spec: batchv1.JobSpec{
			BackoffLimit:          new(int32(3)),
			ActiveDeadlineSeconds: new(int64(jobDeadline.Seconds())),
			Template: corev1.PodTemplateSpec{
				// With a member's labels, the Service would select it.
				ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(labelsOf(db), labels.Set{nameLabel: "postgresql-job"})},
				Spec:       pod,
			},
		},
	}
}

func claimVolume(name, claim string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}}
}

func jobIs(job *batchv1.Job, conditionType batchv1.JobConditionType) bool {
	for _, c := range job.Status.Conditions {
		if c.Type == conditionType {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}

func seeLog(job *batchv1.Job) string {
	return fmt.Sprintf("see \"kubectl logs --namespace %s job/%s\"", job.Namespace, job.Name)
}
