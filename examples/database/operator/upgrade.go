package operator

import (
	"context"
	"fmt"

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
	if isMigrating(p.db) { // a restart would roll a migration back
		return settle.Progressing("Migrating", "the upgrade to %s waits for the migrations", to)
	}
	// With the generation, an upgrade that was called off and asked for again gets a fresh backup.
	name := p.backupName(fmt.Sprint("upgrade at generation ", p.db.Generation))
	return p.backUpBefore(ctx, fmt.Sprintf("the upgrade from %s to %s", from, to), name, to)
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
