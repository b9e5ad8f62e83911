package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/dataset"
	databasev1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// A kind is a body of test data, and the typed reads of it.
type kind struct {
	name, title string
	gvk         schema.GroupVersionKind
	path        string // of the collection
	// generate returns the i'th object. If statusManager is set, that manager writes its status.
	generate               func(i int) client.Object
	manager, statusManager string

	newObject func() client.Object
	newList   func() client.ObjectList
	// settle's reads are generic, so they are bound here, where the type is known.
	get  func(context.Context, settle.Reader, settle.Key) (client.Object, error)
	list func(context.Context, settle.Reader, ...settle.ReadOption) ([]client.Object, error)
}

func pods() kind {
	return typed(dataset.Pod, &corev1.PodList{}, kind{
		name: "pods", title: "Pods", gvk: corev1.SchemeGroupVersion.WithKind("Pod"), path: "/api/v1/pods",
		manager: "kube-controller-manager", statusManager: "kubelet",
	})
}

func applications() kind {
	gvk := dataset.ApplicationKind()
	return typed(dataset.NewApplication, &dataset.ApplicationList{}, kind{
		name: "applications", title: "custom resources", gvk: gvk, path: "/apis/" + gvk.GroupVersion().String() + "/applications",
		manager: "deployer", statusManager: "application-operator",
	})
}

func configMaps() kind {
	return typed(dataset.ConfigMap, &corev1.ConfigMapList{}, kind{
		name: "configmaps", title: "ConfigMaps", gvk: corev1.SchemeGroupVersion.WithKind("ConfigMap"), path: "/api/v1/configmaps",
		manager: "deployer",
	})
}

// typed fills in the parts of k that depend on its Go type.
func typed[T any, P interface {
	*T
	client.Object
}](generate func(int) P, emptyList client.ObjectList, k kind) kind {
	k.generate = func(i int) client.Object { return generate(i) }
	k.newObject = func() client.Object { return P(new(T)) }
	k.newList = func() client.ObjectList {
		list, _ := emptyList.DeepCopyObject().(client.ObjectList)
		return list
	}
	k.get = func(ctx context.Context, r settle.Reader, key settle.Key) (client.Object, error) {
		return settle.Get[P](ctx, r, key)
	}
	k.list = func(ctx context.Context, r settle.Reader, opts ...settle.ReadOption) ([]client.Object, error) {
		found, err := settle.List[P](ctx, r, opts...)
		objects := make([]client.Object, len(found))
		for i, object := range found {
			objects[i] = object
		}
		return objects, err
	}
	return k
}

// items returns pointers into list.
func items(list client.ObjectList) []client.Object {
	objects := make([]client.Object, 0, meta.LenList(list))
	_ = meta.EachListItem(list, func(item runtime.Object) error { // it fails only for what is no list
		object, _ := item.(client.Object)
		objects = append(objects, object)
		return nil
	})
	return objects
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, apiextensionsv1.AddToScheme, dataset.AddToScheme, databasev1.AddToScheme)
	return scheme, builder.AddToScheme(scheme)
}
