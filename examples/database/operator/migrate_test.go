package operator_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

var migrationJob = named("db-migrate")

func migrations(names ...string) (list []v1.Migration) {
	for _, name := range names {
		list = append(list, v1.Migration{Name: name, SQL: "CREATE TABLE " + name + " ()"})
	}
	return list
}

func migrateTo(r *settletest.Run, names ...string) {
	edit(r, func(spec *v1.DatabaseSpec) { spec.Migrations = migrations(names...) })
}

func applied(status v1.DatabaseStatus) string {
	var names []string
	for _, m := range status.Migrations {
		names = append(names, m.Name)
	}
	return strings.Join(names, " ")
}

// watchMigrations returns what tells of each Job that has completed, as "PRIMARY: NAME...".
// It also requires a backup before each Job that has something to apply.
func watchMigrations(r *settletest.Run, volume *shelf) (completed func() string) {
	var mu sync.Mutex
	var jobs []string
	started, ended, backupsUsed := map[types.UID]bool{}, map[types.UID]bool{}, 0
	r.Invariant("a new migration starts only after a backup of its own", func() error {
		mu.Lock()
		defer mu.Unlock()
		job := settletest.Get[*batchv1.Job](r, migrationJob)
		if job == nil {
			return nil
		}
		pod := &corev1.Pod{Spec: job.Spec.Template.Spec}
		args := pod.Spec.Containers[0].Args
		if _, taken := volume.contents(); !started[job.UID] {
			if len(args)/2 > len(statusOf(r).Migrations) && taken == backupsUsed {
				return errors.New("there is none")
			}
			started[job.UID], backupsUsed = true, taken
		}
		if job.Status.Succeeded > 0 && !ended[job.UID] {
			line := variable(pod, "PRIMARY")[len("host="):][:len("db-0")] + ":"
			for pair := range slices.Chunk(args, 2) {
				line += " " + pair[0]
			}
			ended[job.UID], jobs = true, append(jobs, line)
		}
		return nil
	})
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(jobs, ", ")
	}
}

func wantMessage(r *settletest.Run, status v1.DatabaseStatus, phrases ...string) {
	if err := harness.Says(meta.FindStatusCondition(status.Conditions, "Ready").Message, phrases...); err != nil {
		r.Fatalf("%v", err)
	}
}

func TestMigrationsSurviveFaults(t *testing.T) {
	check(t, func(r *settletest.Run) {
		start(r)
		volume := watchBackups(r)
		completed := watchMigrations(r, volume)
		r.Invariant("Ready means that the migrations have been applied", func() error {
			if db := settletest.Get[*v1.Database](r, named("db")); db != nil && holds(db, "Ready") {
				return harness.Equal("Jobs completed", completed(), "db-0: a b")
			}
			return nil
		})
		create(r, v1.DatabaseSpec{Migrations: migrations("a", "b")})
		want(r, "status.migrations", applied(settleReady(r)), "a b")
		volume.matches(r, 1, 1)
		want(r, "Jobs left", len(settletest.List[*batchv1.Job](r)), 0)
	})
}

// leaveLog makes the Pod of the failed Job, since the simulator does not.
func leaveLog(r *settletest.Run, log string) {
	job := settletest.Get[*batchv1.Job](r, migrationJob)
	pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	pod.Name, pod.OwnerReferences = "db-migrate-1", []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	settletest.Create(r, pod)
	r.Settle()
	settletest.Edit(r, named(pod.Name), func(pod *corev1.Pod) {
		pod.Status.Phase = corev1.PodFailed
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "postgres", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3, Message: log}},
		}}
	})
}

func TestFailedMigrationSaysWhyAndCanBeCorrected(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		volume := watchBackups(r)
		completed := watchMigrations(r, volume)
		heal := settletest.FailWorkload[*batchv1.Job](r, migrationJob)
		create(r, v1.DatabaseSpec{Migrations: migrations("a", "bad", "c")})
		wantMessage(r, settleAs(r, "Stalled", "MigrationFailed"), "kubectl logs --namespace default job/db-migrate")

		leaveLog(r, "ERROR:  division by zero\nmigrate.sh: stopped at migration 2\n")
		status := settleAs(r, "Stalled", "MigrationFailed")
		wantMessage(r, status, `migration "bad" failed: ERROR: division by zero;`)
		want(r, "status.migrations", applied(status), "a")
		r.Restart()
		settleAs(r, "Stalled", "MigrationFailed")
		volume.matches(r, 1, 1)

		settletest.Delete[*batchv1.Job](r, migrationJob)
		settleAs(r, "Stalled", "MigrationFailed")
		volume.matches(r, 2, 2)

		heal()
		migrateTo(r, "a", "b", "c")
		want(r, "status.migrations", applied(settleReady(r)), "a b c")
		want(r, "Jobs completed", completed(), "db-0: a b c")
	})
}

func TestFailedMigrationCanBeWithdrawnAndHoldsUpNoUpgrade(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		heal := settletest.FailWorkload[*batchv1.Job](r, migrationJob)
		create(r, v1.DatabaseSpec{Version: "17.5", Migrations: migrations("bad")})
		settleAs(r, "Stalled", "MigrationFailed")
		upgradeTo(r, "17.6")
		want(r, "status.version", settleAs(r, "Stalled", "MigrationFailed").Version, "17.6")

		heal()
		migrateTo(r)
		want(r, "status.migrations", applied(settleReady(r)), "")
		want(r, "Jobs left", len(settletest.List[*batchv1.Job](r)), 0)
	})
}

func TestFailedBackupBlocksMigration(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		completed := watchMigrations(r, watchBackups(r))
		create(r, v1.DatabaseSpec{})
		settleReady(r)
		job, heal := failBackup(r, func() { migrateTo(r, "a") })
		settleAs(r, "Blocked", "BackupFailed")

		heal()
		settletest.Delete[*batchv1.Job](r, named(job))
		settleReady(r)
		want(r, "Jobs completed", completed(), "db-0: a")
	})
}

func TestReconcilerRefusesToRewriteHistory(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		completed := watchMigrations(r, watchBackups(r))
		create(r, v1.DatabaseSpec{Migrations: migrations("a", "b")})
		settleReady(r)
		for _, names := range [][]string{{"b", "a", "c"}, {"a"}, {}} {
			migrateTo(r, names...)
			settleAs(r, "Stalled", "MigrationChanged")
		}
		migrateTo(r, "a", "b")
		settleReady(r)
		want(r, "Jobs completed", completed(), "db-0: a b")
	})
}

func TestChangedListCallsOffTheRunningJob(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		completed := watchMigrations(r, watchBackups(r))
		create(r, v1.DatabaseSpec{Migrations: migrations("slow")})
		await(r, "the Job", func() bool { return settletest.Get[*batchv1.Job](r, migrationJob) != nil })
		migrateTo(r, "fast")
		want(r, "status.migrations", applied(settleReady(r)), "fast")
		want(r, "Jobs completed", completed(), "db-0: fast")
	})
}

func TestNewPrimaryIsCheckedForLostMigrations(t *testing.T) {
	play(t, func(r *settletest.Run) {
		volume := watchBackups(r)
		completed := watchMigrations(r, volume)
		startMembers(r, v1.DatabaseSpec{Members: 2, Migrations: migrations("a")})
		settletest.FailWorkload[*corev1.Pod](r, named("db-0"))
		r.Settle()
		want(r, "Jobs completed", completed(), "db-0: a, db-1: a")
		volume.matches(r, 1, 1)
	})
}

func TestUpgradeWaitsForMigrations(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		completed := watchMigrations(r, watchBackups(r))
		create(r, v1.DatabaseSpec{Version: "17.5"})
		settleReady(r)
		r.Invariant("the upgrade takes no step before the migration has ended", func() error {
			if backup := statusOf(r).RunningBackup; completed() == "" && backup != nil && backup.UpgradeTo != "" {
				return errors.New("its backup has started")
			}
			return nil
		})
		edit(r, func(spec *v1.DatabaseSpec) { spec.Version, spec.Migrations = "17.6", migrations("a") })
		want(r, "status.migrations", applied(settleReady(r)), "a")
		want(r, "upgraded members", running(r, "17.6"), 1)
	})
}
