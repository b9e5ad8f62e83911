package standins

import (
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

// list returns a built-in kind and its objects, whose type is T.
func list[T kinds.Object](c *Controllers, group, resource string) (*kinds.Kind, []T) {
	k := c.registry.Builtin(group, resource)
	return k, registry.ListOf[T](c.registry, k)
}

// change lets edit change a copy of obj as it is now, and writes that if it differs.
func change[T kinds.Object](c *Controllers, w registry.Write, obj T, edit func(T)) {
	w.Key = registry.KeyOf(obj)
	live, err := c.registry.Get(w.Kind, w.Key)
	if err != nil {
		return
	}
	edited := kinds.Copy(live.(T))
	if edit(edited); !equality.Semantic.DeepEqual(live, edited) {
		_, _, _ = c.registry.Replace(w, edited)
	}
}

func toObject(k *kinds.Kind) registry.Write {
	return registry.Write{Kind: k, Manager: controllerManager, User: authenticationv1.UserInfo{Username: "system:" + controllerManager}}
}

func toStatus(k *kinds.Kind) registry.Write {
	w := toObject(k)
	w.Subresource = kinds.Status
	return w
}

// remove deletes obj with the given policy, unless it is on its way out already.
func (c *Controllers) remove(k *kinds.Kind, obj kinds.Object, policy metav1.DeletionPropagation) {
	if obj.GetDeletionTimestamp() == nil {
		w := toObject(k)
		w.Key = registry.KeyOf(obj)
		_, _, _ = c.registry.Delete(w, metav1.DeleteOptions{PropagationPolicy: &policy})
	}
}

// create takes ownership of obj.
func (c *Controllers) create(k *kinds.Kind, obj kinds.Object) error {
	w := toObject(k)
	w.Key.Namespace = obj.GetNamespace()
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	k.Default(obj)
	_, err := c.registry.Create(w, obj)
	return err
}

func controllerRef(owner kinds.Object) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())
}

func childOf(owner kinds.Object, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: name, OwnerReferences: []metav1.OwnerReference{controllerRef(owner)}}
}

// without removes from refs those to the given owners.
func without(refs []metav1.OwnerReference, owners ...types.UID) []metav1.OwnerReference {
	return nilIfEmpty(slices.DeleteFunc(refs, func(ref metav1.OwnerReference) bool { return slices.Contains(owners, ref.UID) }))
}
