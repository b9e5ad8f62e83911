package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// An edit returns a new object to replace live, which it must not change. An
// empty live, with no UID, stands for a missing object.
type edit func(live kinds.Object) (kinds.Object, error)

// BodyKind returns the kind that requests to w's subresource carry.
func (r *Registry) BodyKind(w Write) *kinds.Kind {
	if w.Subresource == kinds.Scale {
		return r.catalog.Scale
	}
	return w.Kind
}

// Replace is PUT.
func (r *Registry) Replace(w Write, obj kinds.Object) (result kinds.Object, created bool, err error) {
	if err := w.place(obj); err != nil {
		return nil, false, err
	}
	return r.update(w, w.Kind.Is(kinds.CreatedByUpdate), func(live kinds.Object) (kinds.Object, error) {
		if uid := obj.GetUID(); uid != "" {
			if err := w.check(&metav1.Preconditions{UID: &uid}, live); err != nil {
				return nil, err
			}
		}
		obj := kinds.Copy(obj) // there may be another attempt
		dropRepeatedOwners(obj)
		return w.track(r.BodyKind(w), live, obj), nil
	})
}

func (r *Registry) update(w Write, mayCreate bool, change edit) (result kinds.Object, created bool, err error) {
	for err = errOvertaken; errors.Is(err, errOvertaken); {
		result, created, err = r.tryUpdate(w, mayCreate, change)
	}
	return result, created, err
}

func (r *Registry) tryUpdate(w Write, mayCreate bool, change edit) (result kinds.Object, created bool, err error) {
	stored := r.Stored(w.Kind, w.Key)
	if stored == nil {
		if !mayCreate || w.Subresource != "" {
			return nil, false, apierrors.NewNotFound(w.Kind.Resource(), w.Key.Name)
		}
		obj, err := change(w.Kind.New())
		if err != nil {
			return nil, false, err
		}
		if obj, err = r.prepareNew(w, obj); err != nil {
			return nil, false, err
		}
		result, err = r.save(w, obj)
		return result, true, err
	}
	live, err := w.Kind.View(stored)
	if err != nil {
		return nil, false, err
	}
	if w.Subresource == kinds.Scale {
		result, err = r.scale(w, live, change)
		return result, false, err
	}
	obj, err := change(live)
	if err == nil {
		obj, err = r.mutate(w, obj, live)
	}
	if err != nil {
		return nil, false, err
	}
	result, err = r.supersede(w, live, obj)
	return result, false, err
}

// supersede stores obj in place of live, or deletes live if obj lifts the last hold on it.
func (r *Registry) supersede(w Write, live, obj kinds.Object) (kinds.Object, error) {
	switch version := obj.GetResourceVersion(); {
	case version == live.GetResourceVersion():
	case version != "" && version != "0":
		return nil, apierrors.NewConflict(w.Kind.Resource(), w.Key.Name, errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	case w.Kind.Is(kinds.NeedsVersion):
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: w.Kind.Group, Kind: w.Kind.Plural}, w.Key.Name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"),
		})
	default:
		obj.SetResourceVersion(live.GetResourceVersion())
	}

	live = kinds.Copy(live) // obj is about to share parts of it
	obj.SetGeneration(live.GetGeneration())
	w.Kind.PrepareUpdate(obj, live, w.Subresource)
	if err := r.allocate(w, obj); err != nil {
		return nil, err
	}
	obj.SetCreationTimestamp(live.GetCreationTimestamp())
	if obj.GetUID() == "" {
		obj.SetUID(live.GetUID())
	}
	if live.GetDeletionTimestamp() != nil {
		obj.SetDeletionTimestamp(live.GetDeletionTimestamp())
	}
	if obj.GetDeletionGracePeriodSeconds() == nil {
		obj.SetDeletionGracePeriodSeconds(live.GetDeletionGracePeriodSeconds())
	}
	if err := w.validate(obj, live); err != nil {
		return nil, err
	}
	if err := r.admitGrowth(w, obj, live); err != nil {
		return nil, err
	}
	if w.Subresource != kinds.Scale { // whose webhooks have seen the Scale
		if err := r.approve(w, obj, live); err != nil {
			return nil, err
		}
	}
	keepTimesIfUnchanged(obj, live)

	if live.GetDeletionTimestamp() != nil && gracePeriod(live) == 0 && !isHeld(obj) {
		_, err := r.remove(w)
		return obj, err
	}
	return r.save(w, obj)
}

// isHeld reports whether a finalizer keeps obj from being removed.
func isHeld(obj kinds.Object) bool {
	ns, isNamespace := obj.(*corev1.Namespace)
	return len(obj.GetFinalizers()) > 0 || isNamespace && len(ns.Spec.Finalizers) > 0
}

// keepTimesIfUnchanged keeps a write that changes only the times in managedFields from being one.
func keepTimesIfUnchanged(obj, live kinds.Object) {
	sent, stored := obj.GetManagedFields(), live.GetManagedFields()
	if len(sent) != len(stored) {
		return
	}
	backdated, later := slices.Clone(sent), false
	for i := range backdated {
		later = later || !sent[i].Time.Equal(stored[i].Time)
		backdated[i].Time = stored[i].Time
	}
	if !later {
		return
	}
	obj.SetManagedFields(backdated)
	if !equality.Semantic.DeepEqual(obj, live) {
		obj.SetManagedFields(sent)
	}
}

// scale lets change edit the Scale of live, and carries the result over.
func (r *Registry) scale(w Write, live kinds.Object, change edit) (kinds.Object, error) {
	current, err := w.Kind.ScaleOf(live)
	if err != nil {
		return nil, err
	}
	owners := w.Kind.ScaleOwners(live)
	if current.ManagedFields, err = owners.ToSubresource(); err != nil {
		return nil, err
	}
	edited, err := change(current)
	if err == nil {
		edited, err = r.mutate(w, edited, current)
	}
	if err == nil {
		err = r.approve(w, edited, current)
	}
	if err != nil {
		return nil, err
	}
	wanted := edited.(*autoscalingv1.Scale)
	if !w.Kind.Is(kinds.Custom) { // a custom resource is validated only once it has the count
		if errs := validation.ValidateNonnegativeField(int64(wanted.Spec.Replicas), field.NewPath("spec", "replicas")); len(errs) > 0 {
			return nil, apierrors.NewInvalid(current.GroupVersionKind().GroupKind(), w.Key.Name, errs)
		}
		if err := w.check(&metav1.Preconditions{UID: new(cmp.Or(wanted.UID, current.UID))}, live); err != nil {
			return nil, err
		}
	}
	obj, err := w.Kind.WithReplicas(live, wanted.Spec.Replicas)
	if err != nil {
		return nil, err
	}
	if wanted.ResourceVersion != "" {
		obj.SetResourceVersion(wanted.ResourceVersion)
	}
	entries, err := owners.ToParent(wanted.ManagedFields)
	if err != nil {
		return nil, err
	}
	obj.SetManagedFields(entries)
	if obj, err = r.supersede(w, live, obj); err != nil {
		return nil, err
	}
	return w.Kind.ScaleOf(obj)
}

func (w Write) check(p *metav1.Preconditions, live kinds.Object) error {
	var err error
	switch {
	case p == nil:
		return nil
	case p.UID != nil && *p.UID != live.GetUID():
		err = fmt.Errorf("precondition failed: UID in precondition: %s, UID in object meta: %s", *p.UID, live.GetUID())
	case p.ResourceVersion != nil && *p.ResourceVersion != live.GetResourceVersion():
		err = fmt.Errorf("precondition failed: ResourceVersion in precondition: %s, ResourceVersion in object meta: %s", *p.ResourceVersion, live.GetResourceVersion())
	default:
		return nil
	}
	return apierrors.NewConflict(w.Kind.Resource(), w.Key.Name, err)
}
