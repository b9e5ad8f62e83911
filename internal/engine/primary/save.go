package primary

import (
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/patch"
)

// Rebase carries the unsaved status and annotations over to fresh, which is about to
// replace Working. stored says whether the server holds fresh.
func (o *Object) Rebase(fresh object.Object, stored bool) error {
	saved := o.Saved
	if stored {
		saved = object.DeepCopy(fresh)
	}
	conflict, err := o.rebaseStatus(fresh)
	if err != nil {
		return err
	}
	if changes := o.unsavedAnnotations(); len(changes) > 0 {
		annotations := map[string]string{}
		maps.Copy(annotations, fresh.GetAnnotations())
		for key, value := range changes {
			if delete(annotations, key); value != nil {
				annotations[key] = value.(string)
			}
		}
		fresh.SetAnnotations(annotations)
	}
	if o.Saved = saved; stored {
		o.setTrail(nil)
		if o.conflict == nil {
			o.conflict = conflict
		}
	}
	return nil
}

func (o *Object) rebaseStatus(fresh object.Object) (conflict, err error) {
	if status.Same(o.Working, o.Saved) {
		return nil, nil
	}
	r, err := o.replayTrail()
	if err != nil {
		return nil, err
	}
	current, err := statusContent(fresh)
	if err != nil {
		return nil, err
	}
	carrier := object.NewLike(fresh)
	if err := patch.Into(r.onto(current), carrier); err != nil {
		return nil, err
	}
	status.Move(fresh, carrier)
	return r.conflict, nil
}

// SaveStatus saves what the pass has changed in the status, and keeps what others have. If
// both cannot be kept, it saves nothing and returns a conflict.
//
// If amend is not nil, it has the last word: it may change an object that holds the
// status which is about to be stored, others' changes included.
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
	start, err := o.replayTrail()
	if err != nil {
		return fmt.Errorf("saving status: %w", err)
	}
	var r replay
	var sent bool
	err = o.patch(ctx, c, &unstructured.Unstructured{}, "status", func(live object.Object) (changes patch.Object, err error) {
		current, err := statusContent(live)
		if err != nil {
			return nil, err
		}
		r, sent = start, false
		merged := r.onto(current)
		if c.DryRun { // the pass's earlier saves were not stored, which is no other writer's doing
			r.conflict = nil
		}
		if r.conflict != nil {
			return nil, nil
		}
		if amend != nil {
			if merged, err = o.amended(merged, amend); err != nil {
				return nil, err
			}
		}
		if patch.Diff(current, merged) == nil {
			return nil, nil
		}
		changes, err = o.statusPatch(ctx, c, live, patch.Edit{Before: current, After: r.edit.Complete(merged)})
		sent = changes != nil
		return changes, err
	})
	if err == nil && r.conflict != nil {
		err = access.Stale(resource, object.KeyOf(o.Read), "%w", r.conflict)
	}
	if err != nil {
		return fmt.Errorf("saving status: %w", err)
	}
	o.Saved = patch.ShallowCopy(o.Saved)
	status.Move(o.Saved, object.DeepCopy(o.Working))
	o.restartTrail(r, sent && !c.DryRun)
	return nil
}

// statusPatch returns the patch for an edit of live's status. If live was decoded
// from protobuf, it may lack fields of a newer server that the patch must not drop.
func (o *Object) statusPatch(ctx context.Context, c *access.Client, live object.Object, edit patch.Edit) (patch.Object, error) {
	if edit.Type = c.Cluster.Cache.Limit(o.Kind, live); !edit.NeedsStored() {
		return patch.Diff(edit.Before, edit.After), nil
	}
	// If this is a later version than live, the server refuses the patch.
	whole, _, err := c.Cluster.Cache.GetWhole(ctx, cache.Read{Kind: o.Kind, Like: live, Subresource: "status"}, object.KeyOf(live), live.GetResourceVersion())
	if err != nil {
		return nil, err
	}
	stored := onlyStatus(whole.Object)
	return patch.Diff(stored, edit.Apply(stored)), nil
}

// amended returns stored with the changes that amend makes to it in the pass's Go type.
func (o *Object) amended(stored patch.Object, amend func(object.Object) error) (patch.Object, error) {
	before := object.NewLike(o.Working)
	if err := patch.Into(stored, before); err != nil {
		return nil, err
	}
	after := object.DeepCopy(before)
	if err := amend(after); err != nil {
		return nil, err
	}
	edit, err := statusEdit(before, after)
	return edit.Apply(stored), err
}

// unsavedAnnotations returns, as a merge patch, what the pass has changed in the annotations, the runtime's records aside.
func (o *Object) unsavedAnnotations() patch.Object {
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
	return changes
}

// SaveAnnotations saves what the pass has changed in the annotations.
func (o *Object) SaveAnnotations(ctx context.Context, c *access.Client) error {
	changes := o.unsavedAnnotations()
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
	o.Saved.SetAnnotations(maps.Clone(o.Working.GetAnnotations()))
	return nil
}
