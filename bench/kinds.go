package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/dataset"
)

// A kind is a body of test data, and the typed reads of it.
type kind struct {
	name, title string
	// generate returns the i'th object. If statusManager is set, that manager writes its status.
	generate               func(i int) client.Object
	manager, statusManager string

	newObject func() client.Object
	newList   func() client.ObjectList
	// settle's reads are generic, so they are bound here, where the type is known.
	get  func(context.Context, settle.Reader, settle.Key) error
	list func(context.Context, settle.Reader) ([]settle.Key, error)
}

func kinds() []kind {
	return []kind{
		typed(dataset.Pod, &corev1.PodList{},
			kind{name: "pods", title: "Pods", manager: "kube-controller-manager", statusManager: "kubelet"}),
		typed(dataset.NewApplication, &dataset.ApplicationList{},
			kind{name: "applications", title: "custom resources", manager: "deployer", statusManager: "application-operator"}),
		typed(dataset.ConfigMap, &corev1.ConfigMapList{},
			kind{name: "configmaps", title: "incompressible ConfigMaps", manager: "deployer"}),
	}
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
	k.get = func(ctx context.Context, r settle.Reader, key settle.Key) error {
		_, err := settle.Get[P](ctx, r, key)
		return err
	}
	k.list = func(ctx context.Context, r settle.Reader) ([]settle.Key, error) {
		objects, err := settle.List[P](ctx, r)
		keys := make([]settle.Key, len(objects))
		for i, object := range objects {
			keys[i] = client.ObjectKeyFromObject(object)
		}
		return keys, err
	}
	return k
}

func kindNames() (names []string) {
	for _, k := range kinds() {
		names = append(names, k.name)
	}
	return names
}

func kindsNamed(names []string) ([]kind, error) {
	for _, name := range names {
		if !slices.Contains(kindNames(), name) {
			return nil, fmt.Errorf("there is no kind %q; choose from %s", name, strings.Join(kindNames(), ", "))
		}
	}
	return slices.DeleteFunc(kinds(), func(k kind) bool { return !slices.Contains(names, k.name) }), nil
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, apiextensionsv1.AddToScheme, dataset.AddToScheme)
	return scheme, builder.AddToScheme(scheme)
}
