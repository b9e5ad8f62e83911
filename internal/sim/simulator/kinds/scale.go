package kinds

import (
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// scalePaths says where a Scale's fields are in its parent, as in ".spec.replicas".
type scalePaths struct{ spec, status, selector string }

func steps(jsonPath string) []string { return strings.Split(strings.TrimPrefix(jsonPath, "."), ".") }

func scaleKind(scheme *runtime.Scheme) (*Kind, error) {
	k := &Kind{GroupVersionKind: autoscalingv1.SchemeGroupVersion.WithKind("Scale")}
	k.Model = builtin{kind: k, example: &autoscalingv1.Scale{}, scheme: scheme}
	definition := definitions()[autoscalingv1.Scale{}.OpenAPIModelName()]
	types, err := typeConverter(map[schema.GroupVersionKind]spec.Schema{k.GroupVersionKind: definition.Schema}, append([]string(nil), definition.Dependencies...)...)
	if err != nil {
		return nil, err
	}
	return k, k.manageFields(types, Scale)
}

// ScaleOf returns the scale subresource of obj, without managedFields.
func (k *Kind) ScaleOf(obj Object) (*autoscalingv1.Scale, error) {
	u, err := Unstructured(obj)
	if err != nil {
		return nil, err
	}
	want, _, _ := unstructured.NestedInt64(u.Object, steps(k.scale.spec)...)
	have, _, _ := unstructured.NestedInt64(u.Object, steps(k.scale.status)...)
	selector, _, _ := unstructured.NestedString(u.Object, steps(k.scale.selector)...)
	if !k.Is(Custom) {
		parsed, err := metav1.LabelSelectorAsSelector(part(obj, "Spec").FieldByName("Selector").Interface().(*metav1.LabelSelector))
		if err != nil {
			return nil, err
		}
		selector = parsed.String()
	}
	return &autoscalingv1.Scale{
		TypeMeta: metav1.TypeMeta{APIVersion: autoscalingv1.SchemeGroupVersion.String(), Kind: "Scale"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         obj.GetNamespace(),
			Name:              obj.GetName(),
			UID:               obj.GetUID(),
			ResourceVersion:   obj.GetResourceVersion(),
			CreationTimestamp: obj.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: int32(want)},
		Status: autoscalingv1.ScaleStatus{Replicas: int32(have), Selector: selector},
	}, nil
}

// WithReplicas returns a copy of obj that asks for so many replicas.
func (k *Kind) WithReplicas(obj Object, replicas int32) (Object, error) {
	u, err := Unstructured(obj)
	if err != nil {
		return nil, err
	}
	if err := unstructured.SetNestedField(u.Object, int64(replicas), steps(k.scale.spec)...); err != nil {
		return nil, err
	}
	return k.Convert(u, k.GroupVersion())
}

// ScaleOwners translates ownership of the replica count between obj and its Scale.
func (k *Kind) ScaleOwners(obj Object) *managedfields.ScaleHandler {
	paths := managedfields.ResourcePathMappings{}
	for _, version := range k.versions {
		paths[version.String()] = path(steps(k.scale.spec)...)
	}
	return managedfields.NewScaleHandler(obj.GetManagedFields(), k.GroupVersion(), paths)
}
