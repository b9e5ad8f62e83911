package charts

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/helm"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// These are stored in clusters. All but the last are Operator SDK's.
const (
	sdkPrefix    = "helm.sdk.operatorframework.io/"
	finalizer    = sdkPrefix + "uninstall-release"
	oldFinalizer = "uninstall-helm-release"
	chartLabel   = sdkPrefix + "chart"
	ownPrefix    = owner.Domain + "/helm-"
)

// Register adds the entry's controller, and one that only lets go of the old finalizer.
func (e *entry) Register(m *settle.Manager, c watches.Controller) error {
	c.OwnsAny, c.FormerFieldManagers = true, []string{"helm-operator", "helm"}
	old := c
	c.Finalizer, c.Reconcile, c.Finalize = finalizer, e.reconcile, e.finalize

	old.Name, old.Finalizer, old.Conditions, old.Resync = fmt.Sprintf("%.49s-old-finalizer", c.Name), oldFinalizer, nil, 0
	old.Filter = func(_, after *unstructured.Unstructured) bool {
		return slices.Contains(after.GetFinalizers(), oldFinalizer)
	}
	old.Manages = func(context.Context, settle.Reader, *unstructured.Unstructured) (bool, error) { return false, nil }
	old.Reconcile = func(context.Context, *settle.Pass, *unstructured.Unstructured) error { return settle.Skip }
	old.Finalize = func(ctx context.Context, p *settle.Pass, obj *unstructured.Unstructured) error {
		switch {
		case slices.Contains(obj.GetFinalizers(), finalizer):
			return nil
		case obj.GetDeletionTimestamp() == nil:
			return settle.Progressing("Finalizing", "waiting for the finalizer %s", finalizer)
		}
		release, _, _ := e.release(obj) // a wrong annotation must not hold up a deletion
		return helm.Uninstall(ctx, p, release)
	}
	return cmp.Or(settle.Register(m, c), settle.Register(m, old))
}

// release also returns the annotations that it has read.
func (e *entry) release(obj *unstructured.Unstructured) (r helm.Release, sdk, own *watches.Annotations) {
	sdk, own = watches.AnnotationsOf(obj, sdkPrefix), watches.AnnotationsOf(obj, ownPrefix)
	spec, _ := obj.Object["spec"].(map[string]any)
	r = helm.Release{
		Chart: e.chart, Name: obj.GetName(), Namespace: obj.GetNamespace(), Values: overlay(spec, e.overrides), Labels: map[string]string{chartLabel: e.chart.Name()},
		Adopt: own.Bool("adopt"), Trigger: own.Text("trigger"), Replace: sdk.Bool("upgrade-force"), WaitForDeletion: sdk.Bool("uninstall-wait"),
	}
	if r.Namespace == "" { // as under Operator SDK
		r.Namespace = "default"
	}
	sdk.Bool("rollback-force") // nothing is ever rolled back
	for _, step := range [][2]string{{"install", "install"}, {"upgrade", "upgrade"}, {"uninstall", "delete"}} {
		if sdk.Bool(step[0] + "-disable-hooks") {
			r.SkipHooks = append(r.SkipHooks, "pre-"+step[1], "post-"+step[1])
		}
		if text := sdk.Text(step[0] + "-description"); step[0] == "install" || step[0] == "upgrade" && isDeployed(obj) {
			r.Description = text
		}
	}
	return r, sdk, own
}

func (e *entry) reconcile(ctx context.Context, p *settle.Pass, obj *unstructured.Unstructured) error {
	var status helm.Status
	release, sdk, own := e.release(obj)
	release.Status = &status
	sdk.Recheck(p)
	err := cmp.Or(sdk.Err(), own.Err())
	if _, isMap := obj.Object["spec"].(map[string]any); !isMap && obj.Object["spec"] != nil {
		err = settle.Stalled("Invalid", "the spec must be a map of the chart's values")
	}
	if err == nil {
		err = helm.Ensure(ctx, p, release)
	}
	if err == nil {
		err = p.Prune(ctx)
	}
	return cmp.Or(report(obj, status, err), err)
}

func (e *entry) finalize(ctx context.Context, p *settle.Pass, obj *unstructured.Unstructured) error {
	release, _, _ := e.release(obj) // a wrong annotation must not hold up a deletion
	err := helm.Uninstall(ctx, p, release)
	if state := outcome.StateOf(err); state == outcome.Conflict || state == outcome.Progressing {
		return err
	}
	return cmp.Or(watches.EditConditions(obj, func(c *watches.Conditions) {
		if err != nil {
			c.Set(releaseFailed, true, "UninstallError", err.Error())
			return
		}
		c.Remove(releaseFailed)
		c.Set(deployed, false, "UninstallSuccessful", "")
		unstructured.RemoveNestedField(obj.Object, "status", deployedRelease)
	}), err)
}
