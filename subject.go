package settle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/patch"
)

// errSubjectGone ends a pass quietly. The change that caused it runs the key again.
var errSubjectGone = outcome.Declare(outcome.Skipped, "Deleted", "the object was deleted during the pass")

// A subject is the object that a pass is for, and the runtime's writes to it.
// Each patches a difference, under the resourceVersion that it was worked out from.
type subject struct {
	kind  schema.GroupVersionKind
	owner owner.Owner
	read  Object // as the pass found it; never changed
	saved Object // what obj would be without its unsaved changes; replaced, never changed
	obj   Object // the user's to change

	released bool // its finalizer has been removed
}

func newSubject(kind schema.GroupVersionKind, read Object) *subject {
	return &subject{
		kind:  kind,
		owner: owner.Owner{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: read.GetNamespace(), Name: read.GetName(), UID: read.GetUID()},
		read:  read,
		saved: read,
		obj:   deepCopy(read),
	}
}

// detached returns s for writes that leave the user's object alone, since other goroutines may be reading it.
func (s *subject) detached() *subject {
	return &subject{kind: s.kind, owner: s.owner, read: s.read, obj: &metav1.PartialObjectMetadata{}}
}

func (s *subject) reference() corev1.ObjectReference {
	o := s.owner
	return corev1.ObjectReference{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID}
}

func (s *subject) terminating() bool { return s.read.GetDeletionTimestamp() != nil }

// rebase carries the unsaved status over to fresh, which is about to replace obj.
// stored says whether the server holds fresh.
func (s *subject) rebase(fresh Object, stored bool) error {
	before, unsaved := s.saved, !status.Same(s.obj, s.saved)
	if stored {
		s.saved = deepCopy(fresh)
	}
	if !unsaved {
		return nil
	}
	merged, _, err := rebaseStatus(before, s.obj, fresh)
	if err != nil {
		return err
	}
	if u, ok := fresh.(*unstructured.Unstructured); ok {
		u.Object["status"] = merged
		return nil
	}
	carrier := newLike(fresh)
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(patch.Object{"status": merged}, carrier)
	status.Move(fresh, carrier)
	return err
}

// rebaseStatus returns live's status with the edit from before to after, and as it is.
func rebaseStatus(before, after, live Object) (merged, current patch.Object, err error) {
	var statuses [3]patch.Object
	for i, obj := range []Object{before, after, live} {
		if statuses[i], err = statusContent(obj); err != nil {
			return nil, nil, err
		}
	}
	return patch.Rebase(statuses[0], statuses[1], statuses[2]), statuses[2], nil
}

// statusContent returns obj's status as decoded JSON.
func statusContent(obj Object) (patch.Object, error) {
	lean := patch.ShallowCopy(obj)
	lean.SetManagedFields(nil) // which are slow to convert
	whole, err := content(lean)
	fields, _ := whole["status"].(patch.Object)
	return fields, err
}

func (s *subject) saveStatus(ctx context.Context, w writer) error {
	if status.Same(s.obj, s.saved) {
		return nil
	}
	resource, err := w.m.wire.Resolve(ctx, s.kind)
	if err != nil {
		return err
	}
	if !resource.HasStatus { // each save would raise the generation, and earn another pass
		w.m.wire.Forget(s.kind)
		return fmt.Errorf("%s has no status subresource; add the marker +kubebuilder:subresource:status to its type, and apply the CRD again", s.kind.Kind)
	}
	err = s.patch(ctx, w, &unstructured.Unstructured{}, "status", func(live Object) (patch.Object, error) {
		merged, current, err := rebaseStatus(s.saved, s.obj, live)
		if patch.Diff(current, merged) != nil {
			merged = withRequiredZeros(merged, s.obj)
		}
		if changes := patch.Diff(current, merged); changes != nil {
			return patch.Object{"status": changes}, err
		}
		return nil, err
	})
	if err != nil {
		return fmt.Errorf("saving status: %w", err)
	}
	s.saved = patch.ShallowCopy(s.saved)
	status.Move(s.saved, deepCopy(s.obj))
	return nil
}

// withRequiredZeros adds the zero fields of obj's status that merged lacks. They look
// unchanged, but their Go type does not omit them, and so the schema may require them.
func withRequiredZeros(merged patch.Object, obj Object) patch.Object {
	typed, _ := statusContent(obj) // it has just been converted
	merged = maps.Clone(merged)
	for name, value := range typed {
		if _, present := merged[name]; !present && merged != nil && value != nil && reflect.ValueOf(value).IsZero() {
			merged[name] = value
		}
	}
	return merged
}

func (s *subject) saveAnnotations(ctx context.Context, w writer) error {
	before, after := s.saved.GetAnnotations(), s.obj.GetAnnotations()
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
	if len(changes) == 0 {
		return nil
	}
	err := s.patch(ctx, w, &metav1.PartialObjectMetadata{}, "", func(Object) (patch.Object, error) {
		return patch.Object{"metadata": patch.Object{"annotations": changes}}, nil
	})
	if err != nil {
		return fmt.Errorf("saving annotations: %w", err)
	}
	s.saved = patch.ShallowCopy(s.saved)
	s.saved.SetAnnotations(maps.Clone(after))
	return nil
}

// setFinalizer adds or removes one finalizer, and leaves the others as the server has them.
func (s *subject) setFinalizer(ctx context.Context, w writer, name string, present bool) error {
	edit := func(finalizers []string) []string {
		finalizers = slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == name })
		if present {
			return append(finalizers, name)
		}
		return finalizers
	}
	err := s.patch(ctx, w, &metav1.PartialObjectMetadata{}, "", func(live Object) (patch.Object, error) {
		if slices.Contains(live.GetFinalizers(), name) == present {
			return nil, nil
		}
		if present && live.GetDeletionTimestamp() != nil {
			return nil, errSubjectGone
		}
		return patch.Object{"metadata": patch.Object{"finalizers": edit(live.GetFinalizers())}}, nil
	})
	if err != nil {
		return fmt.Errorf("saving finalizer %s: %w", name, err)
	}
	if slices.Contains(s.obj.GetFinalizers(), name) != present {
		s.obj.SetFinalizers(edit(s.obj.GetFinalizers()))
	}
	return nil
}

// patch sends what changes makes of the newest known version, of like's Go type,
// and tries again if the server has a newer one.
func (s *subject) patch(ctx context.Context, w writer, like Object, subresource string, changes func(live Object) (patch.Object, error)) (err error) {
	for range maxConflicts {
		if err = s.patchOnce(ctx, w, like, subresource, changes); !apierrors.IsConflict(err) {
			break
		}
	}
	if apierrors.IsNotFound(err) {
		return errSubjectGone
	}
	return err
}

func (s *subject) patchOnce(ctx context.Context, w writer, like Object, subresource string, changes func(Object) (patch.Object, error)) error {
	live, err := s.current(ctx, w.m, cache.Read{Like: like})
	if err != nil {
		return err
	}
	body, err := changes(live)
	if body == nil || err != nil {
		return err
	}
	reply := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: s.owner.Namespace, Name: s.owner.Name}}
	reply.SetGroupVersionKind(s.kind)
	wr, err := w.plan(ctx, "Patch", reply, nil)
	if err != nil {
		return err
	}
	wr.Subresource = subresource
	if err := w.mergePatch(ctx, wr, body, live.GetResourceVersion()); err != nil {
		return err
	}
	if s.obj.GetResourceVersion() == live.GetResourceVersion() { // so that the user's next write is no conflict
		s.obj.SetResourceVersion(reply.ResourceVersion)
	}
	return nil
}

// current reads the subject again, untracked. A later object of its name does not count.
func (s *subject) current(ctx context.Context, m *Manager, read cache.Read) (Object, error) {
	read.Kind = s.kind
	obj, err := m.cache.Get(ctx, read, KeyOf(s.read))
	if apierrors.IsNotFound(err) || err == nil && obj.(Object).GetUID() != s.owner.UID {
		return nil, errSubjectGone
	}
	if err != nil {
		return nil, err
	}
	return obj.(Object), nil
}

func ignoreGone(err error) error {
	if errors.Is(err, errSubjectGone) {
		return nil
	}
	return err
}
