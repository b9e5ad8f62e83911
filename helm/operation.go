package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/pass"
)

// An operation is one call of Ensure or Uninstall. All that outlasts it is in the records.
type operation struct {
	Release
	p       *settle.Pass
	pass    *pass.View
	cluster *cluster.Cluster

	values  map[string]any                  // Values, as decoded JSON
	latest  *revision                       // nil if there is none
	earlier []*metav1.PartialObjectMetadata // the other records, oldest first
	applied bool                            // each object of latest has been ensured
}

func begin(p *settle.Pass, r Release) (*operation, error) {
	if p == nil || r.Chart == nil || r.Chart.chart == nil {
		return nil, errors.New("a release needs a Pass, and a Chart from helm.Load")
	}
	client := access.Borrow(p)
	op := &operation{Release: r, p: p, cluster: client.Cluster}
	if op.pass, _ = client.Caller.(*pass.View); op.pass == nil || op.pass.Primary == nil || !op.pass.Children.OwnsAny {
		return nil, errors.New("a release needs the pass of a controller that sets OwnsAny")
	}
	if op.Namespace = cmp.Or(r.Namespace, op.pass.Primary.Owner.Namespace); op.Namespace == "" {
		return nil, fmt.Errorf("%s has no namespace for its release; set Release.Namespace", op.pass.Primary.Owner)
	}
	text, err := json.Marshal(r.Values)
	if err == nil {
		err = utiljson.Unmarshal(text, &op.values)
	}
	if err != nil {
		return nil, settle.Stalled("Invalid", "the values of a release must encode as a JSON object: %w", err)
	}
	if op.values == nil {
		op.values = map[string]any{}
	}
	return op, nil
}

func (op *operation) checkName() error {
	if chartutil.ValidateReleaseName(op.Name) != nil {
		return settle.Stalled("Invalid", "%q cannot name a Helm release; use at most 53 lower-case letters, digits, dashes and dots", op.Name)
	}
	return nil
}

// ensure makes a new revision if one is due, and takes the latest as far as it can go.
func (op *operation) ensure(ctx context.Context) error {
	// A revision of other values may have objects that cannot be vouched for any more.
	isSound := func() bool { sound, _ := op.isSound(ctx); return sound }
	if wait := op.hookPatience(); wait > 0 && isSound() { // a new revision must not start beside a migration that is under way
		if err := op.deploy(ctx); op.hookPatience() > 0 {
			op.p.RecheckAfter(wait)
			return err
		}
	}
	failure := op.revise(ctx)
	switch {
	case failure == nil:
		return op.deploy(ctx)
	case op.latest != nil && op.latest.Settle != nil && op.latest.Info.Status == common.StatusDeployed && isSound():
		// What was deployed is still repaired. Whether it is ready is beside the point.
		if _, err := op.apply(ctx); err != nil {
			return errors.Join(failure, err)
		}
	}
	return failure
}

// deploy continues with the latest revision from wherever an earlier pass left it.
func (op *operation) deploy(ctx context.Context) error {
	r := op.latest
	if r.Info.Status == common.StatusDeployed {
		unready, err := op.apply(ctx)
		if err != nil {
			return err
		}
		return cmp.Or(op.retire(ctx), unready)
	}

	verb, pre, post := "Upgrade", release.HookPreUpgrade, release.HookPostUpgrade
	if r.Settle.Install {
		verb, pre, post = "Install", release.HookPreInstall, release.HookPostInstall
	}
	var unready error
	err := op.runHooks(ctx, pre)
	if err == nil {
		unready, err = op.apply(ctx)
	}
	if err == nil { // as under Helm, without waiting: a workload may need the hook to become ready
		err = op.runHooks(ctx, post)
	}
	switch state := outcome.StateOf(err); {
	case err == nil:
		r.SetStatus(common.StatusDeployed, cmp.Or(op.Description, verb+" complete"))
		if err := op.save(ctx, r); err != nil {
			return err
		}
		return cmp.Or(op.retire(ctx), unready)
	case state == outcome.Stalled, state == outcome.Blocked && settle.ReasonOf(err) != "KindNotInstalled":
		if r.Info.Status != common.StatusFailed { // the first words stay, so that retries do not write
			r.SetStatus(common.StatusFailed, fmt.Sprintf("%s failed: %.1000v", verb, err))
			return cmp.Or(op.save(ctx, r), err)
		}
	}
	return err
}

func (op *operation) status() (s Status) {
	if op.latest == nil {
		return s
	}
	return Status{Revision: op.latest.Version, Deployed: op.lastDeployed(), Notes: op.latest.Info.Notes}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }
