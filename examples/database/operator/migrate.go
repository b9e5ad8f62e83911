package operator

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// migrate returns nil once the primary has exactly the migrations of the spec.
//
// It is migrate.sh that runs each only once, by a table in the database. So another
// run is always safe, and there is one whenever the status could be wrong: if it was
// lost, and for each new Pod of the primary, whose volume may lack the last commits.
func (p *pass) migrate(ctx context.Context) error {
	list, status := p.db.Spec.Migrations, &p.db.Status
	if len(list) == 0 && status.MigrationRun == nil {
		return nil
	}
	if err := checkHistory(status.Migrations, list); err != nil { // the webhook may be off
		return settle.Stalled("MigrationChanged", "spec.migrations: %w", err)
	}
	primary, err := settle.Get[*corev1.Pod](ctx, p.Pass, p.key(memberName(p.db, status.PrimaryMember)))
	if ignoreNotFound(err) != nil {
		return err
	}
	if err != nil || !isServing(primary) || status.Failover != nil || !observed(p.members) || p.isOutdated(primary) {
		return settle.Progressing("Migrating", "the migrations wait for the primary")
	}

	id := checksum(fmt.Sprintf("%q on %s", list, primary.UID))
	switch run := status.MigrationRun; {
	case run == nil || run.ID != id:
		return p.startMigrations(ctx, id)
	case run.Step == v1.MigrationFailed:
		job, err := settle.Get[*batchv1.Job](ctx, p.Pass, p.key(migrationJobName(p.db)))
		if err == nil {
			return p.reportFailedMigration(ctx, job)
		}
		if ignoreNotFound(err) != nil {
			return err
		}
		return p.startMigrations(ctx, id)
	case run.Step == v1.MigrationComplete:
		return nil
	}
	return p.followMigrations(ctx)
}

func isMigrating(db *v1.Database) bool {
	run := db.Status.MigrationRun
	return run != nil && (run.Step == v1.MigrationBackingUp || run.Step == v1.MigrationApplying)
}

// startMigrations calls off the last run, and starts another.
func (p *pass) startMigrations(ctx context.Context, id string) error {
	old, err := settle.Get[*batchv1.Job](ctx, p.Pass, p.key(migrationJobName(p.db)))
	if err == nil {
		err = p.Delete(ctx, old)
	}
	if ignoreNotFound(err) != nil {
		return err
	}
	run := &v1.MigrationRun{ID: id, Step: v1.MigrationApplying}
	if len(p.db.Spec.Migrations) > len(p.db.Status.Migrations) {
		// With the resourceVersion, no run takes an earlier one's backup for its own.
		run.Step, run.Backup = v1.MigrationBackingUp, p.backupName("migrations at "+p.db.ResourceVersion)
	}
	p.db.Status.MigrationRun = run
	if err := p.Checkpoint(ctx); err != nil {
		return err
	}
	return p.followMigrations(ctx)
}

// followMigrations takes the run's backup, runs its Job, and records how that ends.
func (p *pass) followMigrations(ctx context.Context) error {
	status := &p.db.Status
	if name := status.MigrationRun.Backup; status.MigrationRun.Step == v1.MigrationBackingUp {
		if !slices.ContainsFunc(status.Backups, func(b v1.Backup) bool { return b.Name == name }) {
			return p.backUpBefore(ctx, "the migration", name, "")
		}
		status.MigrationRun.Step = v1.MigrationApplying
		if err := p.Checkpoint(ctx); err != nil {
			return err
		}
	}
	job := migrationJob(p.db)
	switch err := p.Ensure(ctx, job, settle.Replace()); {
	case err != nil:
		return err
	case jobIs(job, batchv1.JobFailed):
		status.MigrationRun.Step = v1.MigrationFailed
		return p.reportFailedMigration(ctx, job)
	case !jobIs(job, batchv1.JobComplete):
		return settle.Progressing("Migrating", "Job %s is applying the migrations", job.Name)
	}
	status.MigrationRun.Step, status.Migrations = v1.MigrationComplete, asApplied(p.db.Spec.Migrations)
	if err := p.Checkpoint(ctx); err != nil {
		return err
	}
	// Prune would spare it, since this pass has ensured it.
	return ignoreNotFound(p.Delete(ctx, job))
}

// reportFailedMigration passes on PostgreSQL's error, and records the migrations that came before it.
func (p *pass) reportFailedMigration(ctx context.Context, job *batchv1.Job) error {
	why, err := p.lastError(ctx, job)
	if err != nil {
		return err
	}
	what, list := "the migrations", p.db.Spec.Migrations
	for i, m := range list {
		if before, ok := strings.CutSuffix(why, fmt.Sprint(" migrate.sh: stopped at migration ", i+1)); ok {
			what, why, p.db.Status.Migrations = fmt.Sprintf("migration %q", m.Name), before, asApplied(list[:i])
			break
		}
	}
	return settle.Stalled("MigrationFailed", "%s failed: %s; %s, and correct spec.migrations or delete that Job to try again", what, why, seeLog(job))
}

// lastError returns, on one line, the end of the log of job's last Pod.
func (p *pass) lastError(ctx context.Context, job *batchv1.Job) (string, error) {
	pods, err := settle.List[*corev1.Pod](ctx, p.Pass, settle.InNamespace(job.Namespace), settle.OwnedBy(job))
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range pods {
		for _, c := range pod.Status.ContainerStatuses {
			if end := c.State.Terminated; c.Name == containerName && end != nil && end.Message != "" {
				return strings.Join(strings.Fields(end.Message), " "), err
			}
		}
	}
	return "no Pod has left an error", err
}

// checkHistory says why list does not start with the migrations that have been applied.
func checkHistory(applied []v1.AppliedMigration, list []v1.Migration) error {
	wanted := asApplied(list)
	for i, m := range applied {
		if i >= len(wanted) || wanted[i] != m {
			return fmt.Errorf("%q has been applied as migration %d, so it cannot be edited, moved or removed; put it back, and add another at the end", m.Name, i+1)
		}
	}
	return nil
}

func asApplied(list []v1.Migration) (applied []v1.AppliedMigration) {
	for _, m := range list {
		applied = append(applied, v1.AppliedMigration{Name: m.Name, Checksum: checksum(m.SQL)})
	}
	return applied
}

func checksum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
