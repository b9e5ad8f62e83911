package helm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/helm/record"
	"github.com/settle-k8s/settle/internal/helm/render"
)

// slowRetry is when a render that was too slow is tried again. The process may just have been busy.
const slowRetry = 5 * time.Minute

func digestOf(parts ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(parts) // all of it was JSON before
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// revise leaves in op.latest a revision that is of the release's present inputs.
func (op *operation) revise(ctx context.Context) error {
	current, err := op.isCurrent(ctx)
	if current && err == nil {
		current, err = op.isSound(ctx)
	}
	if current || err != nil {
		return err
	}

	next := &record.Record{
		Release: release.Release{Name: op.Name, Namespace: op.Namespace, Version: 1, Config: op.values, ApplyMethod: string(release.ApplyMethodServerSideApply)},
		Settle:  &record.State{Install: op.lastDeployed() == 0, Generation: op.pass.Primary.Read.GetGeneration()},
	}
	next.Info = &release.Info{FirstDeployed: now(), LastDeployed: now(), Status: common.StatusPendingUpgrade, Description: "Preparing upgrade"}
	if next.Settle.Install {
		next.SetStatus(common.StatusPendingInstall, "Initial install underway")
	}
	if op.latest != nil {
		next.Version, next.Info.FirstDeployed = op.latest.Version+1, op.latest.Info.FirstDeployed
	}
	if err := op.installCRDs(ctx); err != nil {
		return err
	}
	r, err := op.render(ctx, next, nil)
	if err != nil {
		return err
	}
	return op.add(ctx, r)
}

func (op *operation) inputs() string {
	return digestOf(op.Chart.chart.Digest, op.values, op.Trigger)
}

// isCurrent reports whether the latest revision will do.
func (op *operation) isCurrent(ctx context.Context) (bool, error) {
	r := op.latest
	switch {
	case r == nil, r.Info.Status == common.StatusUninstalling, r.Info.Status == common.StatusUninstalled, r.Info.Status == common.StatusSuperseded:
		return false, nil
	case r.Settle == nil:
		return op.takeOver(ctx)
	case r.Settle.Inputs != op.inputs():
		return false, nil
	}
	if same, err := op.clusterIsSame(ctx, r); same || err != nil {
		return same, err
	}
	// Most changes to the cluster make no difference. With the same random values, that shows.
	again, err := op.render(ctx, r.again(op.values, r.Settle), r)
	if err != nil || !sameObjects(r, again) {
		return false, err
	}
	r.Settle.Capabilities, r.Settle.Lookups = again.Settle.Capabilities, again.Settle.Lookups
	return true, op.save(ctx, r)
}

// takeOver keeps a revision that Helm made if it is of this chart and these values, so that no
// random value changes and no hook runs. One that Helm left pending or failed is continued.
func (op *operation) takeOver(ctx context.Context) (bool, error) {
	r := op.latest
	if !op.Chart.chart.Resembles(r.Chart) || len(r.Config)+len(op.values) > 0 && digestOf(r.Config) != digestOf(op.values) {
		return false, nil
	}
	state := &record.State{Install: r.Version == 1 || op.lastDeployed() == 0, Generation: op.pass.Primary.Read.GetGeneration()}
	// Helm reads the numbers in a file as floats, and those in --set as integers. Templates can tell.
	for _, given := range []map[string]any{op.values, r.Config} {
		again, err := op.render(ctx, r.again(given, state), nil)
		if err != nil {
			return false, err
		}
		if sameObjects(r, again) || len(again.Settle.Draws) > 0 && digestOf(r.Chart.Values) == digestOf(again.Chart.Values) {
			r.Settle = again.Settle
			r.Settle.Done = succeededHooks(r)
			return true, op.save(ctx, r)
		}
	}
	return false, nil
}

// again returns a record in which to render r once more.
func (r *revision) again(values map[string]any, state *record.State) *record.Record {
	return &record.Record{
		Release: release.Release{Name: r.Name, Namespace: r.Namespace, Version: r.Version, Config: values, Info: &release.Info{}},
		Settle:  &record.State{Install: state.Install, Generation: state.Generation},
	}
}

func sameObjects(a, b *revision) bool {
	return slices.EqualFunc(slices.Concat(a.objects, a.hooks), slices.Concat(b.objects, b.hooks), func(a, b *unstructured.Unstructured) bool {
		return reflect.DeepEqual(bare(a), bare(b))
	})
}

// bare leaves out what some operators put in the manifests that they stored.
func bare(obj *unstructured.Unstructured) map[string]any {
	obj = obj.DeepCopy()
	obj.SetOwnerReferences(nil)
	annotations := obj.GetAnnotations()
	delete(annotations, "operator-sdk/primary-resource")
	delete(annotations, "operator-sdk/primary-resource-type")
	if obj.SetAnnotations(annotations); len(annotations) == 0 {
		obj.SetAnnotations(nil)
	}
	return obj.Object
}

// render fills into. If like is set, chance and the release's own objects are as they were for that.
func (op *operation) render(ctx context.Context, into *record.Record, like *revision) (*revision, error) {
	maxAge := time.Duration(0)
	if like != nil {
		maxAge = capabilitiesAge
	}
	in := render.Input{Name: op.Name, Namespace: op.Namespace, Revision: into.Version, Install: into.Settle.Install, Values: into.Config}
	var err error
	if in.KubeVersion, in.APIVersions, into.Settle.Capabilities, err = op.capabilities(ctx, maxAge); err != nil {
		return nil, err
	}
	if like != nil {
		in.Replay = like.Settle.Draws
	}
	reads := &lookups{op: op, like: like}
	in.Lookup = func(q render.Query) (map[string]any, error) { return reads.read(ctx, q) }
	out, err := op.Chart.chart.Render(ctx, in)
	if err != nil {
		return nil, renderFailure(ctx, err)
	}
	into.Chart, into.Manifest, into.Hooks, into.Info.Notes = out.Chart, out.Manifest, out.Hooks, out.Notes
	into.Settle.Inputs, into.Settle.Draws = op.inputs(), out.Draws
	r, err := op.parse(into)
	if err == nil {
		err = op.checkObjects(ctx, r)
	}
	if err != nil {
		return nil, renderFailure(ctx, err)
	}
	if r.Settle.Lookups = reads.digests(r); like == nil {
		op.vouchFor(ctx, r)
	}
	return r, nil
}

func renderFailure(ctx context.Context, err error) error {
	switch _, fromCluster := errors.AsType[*render.LookupError](err); {
	case fromCluster || ctx.Err() != nil:
		return err
	case errors.Is(err, render.ErrTooLarge):
		return settle.Stalled("RenderTooLarge", "%w", err)
	case errors.Is(err, render.ErrTooSlow):
		return settle.RetryAfter(settle.Stalled("RenderTooSlow", "%w", err), slowRetry)
	}
	return settle.Stalled("RenderFailed", "%w", err)
}
