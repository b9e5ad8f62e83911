package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/helm/record"
	"github.com/settle-k8s/settle/internal/helm/render"
)

const (
	maxHistory = 10
	// maxRecord leaves room in a Secret for what a record gains as its hooks run.
	maxRecord = corev1.MaxSecretSize - 16<<10
)

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

// A revision is a record, with its manifest parsed.
type revision struct {
	*record.Record
	objects []*unstructured.Unstructured
	hooks   []*unstructured.Unstructured // one for each of Hooks
}

// notOurs marks the refusal of a release that is somebody else's.
type notOurs struct{ error }

func (e notOurs) Unwrap() error { return e.error }

// load finds the release's records, and makes sure that the latest is the owner's.
func (op *operation) load(ctx context.Context) error {
	all, err := settle.List[*metav1.PartialObjectMetadata](ctx, op.p, settle.OfKind(secretKind), settle.InNamespace(op.Namespace), settle.Matching(record.Selector(op.Name)))
	all = slices.DeleteFunc(all, func(secret *metav1.PartialObjectMetadata) bool { return !record.Is(secret) })
	if err != nil || len(all) == 0 {
		return err
	}
	slices.SortFunc(all, func(a, b *metav1.PartialObjectMetadata) int { return cmp.Compare(record.Version(a), record.Version(b)) })
	latest, data, err := op.read(ctx, all[len(all)-1])
	if err != nil {
		return err
	}
	if name := latest.Chart.Name(); name != op.Chart.Name() && latest.Settle == nil {
		return notOurs{settle.Blocked("NotOwned", "the release %s/%s exists, and is of the chart %s; uninstall it, or use another name", op.Namespace, op.Name, name)}
	}
	var opts []settle.EnsureOption
	if op.Adopt {
		opts = append(opts, settle.Adopt())
	}
	switch err := op.p.Ensure(ctx, latest.Secret(data), opts...); settle.ReasonOf(err) {
	case "NotOwned":
		return notOurs{settle.Blocked("NotOwned", "the release %s/%s exists, and its revision %d was not made for %s; uninstall it, or ask for it to be adopted", op.Namespace, op.Name, latest.Version, op.pass.Primary.Owner)}
	case "OwnedByAnother":
		return notOurs{err}
	default:
		if err == nil {
			op.latest, op.earlier = latest, all[:len(all)-1]
		}
		return err
	}
}

func (op *operation) read(ctx context.Context, of metav1.Object) (*revision, []byte, error) {
	secret, err := settle.Get[*corev1.Secret](ctx, op.p, settle.Key{Namespace: of.GetNamespace(), Name: of.GetName()})
	if err != nil {
		return nil, nil, err
	}
	stored, data, err := record.Decode(secret)
	var r *revision
	if err == nil {
		r, err = op.parse(stored)
	}
	if err != nil {
		return nil, nil, notOurs{settle.Blocked("InvalidRecord", "the Secret %s is no release that can be read (%w); delete it", settle.KeyOf(secret), err)}
	}
	return r, data, nil
}

// parse gives each object the release's namespace, unless it has one. Ensure drops that at cluster scope.
func (op *operation) parse(stored *record.Record) (r *revision, err error) {
	r = &revision{Record: stored}
	if r.objects, err = render.Objects(r.Manifest); err != nil {
		return nil, err
	}
	for i, hook := range r.Hooks {
		objects, err := render.Objects(hook.Manifest)
		if err == nil && len(objects) != 1 {
			err = errors.New("a hook must be one object")
		}
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", hook.Path, err)
		}
		if obj := objects[0]; obj.GetName() == "" { // so that it is found again after a crash
			obj.SetName(fmt.Sprintf("%.58s%.5s", obj.GetGenerateName(), digestOf(op.Name, r.Version, i)))
		}
		r.hooks = append(r.hooks, objects[0])
	}
	for _, obj := range slices.Concat(r.objects, r.hooks) {
		obj.SetNamespace(cmp.Or(obj.GetNamespace(), op.Namespace))
		op.pass.Secrets().Add(obj)
	}
	return r, nil
}

// save stores r. Whose the release is was settled by load.
func (op *operation) save(ctx context.Context, r *revision) error {
	data, err := r.Encode()
	if err != nil {
		return err
	}
	return op.p.Ensure(ctx, r.Secret(data), settle.Adopt())
}

// add stores r as the latest revision, and deletes the records that are then too many.
func (op *operation) add(ctx context.Context, r *revision) error {
	data, err := r.Encode()
	if err != nil {
		return err
	}
	if len(data) > maxRecord {
		return settle.Stalled("ReleaseTooLarge", "the release takes %d KiB when compressed, and Helm's record holds %d; split the chart, or move CRDs to its crds directory", len(data)>>10, maxRecord>>10)
	}
	if err := op.p.Ensure(ctx, r.Secret(data)); err != nil {
		return err
	}
	if op.latest != nil {
		op.earlier = append(op.earlier, &metav1.PartialObjectMetadata{ObjectMeta: op.latest.Secret(nil).ObjectMeta})
	}
	op.latest, op.applied = r, false
	return op.trim(ctx)
}

// trim never deletes the last revision that was deployed.
func (op *operation) trim(ctx context.Context) error {
	for deployed := op.lastDeployed(); len(op.earlier) >= maxHistory; {
		i := slices.IndexFunc(op.earlier, func(secret *metav1.PartialObjectMetadata) bool { return record.Version(secret) != deployed })
		if err := op.deleteRecord(ctx, op.earlier[i]); err != nil {
			return err
		}
		op.earlier = slices.Delete(op.earlier, i, i+1)
	}
	return nil
}

func (op *operation) deleteRecord(ctx context.Context, of metav1.Object) error {
	err := op.p.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: of.GetNamespace(), Name: of.GetName(), UID: of.GetUID()}})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func statusOf(secret metav1.Object) common.Status {
	return common.Status(secret.GetLabels()[record.StatusLabel])
}

// lastDeployed returns 0 if no revision is deployed.
func (op *operation) lastDeployed() (version int) {
	if op.latest != nil && op.latest.Info.Status == common.StatusDeployed {
		return op.latest.Version
	}
	for _, secret := range op.earlier {
		if statusOf(secret) == common.StatusDeployed {
			version = record.Version(secret)
		}
	}
	return version
}

// unretired returns the earlier revisions whose objects may still exist.
func (op *operation) unretired(ctx context.Context) (revisions []*revision, _ error) {
	for _, secret := range op.earlier {
		if status := statusOf(secret); status == common.StatusSuperseded || status == common.StatusUninstalled {
			continue
		}
		r, _, err := op.read(ctx, secret)
		if apierrors.IsNotFound(err) || errors.As(err, new(notOurs)) {
			continue
		} else if err != nil {
			return nil, err
		}
		revisions = append(revisions, r)
	}
	return revisions, nil
}

// retire deletes the objects that only earlier revisions had, and then marks those superseded.
func (op *operation) retire(ctx context.Context) error {
	revisions, err := op.unretired(ctx)
	for _, r := range revisions {
		if r.Settle != nil || r.Info.Status != common.StatusFailed { // what Helm chose to leave of a failure stays
			dropped := slices.DeleteFunc(slices.Clone(r.objects), func(obj *unstructured.Unstructured) bool { return op.has(op.latest, obj) })
			if _, err := op.remove(ctx, dropped); err != nil {
				return err
			}
		}
		r.Info.Status = common.StatusSuperseded
		if err := op.save(ctx, r); err != nil {
			return err
		}
	}
	return cmp.Or(err, op.trim(ctx))
}
