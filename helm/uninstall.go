package helm

import (
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/helm/record"
)

// uninstall deletes the latest record last, since that says what is left to do.
func (op *operation) uninstall(ctx context.Context) error {
	r := op.latest
	if r.Settle == nil {
		r.Settle = &record.State{Install: r.Version == 1}
	}
	if r.Info.Status != common.StatusUninstalling {
		if op.lastDeployed() == 0 { // the hooks would look for what was never made
			r.Settle.Done = append(r.Settle.Done, string(release.HookPreDelete), string(release.HookPostDelete))
		}
		r.SetStatus(common.StatusUninstalling, "Deletion in progress")
		r.Settle.HookFailure, r.Info.Deleted = "", now()
		if err := op.save(ctx, r); err != nil {
			return err
		}
	}
	if err := op.runHooks(ctx, release.HookPreDelete); err != nil {
		return err
	}
	revisions, err := op.unretired(ctx)
	if err != nil {
		return err
	}
	objects := slices.Clone(r.objects)
	for _, earlier := range revisions {
		objects = append(objects, earlier.objects...)
	}
	if lingering, err := op.remove(ctx, objects); err != nil {
		return err
	} else if lingering != nil && op.WaitForDeletion {
		return settle.Progressing("ChildTerminating", "waiting for %s %s to be deleted", lingering.GetKind(), lingering.GetName())
	}
	if err := op.runHooks(ctx, release.HookPostDelete); err != nil {
		return err
	}
	for _, secret := range op.earlier {
		if err := op.deleteRecord(ctx, secret); err != nil {
			return err
		}
	}
	return op.deleteRecord(ctx, r.Secret(nil))
}
