package check

import (
	"encoding/json"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/patch"
)

const (
	// stepManager is the field manager of Create and Edit.
	stepManager = "settletest"
	// maxEditAttempts bounds an Edit's race with the controllers.
	maxEditAttempts = 20
)

// Apply applies the objects in YAML or JSON text.
func (r *Run) Apply(text string) {
	r.proceed()
	objects, err := manifest.Parse("the manifest", []byte(text))
	if err == nil && len(objects) == 0 {
		r.Fatalf("Apply was given no object.")
	}
	if err == nil {
		err = manifest.Apply(r.ctx, r.admin, objects)
	}
	r.must("Apply", err)
}

// FailWorkload makes a workload fail, or recover.
func (r *Run) FailWorkload(kind string, key types.NamespacedName, failing bool) {
	r.proceed()
	r.note(byTest, "set %s %s failing: %t", kind, key, failing)
	r.locked(func() { r.traffic.steps++ })
	r.must("FailWorkload", r.cluster.failWorkload(kind, key, failing))
}

// List returns copies of the objects of type T.
func List[T metav1.Object](r *Run) (list []T) {
	res := r.resourceOf(reflect.TypeFor[T]())
	r.follow(res.kind.Group, res.name)
	for _, obj := range r.list(res.kind.GroupKind()) {
		if obj = r.inVersion(res, obj); obj != nil {
			list = append(list, decode[T](r, obj))
		}
	}
	return list
}

// Get returns a copy of an object, or nil.
func Get[T metav1.Object](r *Run, key types.NamespacedName) (none T) {
	res := r.resourceAt(reflect.TypeFor[T](), key)
	r.follow(res.kind.Group, res.name)
	var obj *unstructured.Unstructured
	r.locked(func() { obj = r.world.objects[ref{res.kind.GroupKind(), key}] })
	if obj = r.inVersion(res, obj); obj == nil {
		return none
	}
	return decode[T](r, obj)
}

// inVersion has the server convert an object of the world, if res is another version of it.
func (r *Run) inVersion(res resource, obj *unstructured.Unstructured) *unstructured.Unstructured {
	if obj == nil || obj.GroupVersionKind() == res.kind {
		return obj
	}
	converted, err := r.client(res, refOf(obj).NamespacedName).Get(r.ctx, obj.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	r.must("Reading "+refOf(obj).String()+" in "+res.kind.Version, err)
	return converted
}

// Create creates an object. One of a namespaced kind that names no namespace goes in "default".
func Create[T metav1.Object](r *Run, obj T) {
	r.proceed()
	res := r.resourceOf(reflect.TypeFor[T]())
	if reflect.ValueOf(obj).IsNil() {
		r.Fatalf("Create was given a nil %T.", obj)
	}
	body := &unstructured.Unstructured{Object: r.content(obj)}
	body.SetGroupVersionKind(res.kind)
	key := types.NamespacedName{Namespace: obj.GetNamespace()}
	if key.Namespace == "" && res.namespaced {
		key.Namespace = metav1.NamespaceDefault
	}
	_, err := r.client(res, key).Create(r.ctx, body, metav1.CreateOptions{FieldManager: stepManager})
	r.must("Create", err)
}

// Edit sends what change alters, and tries again if the object changed meanwhile.
func Edit[T metav1.Object](r *Run, key types.NamespacedName, change func(T)) {
	r.proceed()
	res := r.resourceAt(reflect.TypeFor[T](), key)
	client := r.client(res, key)
	var err error
	for range maxEditAttempts {
		var live *unstructured.Unstructured
		if live, err = client.Get(r.ctx, key.Name, metav1.GetOptions{}); err != nil {
			break
		}
		obj := decode[T](r, live)
		before := r.content(obj)
		change(obj)
		edit := patch.Edit{Before: before, After: r.content(obj), Type: reflect.TypeOf(obj)}
		if err = r.sendDifference(client, res, live, edit); !apierrors.IsConflict(err) {
			break
		}
	}
	r.must("Edit", err)
}

func (r *Run) sendDifference(client dynamic.ResourceInterface, res resource, live *unstructured.Unstructured, edit patch.Edit) (err error) {
	fields := patch.Diff(live.Object, edit.Apply(live.Object))
	send := func(fields map[string]any, subresource ...string) error {
		if len(fields) == 0 {
			return nil
		}
		if err := unstructured.SetNestedField(fields, live.GetResourceVersion(), "metadata", "resourceVersion"); err != nil {
			return err
		}
		live, err = client.Patch(r.ctx, live.GetName(), types.MergePatchType, r.encode(fields), metav1.PatchOptions{FieldManager: stepManager}, subresource...)
		return err
	}
	status := map[string]any{}
	if value, ok := fields["status"]; ok && res.hasStatus {
		status["status"] = value
		delete(fields, "status")
	}
	if err := send(status, "status"); err != nil {
		return err
	}
	return send(fields)
}

// Delete deletes an object, and its children in the background.
func Delete[T metav1.Object](r *Run, key types.NamespacedName) {
	r.proceed()
	client := r.client(r.resourceAt(reflect.TypeFor[T](), key), key)
	r.must("Delete", client.Delete(r.ctx, key.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

// resourceAt is resourceOf for a key that must fit the kind, or its object would pass for absent.
func (r *Run) resourceAt(t reflect.Type, key types.NamespacedName) resource {
	res := r.resourceOf(t)
	switch {
	case res.namespaced && key.Namespace == "":
		r.Fatalf("The key of the %s %q has no namespace. Give it one, such as \"default\".", res.kind.Kind, key.Name)
	case !res.namespaced && key.Namespace != "":
		r.Fatalf("A %s is in no namespace. Leave %q out of its key.", res.kind.Kind, key.Namespace)
	}
	return res
}

func (r *Run) client(res resource, key types.NamespacedName) dynamic.ResourceInterface {
	client, err := dynamic.NewForConfig(r.admin)
	r.must("Making a client", err)
	return client.Resource(res.path()).Namespace(key.Namespace)
}

func decode[T metav1.Object](r *Run, obj *unstructured.Unstructured) T {
	typed := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	r.must("Decoding "+refOf(obj).String(), kjson.Unmarshal(r.encode(obj.Object), typed))
	typed.SetManagedFields(nil) // the simulator's world has none
	return typed
}

// content is [patch.Content] for a type that need not be a runtime.Object.
func (r *Run) content(obj metav1.Object) (content patch.Object) {
	r.must("Encoding", kjson.Unmarshal(r.encode(obj), &content))
	return content
}

func (r *Run) encode(value any) []byte {
	encoded, err := json.Marshal(value)
	r.must("Encoding", err)
	return encoded
}

func (r *Run) must(step string, err error) {
	if err != nil {
		r.proceed()
		r.Fatalf("%s failed: %v", step, err)
	}
}
