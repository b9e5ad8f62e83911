package check

import (
	"encoding/json"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
func (c *Cluster) Apply(text string) {
	c.proceed()
	objects, err := manifest.Parse("the manifest", []byte(text))
	if err == nil && len(objects) == 0 {
		c.Fatalf("Apply was given no object.")
	}
	if err == nil {
		err = manifest.Apply(c.ctx, c.admin, objects)
	}
	c.must("Apply", err)
}

// FailWorkload makes a workload fail, or recover.
func (c *Cluster) FailWorkload(kind string, key types.NamespacedName, failing bool) {
	c.proceed()
	c.note(byTest, "set %s %s%s failing: %t", kind, key, inCluster(c.name), failing)
	c.locked(func() {
		c.traffic.steps++
		c.script.opaque = true
		if failing {
			c.failing++
		} else {
			c.failing--
		}
	})
	c.must("FailWorkload", c.server.failWorkload(kind, key, failing))
}

// List returns copies of the objects of type T.
func List[T metav1.Object](c *Cluster, kind ...schema.GroupVersionKind) (list []T) {
	res := c.resourceOf(reflect.TypeFor[T](), kind)
	c.follow(res.kind.Group, res.name)
	for _, obj := range c.list(res.kind.GroupKind()) {
		if obj = c.inVersion(res, obj); obj != nil {
			list = append(list, decode[T](c, obj))
		}
	}
	return list
}

// Get returns a copy of an object, or nil.
func Get[T metav1.Object](c *Cluster, key types.NamespacedName, kind ...schema.GroupVersionKind) (none T) {
	res := c.resourceAt(reflect.TypeFor[T](), kind, key)
	c.follow(res.kind.Group, res.name)
	var obj *unstructured.Unstructured
	c.locked(func() { obj = c.world.objects[ref{res.kind.GroupKind(), key, c.name}] })
	if obj = c.inVersion(res, obj); obj == nil {
		return none
	}
	return decode[T](c, obj)
}

// inVersion has the server convert an object of the world, if res is another version of it.
func (c *Cluster) inVersion(res resource, obj *unstructured.Unstructured) *unstructured.Unstructured {
	if obj == nil || obj.GroupVersionKind() == res.kind {
		return obj
	}
	converted, err := c.client(res, c.refOf(obj).NamespacedName).Get(c.ctx, obj.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	c.must("Reading "+c.refOf(obj).String()+" in "+res.kind.Version, err)
	return converted
}

// Create creates an object. One of a namespaced kind that names no namespace goes in "default".
func Create[T metav1.Object](c *Cluster, obj T) {
	c.proceed()
	if v := reflect.ValueOf(obj); v.Kind() == reflect.Pointer && v.IsNil() {
		c.Fatalf("Create was given a nil %T.", obj)
	}
	var kind []schema.GroupVersionKind
	if u, ok := any(obj).(*unstructured.Unstructured); ok {
		kind = append(kind, u.GroupVersionKind())
	}
	res := c.resourceOf(reflect.TypeFor[T](), kind)
	body := &unstructured.Unstructured{Object: c.content(obj)}
	body.SetGroupVersionKind(res.kind)
	key := types.NamespacedName{Namespace: obj.GetNamespace()}
	if key.Namespace == "" && res.namespaced {
		key.Namespace = metav1.NamespaceDefault
	}
	_, err := c.client(res, key).Create(c.ctx, body, metav1.CreateOptions{FieldManager: stepManager})
	c.must("Create", err)
}

// Edit sends what change alters, and tries again if the object changed meanwhile.
func Edit[T metav1.Object](c *Cluster, key types.NamespacedName, change func(T)) {
	c.proceed()
	res := c.resourceAt(reflect.TypeFor[T](), nil, key)
	client := c.client(res, key)
	var err error
	for range maxEditAttempts {
		var live *unstructured.Unstructured
		if live, err = client.Get(c.ctx, key.Name, metav1.GetOptions{}); err != nil {
			break
		}
		obj := decode[T](c, live)
		before := c.content(obj)
		change(obj)
		edit := patch.Edit{Before: before, After: c.content(obj), Type: reflect.TypeOf(obj)}
		if err = c.sendDifference(client, res, live, edit); !apierrors.IsConflict(err) {
			break
		}
	}
	c.must("Edit", err)
}

func (c *Cluster) sendDifference(client dynamic.ResourceInterface, res resource, live *unstructured.Unstructured, edit patch.Edit) (err error) {
	fields := patch.Diff(live.Object, edit.Apply(live.Object))
	send := func(fields map[string]any, subresource ...string) error {
		if len(fields) == 0 {
			return nil
		}
		if err := unstructured.SetNestedField(fields, live.GetResourceVersion(), "metadata", "resourceVersion"); err != nil {
			return err
		}
		live, err = client.Patch(c.ctx, live.GetName(), types.MergePatchType, c.encode(fields), metav1.PatchOptions{FieldManager: stepManager}, subresource...)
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
func Delete[T metav1.Object](c *Cluster, key types.NamespacedName) {
	c.proceed()
	client := c.client(c.resourceAt(reflect.TypeFor[T](), nil, key), key)
	c.must("Delete", client.Delete(c.ctx, key.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

// resourceAt is resourceOf for a key that must fit the kind, or its object would pass for absent.
func (c *Cluster) resourceAt(t reflect.Type, kind []schema.GroupVersionKind, key types.NamespacedName) resource {
	res := c.resourceOf(t, kind)
	switch {
	case res.namespaced && key.Namespace == "":
		c.Fatalf("The key of the %s %q has no namespace. Give it one, such as \"default\".", res.kind.Kind, key.Name)
	case !res.namespaced && key.Namespace != "":
		c.Fatalf("A %s is in no namespace. Leave %q out of its key.", res.kind.Kind, key.Namespace)
	}
	return res
}

func (c *Cluster) client(res resource, key types.NamespacedName) dynamic.ResourceInterface {
	client, err := dynamic.NewForConfig(c.admin)
	c.must("Making a client", err)
	return client.Resource(res.path()).Namespace(key.Namespace)
}

func decode[T metav1.Object](c *Cluster, obj *unstructured.Unstructured) T {
	typed := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	c.must("Decoding "+c.refOf(obj).String(), kjson.Unmarshal(c.encode(obj.Object), typed))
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
