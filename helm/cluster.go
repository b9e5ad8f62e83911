package helm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/helm/record"
	"github.com/settle-k8s/settle/internal/helm/render"
)

const (
	// capabilitiesAge is how often a cluster is asked what it serves, for charts that care. That cannot be watched.
	capabilitiesAge = 5 * time.Minute
	// crdPoll is how often a new CRD is looked at. To watch it would be to hold every CRD of the cluster.
	crdPoll = 200 * time.Millisecond
)

// capabilities returns what templates see as .Capabilities, and its digest.
func (op *operation) capabilities(ctx context.Context, maxAge time.Duration) (version string, apis []string, digest string, _ error) {
	uses := op.Chart.chart.UsesCapabilities
	if uses || op.Chart.chart.Source.Metadata.KubeVersion != "" && op.lastDeployed() == 0 {
		op.p.RecheckAfter(capabilitiesAge)
	}
	if !uses {
		maxAge = capabilitiesAge
	}
	catalog, err := op.cluster.Wire.Catalog(ctx, maxAge)
	if err != nil {
		return "", nil, "", err
	}
	for gv, kinds := range catalog.Kinds {
		apis = append(apis, gv.String())
		for _, kind := range kinds {
			apis = append(apis, gv.String()+"/"+kind)
		}
	}
	slices.Sort(apis)
	return catalog.Version, apis, digestOf(catalog.Version, apis), nil
}

// clusterIsSame reports whether all that r's render learned from the cluster still holds. The pass then depends on it.
func (op *operation) clusterIsSame(ctx context.Context, r *revision) (bool, error) {
	if op.Chart.chart.UsesCapabilities {
		if _, _, digest, err := op.capabilities(ctx, capabilitiesAge); err != nil || digest != r.Settle.Capabilities {
			return false, err
		}
	}
	for _, was := range r.Settle.Lookups {
		if op.isOwn(r, was.Query) {
			continue
		}
		if found, err := op.lookup(ctx, was.Query); err != nil || op.digestOfLookup(r, was.Query, found) != was.Digest {
			return false, err
		}
	}
	return true, nil
}

// lookups are the reads of one render.
type lookups struct {
	op      *operation
	like    *revision
	queries []render.Query
	found   map[render.Query]map[string]any
}

func (l *lookups) read(ctx context.Context, q render.Query) (_ map[string]any, err error) {
	found, known := l.found[q]
	if !known {
		wasAbsent := func(was record.Lookup) bool { return was.Query == q && was.Absent }
		if l.like != nil && l.op.isOwn(l.like, q) && slices.ContainsFunc(l.like.Settle.Lookups, wasAbsent) {
			found = map[string]any{}
		} else if found, err = l.op.lookup(ctx, q); err != nil {
			return nil, err
		}
		if l.found == nil {
			l.found = map[render.Query]map[string]any{}
		}
		l.queries, l.found[q] = append(l.queries, q), found
	}
	return runtime.DeepCopyJSON(found), nil // a template may change it
}

func (l *lookups) digests(r *revision) (all []record.Lookup) {
	for _, q := range l.queries {
		lookup := record.Lookup{Query: q, Absent: len(l.found[q]) == 0}
		if !l.op.isOwn(r, q) {
			lookup.Digest = l.op.digestOfLookup(r, q, l.found[q])
		}
		all = append(all, lookup)
	}
	return all
}

// isOwn reports whether q is for one of r's objects. Those are results of a render, and so are no inputs.
func (op *operation) isOwn(r *revision, q render.Query) bool {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(schema.FromAPIVersionAndKind(q.APIVersion, q.Kind))
	obj.SetNamespace(q.Namespace)
	obj.SetName(q.Name)
	return q.Name != "" && op.has(r, obj)
}

func (op *operation) digestOfLookup(r *revision, q render.Query, found map[string]any) string {
	items, _ := found["items"].([]any)
	if q.Name != "" {
		items = []any{found}
	}
	var kept []map[string]any
	for _, item := range items {
		obj := &unstructured.Unstructured{Object: maps.Clone(item.(map[string]any))}
		if metadata, ok := obj.Object["metadata"].(map[string]any); ok && !record.Is(obj) && !op.has(r, obj) {
			obj.Object["metadata"] = maps.Clone(metadata)
			obj.SetResourceVersion("")
			obj.SetManagedFields(nil)
			kept = append(kept, obj.Object)
		}
	}
	return digestOf(kept)
}

// lookup is a template's function of that name.
func (op *operation) lookup(ctx context.Context, q render.Query) (map[string]any, error) {
	kind := schema.FromAPIVersionAndKind(q.APIVersion, q.Kind)
	resource, err := op.cluster.Wire.Resolve(ctx, kind)
	switch {
	case meta.IsNoMatchError(err):
		op.p.RecheckAfter(capabilitiesAge)
		return map[string]any{}, nil
	case err != nil:
		return nil, err
	case !resource.Namespaced:
		q.Namespace = ""
	case q.Namespace == "" && q.Name != "":
		return map[string]any{}, nil
	}
	opts := []settle.ReadOption{settle.OfKind(kind)}
	if scope := op.cluster.Cache.Scope(kind.GroupKind()); scope.HasSelector() || resource.Namespaced && !scope.Includes(q.Namespace) {
		opts = append(opts, settle.Live())
		op.p.RecheckAfter(capabilitiesAge)
	}
	if q.Name == "" {
		objects, err := settle.List[*unstructured.Unstructured](ctx, op.p, append(opts, settle.InNamespace(q.Namespace))...)
		items := []any{}
		for _, obj := range objects {
			items = append(items, obj.Object)
		}
		return map[string]any{"apiVersion": q.APIVersion, "kind": q.Kind + "List", "metadata": map[string]any{}, "items": items}, err
	}
	obj, err := settle.Get[*unstructured.Unstructured](ctx, op.p, settle.Key{Namespace: q.Namespace, Name: q.Name}, opts...)
	if apierrors.IsNotFound(err) {
		return map[string]any{}, nil
	} else if err != nil {
		return nil, err
	}
	return obj.Object, nil
}

// installCRDs creates what is missing of the crds directories, and waits until it is served.
// As under Helm, those objects have no owner, and are never changed or deleted.
func (op *operation) installCRDs(ctx context.Context) error {
	crds, err := op.Chart.chart.CRDs(op.values)
	if err != nil {
		return renderFailure(ctx, err)
	}
	var waiting error
	for _, crd := range crds {
		if crd.GetNamespace() == "" {
			crd.SetNamespace(op.Namespace)
		}
		key := settle.KeyOf(crd)
		live, err := settle.Get[*unstructured.Unstructured](ctx, op.p, key, settle.OfKind(crd.GroupVersionKind()), settle.Live(), settle.Untracked())
		if apierrors.IsNotFound(err) {
			live, err = crd, op.p.Create(ctx, crd)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("installing %s from the chart's crds directory: %w", key.Name, err)
		}
		if !op.p.IsDryRun() && (settle.ChildReady(live) != nil || !op.serves(ctx, live)) {
			op.p.RecheckAfter(max(crdPoll, min(time.Since(live.GetCreationTimestamp().Time), time.Minute)))
			waiting = settle.Progressing("ChildNotReady", "waiting for %s %s to be established", crd.GetKind(), key.Name)
		}
	}
	return waiting
}

// serves reports whether discovery has caught up with a CRD.
func (op *operation) serves(ctx context.Context, crd *unstructured.Unstructured) bool {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	if !isCRD(crd) || time.Since(crd.GetCreationTimestamp().Time) > time.Minute { // an old one may serve no version
		return true
	}
	_, err := op.cluster.Wire.ResolveAny(ctx, schema.GroupKind{Group: group, Kind: kind})
	return err == nil
}

func isCRD(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind().GroupKind() == schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
}
