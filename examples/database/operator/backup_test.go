package operator_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/settletest"
)

// A shelf is the backups' volume, as the Jobs that have completed would have left it.
type shelf struct {
	mu      sync.Mutex
	backups sets.Set[string]
	jobs    sets.Set[types.UID]
}

// watchBackups also requires the status to account for each Job.
func watchBackups(r *settletest.Run, existing ...string) *shelf {
	s := &shelf{backups: sets.New(existing...), jobs: sets.New[types.UID]()}
	r.Invariant("a backup's Job is in the status for as long as it runs", func() error {
		running := statusOf(r).RunningBackup
		for _, job := range settletest.List[*batchv1.Job](r) {
			switch {
			case job.Name == migrationJob.Name:
			case job.Status.Succeeded > 0:
				s.complete(job)
			case job.Status.Failed == 0 && (running == nil || running.Name != job.Name):
				return fmt.Errorf("Job %s is not status.runningBackup", job.Name)
			}
		}
		return nil
	})
	return s
}

func (s *shelf) complete(job *batchv1.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.jobs.Has(job.UID) {
		s.jobs.Insert(job.UID)
		s.backups.Insert(job.Name).Delete(job.Spec.Template.Spec.Containers[0].Args...)
	}
}

func (s *shelf) contents() (backups []string, jobsRun int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sets.List(s.backups), len(s.jobs)
}

// matches requires that the status lists exactly what the volume holds.
func (s *shelf) matches(r *settletest.Run, wantBackups, wantJobsRun int) {
	var recorded []string
	for _, backup := range statusOf(r).Backups {
		recorded = append(recorded, backup.Name)
	}
	slices.Sort(recorded)
	backups, jobsRun := s.contents()
	want(r, "status.backups", strings.Join(recorded, " "), strings.Join(backups, " "))
	want(r, "backups", len(backups), wantBackups)
	want(r, "Jobs run", jobsRun, wantJobsRun)
}

const (
	every5Minutes = "*/5 * * * *"
	period        = 5 * time.Minute
)

// nextSlot lets the fake clock run until the schedule has just come due.
func nextSlot() { time.Sleep(time.Until(time.Now().Truncate(period).Add(period))) }

func TestScheduledBackupSurvivesFaults(t *testing.T) {
	check(t, func(r *settletest.Run) {
		volume := watchBackups(r, "older", "old")
		create(r, v1.DatabaseSpec{Backup: v1.BackupPolicy{Schedule: every5Minutes, Keep: 2}})
		settletest.Edit(r, named("db"), func(db *v1.Database) { db.Status.Backups = []v1.Backup{{Name: "older"}, {Name: "old"}} })
		nextSlot()
		start(r)
		want(r, "the oldest backup", settleReady(r).Backups[0].Name, "old")
		volume.matches(r, 2, 1)
		want(r, "Jobs left", len(settletest.List[*batchv1.Job](r)), 0)
	})
}

func TestMissedSlotsMakeOneBackup(t *testing.T) {
	play(t, func(r *settletest.Run) {
		create(r, v1.DatabaseSpec{Backup: v1.BackupPolicy{Schedule: every5Minutes}})
		for range 5 {
			nextSlot()
		}
		volume := watchBackups(r)
		start(r)
		settleReady(r)
		volume.matches(r, 1, 1)
	})
}

// failBackup makes the backup that cause starts fail.
func failBackup(r *settletest.Run, cause func()) (job string, heal func()) {
	cause()
	await(r, "a backup", func() bool { return statusOf(r).RunningBackup != nil })
	job = statusOf(r).RunningBackup.Name
	return job, settletest.FailWorkload[*batchv1.Job](r, named(job))
}

func TestFailedBackupIsReportedAndReplacesNothing(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		volume := watchBackups(r)
		create(r, v1.DatabaseSpec{Backup: v1.BackupPolicy{Schedule: every5Minutes, Keep: 1}})
		nextSlot()
		settleReady(r)

		job, _ := failBackup(r, nextSlot)
		backedUp := meta.FindStatusCondition(settleReady(r).Conditions, "BackedUp")
		if backedUp.Status != metav1.ConditionFalse || !strings.Contains(backedUp.Message, job) {
			r.Fatalf("the failure of %s is reported as %+v", job, backedUp)
		}
		volume.matches(r, 1, 1)
		r.Restart()
		r.Settle()
		want(r, "the failed Job is kept", settletest.Get[*batchv1.Job](r, named(job)) != nil, true)

		nextSlot()
		want(r, "BackedUp", meta.IsStatusConditionTrue(settleReady(r).Conditions, "BackedUp"), true)
		volume.matches(r, 1, 2)
		want(r, "Jobs left", len(settletest.List[*batchv1.Job](r)), 0)
	})
}

func TestSuccessorTakesUpTheVolumeAndSparesItsBackups(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		volume := watchBackups(r)
		for _, keep := range []int32{2, 1} {
			create(r, v1.DatabaseSpec{Backup: v1.BackupPolicy{Schedule: every5Minutes, Keep: keep}})
			nextSlot()
			want(r, "backups recorded", len(settleReady(r).Backups), 1)
			settletest.Delete[*v1.Database](r, named("db"))
			r.Settle()
		}
		backups, _ := volume.contents()
		want(r, "backups", len(backups), 2)
		claim := settletest.Get[*corev1.PersistentVolumeClaim](r, named("db-backups"))
		want(r, "the claim's size", claim.Spec.Resources.Requests.Storage().String(), "3Gi")
	})
}

func TestBadScheduleStalls(t *testing.T) {
	play(t, func(r *settletest.Run) {
		start(r)
		create(r, v1.DatabaseSpec{})
		for _, schedule := range []string{"nightly", "TZ=UTC", "0 0 30 2 *"} {
			edit(r, func(spec *v1.DatabaseSpec) { spec.Backup.Schedule = schedule })
			settleAs(r, "Stalled", "InvalidSchedule")
		}
	})
}
