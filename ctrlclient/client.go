// Package ctrlclient lends a pass, or a manager's client, to code that is written
// for controller-runtime's [client.Client].
package ctrlclient

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// For returns controller-runtime's client over r. It is cheap, so call it in each pass.
//
// Reads come from the cache, those of unstructured objects too, and show every
// earlier write. Over a *[settle.Pass] they are tracked, and writes are fenced,
// recorded and subject to Options.DryRun. The client ends with its pass.
//
// Options and errors mean what they do in controller-runtime, and so do the defaults
// of Delete. A field selector can name what [settle.MatchingFields] can, or a
// [settle.Index]. Update keeps the fields that the object's Go type lacks, and an
// apply without a field owner has that of [settle.Pass.Apply].
func For(r settle.Reader) client.Client {
	c := access.Borrow(r)
	return &adapter{access: c, mapper: mapper{access: c}}
}

var errNoReader = errors.New("ctrlclient.For was given no Reader; pass the *Pass, or Manager.Client()")

type adapter struct {
	access *access.Client // nil if For was given nothing, and then each call fails
	mapper mapper
}

func (a *adapter) Scheme() *runtime.Scheme {
	if a.access == nil {
		return runtime.NewScheme()
	}
	return a.access.Cluster.Kinds.Scheme
}

func (a *adapter) RESTMapper() meta.RESTMapper { return &a.mapper }

func (a *adapter) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	if err := a.check(obj); err != nil {
		return schema.GroupVersionKind{}, err
	}
	return apiutil.GVKForObject(obj, a.Scheme())
}

func (a *adapter) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	kind, err := a.GroupVersionKindFor(obj)
	if err != nil {
		return false, err
	}
	return apiutil.IsGVKNamespaced(kind, &a.mapper)
}

func (a *adapter) Status() client.SubResourceWriter { return a.SubResource("status") }

func (a *adapter) SubResource(name string) client.SubResourceClient { return subresource{a, name} }

// check refuses what would make a call panic.
func (a *adapter) check(objects ...runtime.Object) error {
	if a.access == nil {
		return errNoReader
	}
	for _, obj := range objects {
		if object.IsNil(obj) {
			return fmt.Errorf("the object is a nil %T; pass a pointer to one, such as &corev1.Service{}", obj)
		}
	}
	return nil
}

// with has call work on obj in the form that settle takes, and returns its error as controller-runtime would.
func (a *adapter) with(obj client.Object, call func(object.Object) error) error {
	if err := a.check(obj); err != nil {
		return err
	}
	form := plain(obj)
	err := call(form)
	if form != obj && err == nil {
		obj.(runtime.Unstructured).SetUnstructuredContent(form.(runtime.Unstructured).UnstructuredContent())
	}
	if missing, ok := errors.AsType[*cache.NoSubresourceError](err); ok {
		notFound := apierrors.NewNotFound(missing.Resource.GroupResource(), obj.GetName())
		notFound.ErrStatus.Message = missing.Error()
		return notFound
	}
	return err
}

// plain unwraps a type that embeds an Unstructured, as Crossplane's do. Any other object is returned as it is.
func plain(obj client.Object) object.Object {
	if wrapper, ok := obj.(runtime.Unstructured); ok && !object.IsGeneric(obj) {
		return &unstructured.Unstructured{Object: wrapper.UnstructuredContent()}
	}
	return obj
}
