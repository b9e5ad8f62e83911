package operator

import (
	"context"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
)

// restore returns nil once member 0's volume holds the backup. The StatefulSet
// must not exist before then, or that member would start an empty database.
func (p *pass) restore(ctx context.Context) error {
	source := p.db.Spec.Restore.Database
	if _, err := settle.Get[*corev1.PersistentVolumeClaim](ctx, p.Pass, p.key(backupsClaim(source))); err != nil {
		return err
	}
	if err := p.refuseOldReplicas(ctx); err != nil {
		return err
	}
	if err := p.ensureClaim(ctx, dataClaim(p.db, 0), p.db.Spec.Storage); err != nil {
		return err
	}
	job := restoreJob(p.db, p.IdempotencyKey("restore"))
	switch err := p.Ensure(ctx, job, settle.Replace()); {
	case err != nil:
		return err
	case jobIs(job, batchv1.JobFailed):
		return settle.Blocked("RestoreFailed", "the restore failed; %s, and delete that Job to try again", seeLog(job))
	case !jobIs(job, batchv1.JobComplete):
		return settle.Progressing("Restoring", "restoring a backup of %s", source)
	}
	return nil
}

// refuseOldReplicas keeps the replicas from serving what an earlier Database of
// this name left on their volumes. Member 0's is for restore.sh to judge.
func (p *pass) refuseOldReplicas(ctx context.Context) error {
	claims, err := settle.List[*corev1.PersistentVolumeClaim](ctx, p.Pass, settle.InNamespace(p.db.Namespace), settle.Matching(labelsOf(p.db).AsSelector()))
	var old []string
	for _, claim := range claims {
		if claim.Name != dataClaim(p.db, 0) && claim.Name != backupsClaim(p.db.Name) {
			old = append(old, claim.Name)
		}
	}
	if len(old) > 0 {
		return settle.Blocked("VolumesInUse", "an earlier Database left the claims %s; delete them, or restore under another name", strings.Join(old, ", "))
	}
	return err
}
