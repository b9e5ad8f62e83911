package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// These are Helm's.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	policyAnnotation    = "helm.sh/resource-policy"
)

var (
	jobs = schema.GroupKind{Group: "batch", Kind: "Job"}
	pods = schema.GroupKind{Kind: "Pod"}
)

func isKept(obj metav1.Object) bool {
	return strings.EqualFold(strings.TrimSpace(obj.GetAnnotations()[policyAnnotation]), "keep")
}

// isMarked reports whether live says that it is of this release, which is Helm's own test.
func (op *operation) isMarked(live metav1.Object) bool {
	return live.GetAnnotations()[nameAnnotation] == op.Name && live.GetAnnotations()[namespaceAnnotation] == op.Namespace
}

// mayDelete reports whether live is the owner's, or is what Helm left before a takeover.
func (op *operation) mayDelete(kind schema.GroupKind, live metav1.Object) bool {
	if holder, tied := owner.Of(kind, live); tied {
		return holder.UID == op.pass.Primary.Owner.UID
	}
	return len(owner.Stamps(kind, live)) == 0
}

// has reports whether obj is one of r's objects or hooks. Without a namespace it is at cluster scope.
func (op *operation) has(r *revision, obj *unstructured.Unstructured) bool {
	same := func(own *unstructured.Unstructured) bool {
		return own.GetName() == obj.GetName() && own.GroupVersionKind().GroupKind() == obj.GroupVersionKind().GroupKind() &&
			(obj.GetNamespace() == "" || own.GetNamespace() == obj.GetNamespace())
	}
	return slices.ContainsFunc(r.objects, same) || slices.ContainsFunc(r.hooks, same)
}

// checkObjects refuses a manifest that could never be at rest.
func (op *operation) checkObjects(ctx context.Context, r *revision) error {
	seen := map[owner.ID]bool{}
	for _, obj := range r.objects {
		key := settle.KeyOf(obj)
		if resource, err := op.cluster.Wire.Resolve(ctx, obj.GroupVersionKind()); err == nil && !resource.Namespaced {
			key.Namespace = ""
		}
		id := owner.IDOf(obj.GroupVersionKind().GroupKind(), key)
		switch {
		case key.Name == "":
			return fmt.Errorf("a %s has no metadata.name, which only a hook can do without", obj.GetKind())
		case seen[id]:
			return fmt.Errorf("the chart gives %s %s twice", obj.GetKind(), key.Name)
		}
		seen[id] = true
	}
	return nil
}

// peek returns the metadata of what is live under obj's name, or nil. That keeps it from Prune.
func (op *operation) peek(ctx context.Context, obj *unstructured.Unstructured) (*metav1.PartialObjectMetadata, error) {
	resource, err := op.cluster.Wire.Resolve(ctx, obj.GroupVersionKind())
	if meta.IsNoMatchError(err) { // the revision may be older than the version that is served now
		resource, err = op.cluster.Wire.ResolveAny(ctx, obj.GroupVersionKind().GroupKind())
	}
	var live *metav1.PartialObjectMetadata
	if err == nil {
		live, err = settle.Get[*metav1.PartialObjectMetadata](ctx, op.p, settle.KeyOf(obj), settle.OfKind(resource.Kind))
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	live.SetGroupVersionKind(resource.Kind)
	return live, nil
}

// intent returns a copy of obj to ensure, and the options for it. live may be nil.
func (op *operation) intent(obj *unstructured.Unstructured, live *metav1.PartialObjectMetadata, labels, annotations map[string]string) (*unstructured.Unstructured, []settle.EnsureOption) {
	obj = obj.DeepCopy()
	obj.SetResourceVersion("")
	obj.SetUID("")
	obj.SetLabels(merged(obj.GetLabels(), op.Labels, labels))
	obj.SetAnnotations(merged(obj.GetAnnotations(), annotations))
	if refs := obj.GetOwnerReferences(); refs != nil { // as some operators stored them; Ensure sets its own
		op.pass.Primary.Owner.Unreference(obj)
	}
	if obj.GetKind() == "ClusterRole" && obj.Object["aggregationRule"] != nil { // the cluster fills in its rules
		delete(obj.Object, "rules")
	}
	var opts []settle.EnsureOption
	if isKept(obj) || live != nil && isKept(live) {
		opts = append(opts, settle.Retain())
	}
	if live != nil && op.isMarked(live) {
		opts = append(opts, settle.Adopt())
	}
	if op.Replace {
		opts = append(opts, settle.Replace())
	}
	return obj, opts
}

// merged returns nil if there is nothing to merge.
func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, m := range all {
		maps.Copy(result, m)
	}
	if len(result) == 0 {
		return nil
	}
	return result
}

// apply ensures each object of the latest revision in order, and goes on past one that fails.
// unready is the first that has failed, or else the first that is not ready.
func (op *operation) apply(ctx context.Context) (unready, _ error) {
	var errs []error
	for _, obj := range op.latest.objects {
		live, err := op.peek(ctx, obj)
		child, opts := op.intent(obj, live, map[string]string{managedByLabel: "Helm"}, map[string]string{nameAnnotation: op.Name, namespaceAnnotation: op.Namespace})
		if obj.GroupVersionKind().GroupKind() == jobs { // or its TTL would have it run for ever
			opts = append(opts, settle.Once())
		}
		if err == nil {
			err = op.p.Ensure(ctx, child, opts...)
		}
		if state := outcome.StateOf(err); state == outcome.Degraded || state == outcome.Conflict { // it says nothing of this object, so the order holds
			return nil, err
		} else if err != nil {
			errs = append(errs, err)
		} else if err := settle.ChildReady(child); unready == nil || outcome.StateOf(err) == outcome.Stalled && outcome.StateOf(unready) != outcome.Stalled {
			unready = err
		}
	}
	op.applied = true
	if len(errs) == 1 {
		return nil, errs[0]
	}
	return unready, errors.Join(errs...)
}

// remove deletes those of objects that are the release's and are not kept, last first. It returns one that has yet to go.
func (op *operation) remove(ctx context.Context, objects []*unstructured.Unstructured) (lingering *unstructured.Unstructured, _ error) {
	for _, obj := range slices.Backward(objects) {
		live, err := op.peek(ctx, obj)
		if reason := settle.ReasonOf(err); reason == "OutsideCache" || reason == "Forbidden" && !op.pass.Children.HasHad(obj.GroupVersionKind().GroupKind()) { // so it was never made
			continue
		} else if err != nil {
			return nil, err
		}
		if live == nil || isKept(obj) || isKept(live) || !op.isMarked(live) || !op.mayDelete(obj.GroupVersionKind().GroupKind(), live) {
			continue
		}
		if gone, err := op.delete(ctx, obj, live); err != nil {
			return nil, err
		} else if !gone {
			lingering = obj
		}
	}
	return lingering, nil
}

// delete deletes live, which is what peek found of obj.
func (op *operation) delete(ctx context.Context, obj *unstructured.Unstructured, live *metav1.PartialObjectMetadata) (gone bool, err error) {
	if live.DeletionTimestamp == nil {
		if err := op.p.Delete(ctx, live); err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
	}
	live, err = op.peek(ctx, obj)
	return live == nil || op.p.IsDryRun(), err
}

// keep fetches what the release still needs and this pass did not ensure, so that Prune spares it.
// A read that fails has Prune refuse, so there is nothing to return.
func (op *operation) keep(ctx context.Context) {
	r := op.latest
	if r == nil {
		return
	}
	for _, secret := range op.earlier {
		_, _ = settle.Get[*metav1.PartialObjectMetadata](ctx, op.p, settle.KeyOf(secret), settle.OfKind(secretKind))
	}
	revisions, _ := op.unretired(ctx)
	var objects []*unstructured.Unstructured
	for _, earlier := range revisions {
		objects = append(objects, earlier.objects...)
	}
	if !op.applied {
		objects = append(objects, r.objects...)
	}
	for i, hook := range r.Hooks {
		isTest := !slices.ContainsFunc(hook.Events, func(event release.HookEvent) bool { return event != release.HookTest })
		if !isTest && (r.Info.Status != common.StatusDeployed || !slices.Contains(hook.DeletePolicies, release.HookSucceeded)) {
			objects = append(objects, r.hooks[i])
		}
	}
	for _, obj := range objects {
		_, _ = op.peek(ctx, obj)
	}
}
