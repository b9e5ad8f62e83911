package primary

import (
	"context"
	"fmt"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/patch"
)

// Rebase carries the unsaved status over to fresh, which is about to replace Working.
// stored says whether the server holds fresh.
func (o *Object) Rebase(fresh object.Object, stored bool) error {
	before, unsaved := o.Saved, !status.Same(o.Working, o.Saved)
	if stored {
		o.Saved = object.DeepCopy(fresh)
	}
	if !unsaved {
		return nil
	}
	merged, _, err := rebaseStatus(before, o.Working, fresh)
	if err != nil {
		return err
	}
	if u, ok := fresh.(*unstructured.Unstructured); ok {
		u.Object["status"] = merged
		return nil
	}
	carrier := object.NewLike(fresh)
	err = patch.Into(patch.Object{"status": merged}, carrier)
	status.Move(fresh, carrier)
	return err
}

// rebaseStatus returns live's status with the edit from before to after, and as it is.
func rebaseStatus(before, after, live object.Object) (merged, current patch.Object, err error) {
	var statuses [3]patch.Object
	for i, obj := range []object.Object{before, after, live} {
		if statuses[i], err = statusContent(obj); err != nil {
			return nil, nil, err
		}
	}
	edit := patch.Edit{Before: patch.Object{"status": statuses[0]}, After: patch.Object{"status": statuses[1]}, Type: patch.TypeOf(after)}
	whole, _ := edit.Merge(patch.Object{"status": statuses[2]})
	merged, _ = whole["status"].(patch.Object)
	return merged, statuses[2], nil
}

// statusContent returns obj's status as decoded JSON.
func statusContent(obj object.Object) (patch.Object, error) {
	lean := patch.ShallowCopy(obj)
	lean.SetManagedFields(nil) // which are slow to convert
	whole, err := patch.Content(lean)
	fields, _ := whole["status"].(patch.Object)
	return fields, err
}

// SaveStatus saves what the pass has changed in the status. If amend is not nil, it has the last word:
// it may change an object that holds the status which is about to be stored, others' changes included.
func (o *Object) SaveStatus(ctx context.Context, c *access.Client, amend func(object.Object) error) error {
	if status.Same(o.Working, o.Saved) {
		return nil
	}
	resource, err := c.Cluster.Wire.Resolve(ctx, o.Kind)
	if err != nil {
		return err
	}
	if !resource.HasStatus { // each save would raise the generation, and earn another pass
		c.Cluster.Wire.Forget(o.Kind)
		return fmt.Errorf("%s has no status subresource; add the marker +kubebuilder:subresource:status to its type, and apply the CRD again", o.Kind.Kind)
	}
	err = o.patch(ctx, c, &unstructured.Unstructured{}, "status", func(live object.Object) (patch.Object, error) {
		merged, current, err := rebaseStatus(o.Saved, o.Working, live)
		if amend != nil && err == nil {
			merged, err = o.amended(merged, amend)
		}
		if patch.Diff(current, merged) != nil {
			merged = withRequiredZeros(merged, o.Working)
		}
		if changes := patch.Diff(current, merged); changes != nil {
			return patch.Object{"status": changes}, err
		}
		return nil, err
	})
	if err != nil {
		return fmt.Errorf("saving status: %w", err)
	}
	o.Saved = patch.ShallowCopy(o.Saved)
	status.Move(o.Saved, object.DeepCopy(o.Working))
	return nil
}

// amended returns a status with the changes that amend makes to it in the pass's Go type.
func (o *Object) amended(fields patch.Object, amend func(object.Object) error) (patch.Object, error) {
	before := object.NewLike(o.Working)
	if err := patch.Into(patch.Object{"status": fields}, before); err != nil {
		return nil, err
	}
	after := object.DeepCopy(before)
	if err := amend(after); err != nil {
		return nil, err
	}
	merged, _, err := rebaseStatus(before, after, &unstructured.Unstructured{Object: patch.Object{"status": fields}})
	return merged, err
}

// withRequiredZeros adds the zero fields of obj's status that merged lacks. They look
// unchanged, but their Go type does not omit them, and so the schema may require them.
func withRequiredZeros(merged patch.Object, obj object.Object) patch.Object {
	typed, _ := statusContent(obj) // it has just been converted
	merged = maps.Clone(merged)
	for name, value := range typed {
		if _, present := merged[name]; !present && merged != nil && value != nil && reflect.ValueOf(value).IsZero() {
			merged[name] = value
		}
	}
	return merged
}

// SaveAnnotations saves what the pass has changed in the annotations, the runtime's records aside.
func (o *Object) SaveAnnotations(ctx context.Context, c *access.Client) error {
	before, after := o.Saved.GetAnnotations(), o.Working.GetAnnotations()
	changes := patch.Object{}
	for key := range before {
		changes[key] = nil
	}
	for key, value := range after {
		changes[key] = value
		if old, had := before[key]; had && old == value {
			delete(changes, key)
		}
	}
	maps.DeleteFunc(changes, func(key string, _ any) bool { return owner.IsReserved(key) })
	if len(changes) == 0 {
		return nil
	}
	err := o.patch(ctx, c, &metav1.PartialObjectMetadata{}, "", func(object.Object) (patch.Object, error) {
		return patch.Object{"metadata": patch.Object{"annotations": changes}}, nil
	})
	if err != nil {
		return fmt.Errorf("saving annotations: %w", err)
	}
	o.Saved = patch.ShallowCopy(o.Saved)
	o.Saved.SetAnnotations(maps.Clone(after))
	return nil
}
