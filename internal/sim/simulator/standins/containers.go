package standins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

// emptyNamespaces deletes what terminating namespaces hold, and then lets them go.
func (c *Controllers) emptyNamespaces() {
	k, namespaces := list[*corev1.Namespace](c, corev1.GroupName, "namespaces")
	for _, ns := range namespaces {
		if ns.DeletionTimestamp == nil || !c.drain(func(e registry.Entry) bool { return e.Object.GetNamespace() == ns.Name }) {
			continue
		}
		change(c, registry.Write{Kind: k, Subresource: kinds.Finalize, Manager: controllerManager}, ns, func(ns *corev1.Namespace) {
			ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
		})
	}
}

// emptyCRDs deletes the objects of terminating CRDs, and then lets those go.
func (c *Controllers) emptyCRDs() {
	const finalizer = apiextensionsv1.CustomResourceCleanupFinalizer
	k, crds := list[*apiextensionsv1.CustomResourceDefinition](c, apiextensionsv1.GroupName, "customresourcedefinitions")
	for _, crd := range crds {
		if awaits(crd, finalizer) && c.drain(func(e registry.Entry) bool { return e.Kind.Resource().String() == crd.Name }) {
			c.release(registry.Entry{Kind: k, Object: crd}, finalizer)
		}
	}
}

// drain deletes the objects that are inside, and reports whether there were none.
func (c *Controllers) drain(inside func(registry.Entry) bool) (empty bool) {
	empty = true
	for _, e := range c.registry.All() {
		if inside(e) {
			empty = false
			c.remove(e.Kind, e.Object, metav1.DeletePropagationBackground)
		}
	}
	return empty
}
