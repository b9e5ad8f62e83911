package kinds

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// builtin is the Model of a kind that has a Go type.
type builtin struct {
	kind    *Kind
	example Object // empty
	scheme  *runtime.Scheme
}

func (b builtin) New() Object {
	obj := Copy(b.example)
	obj.GetObjectKind().SetGroupVersionKind(b.kind.GroupVersionKind)
	return obj
}

func (b builtin) Decode(body Body) (Object, []error, error) {
	obj := b.New()
	strict, err := body.Into(obj)
	if err != nil {
		return nil, nil, err
	}
	got := obj.GetObjectKind().GroupVersionKind()
	if got.Version != "" && got.GroupVersion() != b.kind.GroupVersion() {
		return nil, nil, wrongVersion(got.GroupVersion(), b.kind.GroupVersion())
	}
	if got.Kind != "" && got.Kind != b.kind.Kind {
		return nil, nil, fmt.Errorf("its kind is %s", got.Kind)
	}
	obj.GetObjectKind().SetGroupVersionKind(b.kind.GroupVersionKind)
	b.Default(obj)
	return obj, strict, nil
}

// Store passes through protobuf, as etcd's content does. That drops empty lists and rounds times,
// and what comes back is defaulted again.
func (b builtin) Store(obj Object) (Object, []byte, error) {
	obj, err := b.Convert(obj, b.kind.Storage.GroupVersion())
	if err != nil {
		return nil, nil, err
	}
	data, err := obj.(message).Marshal()
	if err != nil {
		return nil, nil, err
	}
	stored := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(Object)
	stored.GetObjectKind().SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	err = stored.(message).Unmarshal(data)
	b.Default(stored)
	return stored, data, err
}

func (b builtin) View(stored Object) (Object, error) { return b.Convert(stored, b.kind.GroupVersion()) }

func (b builtin) Convert(in runtime.Object, to schema.GroupVersion) (Object, error) {
	from := in.GetObjectKind().GroupVersionKind()
	obj, ok := in.(Object)
	if _, untyped := in.(*unstructured.Unstructured); ok && !untyped && from.GroupVersion() == to {
		return obj, nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(in)
	if err != nil {
		return nil, err
	}
	if from.GroupVersion() != to {
		if b.kind.Kind != "Event" {
			return nil, runtime.NewNotRegisteredErrForKind("simulator", to.WithKind(b.kind.Kind))
		}
		content = renameEventFields(content, to)
	}
	out, err := b.scheme.New(to.WithKind(b.kind.Kind))
	if err != nil {
		return nil, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, out); err != nil {
		return nil, err
	}
	out.GetObjectKind().SetGroupVersionKind(to.WithKind(b.kind.Kind))
	return out.(Object), nil
}

// renameEventFields converts between the two groups that serve Events.
func renameEventFields(event map[string]any, to schema.GroupVersion) map[string]any {
	event = maps.Clone(event)
	for from, into := range map[string]string{
		"involvedObject":     "regarding",
		"message":            "note",
		"reportingComponent": "reportingController",
		"source":             "deprecatedSource",
		"count":              "deprecatedCount",
		"firstTimestamp":     "deprecatedFirstTimestamp",
		"lastTimestamp":      "deprecatedLastTimestamp",
	} {
		if to.Group == corev1.GroupName {
			from, into = into, from
		}
		if value, ok := event[from]; ok {
			event[into] = value
			delete(event, from)
		}
	}
	return event
}

func labelWithName(ns *corev1.Namespace) {
	if ns.Name == "" {
		return
	}
	if ns.Labels == nil {
		ns.Labels = map[string]string{}
	}
	ns.Labels[corev1.LabelMetadataName] = ns.Name
}

func (b builtin) PrepareCreate(obj Object) {
	if _, isNode := obj.(*corev1.Node); !isNode && slices.Contains(b.kind.Subresources, Status) {
		part(obj, "Status").SetZero()
	}
	if b.kind.Is(Generation) {
		obj.SetGeneration(1)
	}
	switch obj := obj.(type) {
	case *corev1.Namespace:
		labelWithName(obj)
		obj.Status.Phase = corev1.NamespaceActive
		if !slices.Contains(obj.Spec.Finalizers, corev1.FinalizerKubernetes) {
			obj.Spec.Finalizers = append(obj.Spec.Finalizers, corev1.FinalizerKubernetes)
		}
	case *corev1.Pod:
		obj.Status.Phase = corev1.PodPending
	case *corev1.PersistentVolumeClaim:
		obj.Status.Phase = corev1.ClaimPending
	case *corev1.PersistentVolume:
		obj.Status.Phase = corev1.VolumePending
	case *batchv1.Job:
		generateSelector(obj)
	}
}

func (b builtin) PrepareUpdate(obj, old Object, subresource string) {
	if subresource == Status {
		part(obj, "Spec").Set(part(old, "Spec"))
		switch obj.(type) {
		case *appsv1.Deployment:
			obj.SetLabels(old.GetLabels())
		case *corev1.Pod:
			obj.SetDeletionTimestamp(nil)
			obj.SetOwnerReferences(old.GetOwnerReferences())
		}
		return
	}
	if slices.Contains(b.kind.Subresources, Status) {
		part(obj, "Status").Set(part(old, "Status"))
	}
	if _, isNamespace := obj.(*corev1.Namespace); isNamespace && subresource != Finalize {
		part(obj, "Spec").Set(part(old, "Spec"))
	}
	if service, ok := obj.(*corev1.Service); ok {
		keepAllocations(&service.Spec, &old.(*corev1.Service).Spec)
		dropLeftovers(service, &old.(*corev1.Service).Spec)
	}
	if b.kind.Is(Generation) && isNewGeneration(obj, old) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
}

func isNewGeneration(obj, old Object) bool {
	if _, ok := obj.(*appsv1.Deployment); ok && !maps.Equal(obj.GetAnnotations(), old.GetAnnotations()) {
		return true
	}
	for f := range reflect.TypeOf(obj).Elem().Fields() {
		if !f.Anonymous && f.Name != "Status" && !equality.Semantic.DeepEqual(part(obj, f.Name).Interface(), part(old, f.Name).Interface()) {
			return true
		}
	}
	return false
}

// part returns a top-level field, such as Spec, which the types share no interface for.
func part(obj Object, name string) reflect.Value {
	return reflect.ValueOf(obj).Elem().FieldByName(name)
}
