package operator

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/settle-k8s/settle"
)

// upgrade starts the backup that a new spec.version waits for. The commit that
// records that backup also advances status.version, and so rolls the members.
func (p *pass) upgrade(ctx context.Context) error {
	from, to := p.db.Status.Version, p.db.Spec.Version
	if from == to {
		return nil
	}
	if err := checkUpgrade(from, to); err != nil { // the webhook may be off
		return settle.Stalled("UnsupportedVersion", "spec.version: %w", err)
	}
	if p.canStartBackup() {
		// With the generation, an upgrade that was called off and asked for again gets a fresh backup.
		name := p.backupName(fmt.Sprint("upgrade at generation ", p.db.Generation))
		switch job, err := settle.Get[*batchv1.Job](ctx, p.Pass, p.key(name)); {
		case ignoreNotFound(err) != nil:
			return err
		case err == nil && jobIs(job, batchv1.JobFailed):
			return settle.Blocked("BackupFailed", "the backup before the upgrade to %s failed; %s, and delete that Job to try again", to, seeLog(job))
		}
		if err := p.startBackup(ctx, name, to); err != nil {
			return err
		}
	}
	return settle.Progressing("BackingUp", "the upgrade from %s to %s waits for a backup", from, to)
}

// checkUpgrade says why members that run one version cannot roll to another.
func checkUpgrade(from, to string) error {
	running, err := version.ParseGeneric(from)
	if err != nil {
		return err
	}
	switch wanted, err := version.ParseGeneric(to); {
	case err != nil:
		return err
	case wanted.Major() != running.Major():
		return fmt.Errorf("the major version cannot change; keep %s, or create another Database and copy the data with pg_dump", from)
	case wanted.LessThan(running):
		return fmt.Errorf("cannot downgrade; keep %s, or restore a backup into a new Database", from)
	}
	return nil
}
