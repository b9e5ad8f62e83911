package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const defaultKeep = 3

func backupsToKeep(db *v1.Database) int { return int(max(1, cmp.Or(db.Spec.Backup.Keep, defaultKeep))) }

// backUp follows the running backup, and starts the next when it is due.
// The Database stays Ready meanwhile, and also if a backup fails.
func (p *pass) backUp(ctx context.Context) error {
	status := &p.db.Status
	if status.RunningBackup != nil {
		if err := p.followBackup(ctx); err != nil {
			return err
		}
	}
	if status.FailedBackup != "" { // fetching its Job keeps that, and so its log, from Prune
		if _, err := settle.Get[*batchv1.Job](ctx, p.Pass, p.key(status.FailedBackup)); ignoreNotFound(err) != nil {
			return err
		}
	}
	if p.db.Spec.Backup.Schedule == "" {
		return nil
	}
	schedule, err := parseSchedule(p.db.Spec.Backup.Schedule)
	if err != nil {
		return settle.Stalled("InvalidSchedule", "spec.backup.schedule: %w", err)
	}
	due := schedule.Next(cmp.Or(status.LastScheduleTime, &p.db.CreationTimestamp).UTC())
	if wait := time.Until(due); wait > 0 {
		p.RecheckAfter(wait)
		return nil
	}
	if !p.canStartBackup() {
		return nil
	}
	status.LastScheduleTime = new(metav1.Now()) // not due, so that missed slots make one backup
	return p.startBackup(ctx, p.backupName(due.Format(time.RFC3339)), "")
}

// backUpBefore starts the backup that an operation waits for, as soon as it can. It never returns nil.
func (p *pass) backUpBefore(ctx context.Context, operation, name, upgradeTo string) error {
	if p.canStartBackup() {
		switch job, err := settle.Get[*batchv1.Job](ctx, p.Pass, p.key(name)); {
		case ignoreNotFound(err) != nil:
			return err
		case err == nil && jobIs(job, batchv1.JobFailed):
			return settle.Blocked("BackupFailed", "the backup before %s failed; %s, and delete that Job to try again", operation, seeLog(job))
		}
		if err := p.startBackup(ctx, name, upgradeTo); err != nil {
			return err
		}
	}
	return settle.Progressing("BackingUp", "%s waits for a backup", operation)
}

func (p *pass) canStartBackup() bool {
	status := &p.db.Status
	return status.RunningBackup == nil && status.Failover == nil && status.Members > 0
}

// backupName is the same for the same cause, and fits in the 63 characters of a Job's.
func (p *pass) backupName(cause string) string { return p.db.Name + "-" + p.IdempotencyKey(cause)[:10] }

func (p *pass) startBackup(ctx context.Context, name, upgradeTo string) error {
	status := &p.db.Status
	status.RunningBackup = &v1.RunningBackup{Name: name, UpgradeTo: upgradeTo}
	surplus := len(status.Backups) + 1 - backupsToKeep(p.db)
	for _, old := range status.Backups[:max(0, surplus)] {
		status.RunningBackup.Replaces = append(status.RunningBackup.Replaces, old.Name)
	}
	if err := p.commit(ctx); err != nil {
		return err
	}
	return p.followBackup(ctx)
}

// followBackup runs the Job of the running backup, and records how it ends.
func (p *pass) followBackup(ctx context.Context) error {
	size := p.db.Spec.Storage.DeepCopy()
	size.Mul(int64(backupsToKeep(p.db) + 1)) // the oldest goes only once the newest is whole
	if err := p.ensureClaim(ctx, backupsClaim(p.db.Name), size); err != nil {
		return err
	}
	job := backupJob(p.db, p.db.Status.RunningBackup)
	switch err := p.Ensure(ctx, job, settle.Replace()); { // after a failover, or if its upgrade is called off
	case err != nil:
		return err
	case jobIs(job, batchv1.JobComplete):
		return p.recordBackup(ctx, job)
	case jobIs(job, batchv1.JobFailed):
		return p.recordFailure(ctx, job)
	}
	return nil
}

func (p *pass) recordBackup(ctx context.Context, job *batchv1.Job) error {
	status, done := &p.db.Status, p.db.Status.RunningBackup
	status.Backups = slices.DeleteFunc(status.Backups, func(b v1.Backup) bool { return slices.Contains(done.Replaces, b.Name) })
	status.Backups = append(status.Backups, v1.Backup{Name: done.Name, Version: status.Version, CompletionTime: job.Status.CompletionTime})
	status.RunningBackup, status.FailedBackup = nil, ""
	if done.UpgradeTo == p.db.Spec.Version {
		status.Version = done.UpgradeTo
	}
	if err := p.endBackup(ctx, metav1.ConditionTrue, corev1.EventTypeNormal, "BackupTaken", "took backup "+done.Name); err != nil {
		return err
	}
	// Prune would spare it, since this pass has ensured it.
	return ignoreNotFound(p.Delete(ctx, job))
}

func (p *pass) recordFailure(ctx context.Context, job *batchv1.Job) error {
	p.db.Status.RunningBackup, p.db.Status.FailedBackup = nil, job.Name
	return p.endBackup(ctx, metav1.ConditionFalse, corev1.EventTypeWarning, "BackupFailed", "the last backup failed; "+seeLog(job))
}

func (p *pass) endBackup(ctx context.Context, backedUp metav1.ConditionStatus, eventType, reason, message string) error {
	meta.SetStatusCondition(&p.db.Status.Conditions, metav1.Condition{Type: "BackedUp", Status: backedUp, Reason: reason, Message: message})
	p.Event(eventType, reason, "%s", message)
	return p.commit(ctx)
}

func parseSchedule(text string) (cron.Schedule, error) {
	if strings.Contains(text, "TZ=") { // the parser panics on some of these
		return nil, errors.New("it names a time zone; give the times in UTC")
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return nil, err
	}
	if schedule.Next(time.Now().UTC()).IsZero() {
		return nil, errors.New("that day never comes")
	}
	return schedule, nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
