package helm

import (
	"context"
	"reflect"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
)

// Whoever can write Secrets in a release's namespace can write its records, and the operator would
// apply those with its own rights. So an object that reaches beyond the namespace, or that grants
// rights, is applied only if this process has seen the chart render it for this release.

// maxRendered is how many such objects a Chart remembers. Forgetting one costs a render.
const maxRendered = 1 << 14

func (op *operation) reaches(ctx context.Context, obj *unstructured.Unstructured) bool {
	resource, err := op.cluster.Wire.Resolve(ctx, obj.GroupVersionKind())
	return err != nil || !resource.Namespaced || obj.GetNamespace() != op.Namespace || resource.Kind.Group == rbacv1.GroupName
}

func (op *operation) fingerprint(obj *unstructured.Unstructured) string {
	return digestOf(op.Namespace, op.Name, bare(obj))
}

// vouchFor notes the objects of a render that took nothing from a record.
func (op *operation) vouchFor(ctx context.Context, r *revision) {
	for _, obj := range slices.Concat(r.objects, r.hooks) {
		if op.reaches(ctx, obj) {
			op.Chart.rendered.Add(op.fingerprint(obj), nil)
		}
	}
}

// doubtful returns the first of objects that may not be applied, or nil. They are the latest revision's.
func (op *operation) doubtful(ctx context.Context, objects []*unstructured.Unstructured) (*unstructured.Unstructured, error) {
	r := op.latest
	var fresh [][]*unstructured.Unstructured
	for _, obj := range objects {
		if !op.reaches(ctx, obj) {
			continue
		}
		fingerprint := op.fingerprint(obj)
		known := func() bool { _, ok := op.Chart.rendered.Get(fingerprint); return ok }
		for !known() && len(fresh) < 2 {
			again, err := op.render(ctx, r.again(op.values, r.Settle), nil)
			if err != nil {
				return obj, err
			}
			fresh = append(fresh, slices.Concat(again.objects, again.hooks))
		}
		if known() {
			continue
		}
		for i, a := range fresh[0] {
			if i < len(fresh[1]) && fits(bare(obj), bare(a), bare(fresh[1][i])) {
				op.Chart.rendered.Add(fingerprint, nil)
			}
		}
		if !known() {
			return obj, nil
		}
	}
	return nil, nil
}

// isSound reports whether all of the latest revision may be applied.
func (op *operation) isSound(ctx context.Context) (bool, error) {
	obj, err := op.doubtful(ctx, slices.Concat(op.latest.objects, op.latest.hooks))
	return obj == nil, err
}

// checkHooks refuses a hook that may not be applied.
func (op *operation) checkHooks(ctx context.Context, hooks []hookRun) error {
	for _, h := range hooks {
		if obj, err := op.doubtful(ctx, []*unstructured.Unstructured{h.object}); obj != nil && (err == nil || settle.ReasonOf(err) == "RenderFailed") {
			return settle.Stalled("InvalidRecord", "the hook %s %s is on record, but the chart does not render it with the present values; restore those, or skip the hooks", obj.GetKind(), obj.GetName())
		} else if err != nil {
			return err
		}
	}
	return nil
}

// fits reports whether stored is like two renders, a and b. Where those have different values, it may have any.
func fits(stored, a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		got, ok := stored.(map[string]any)
		other, _ := b.(map[string]any)
		for key := range a {
			ok = ok && fits(got[key], a[key], other[key])
		}
		for key := range got {
			_, rendered := a[key]
			ok = ok && rendered
		}
		return ok
	case []any:
		got, ok := stored.([]any)
		other, _ := b.([]any)
		ok = ok && len(got) == len(a) && len(other) == len(a)
		for i := range a {
			ok = ok && fits(got[i], a[i], other[i])
		}
		return ok
	}
	return reflect.TypeOf(stored) == reflect.TypeOf(a) && (stored == a || a != b)
}
