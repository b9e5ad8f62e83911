package webhooks

import (
	"errors"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

const conversionTimeout = 30 * time.Second

// CheckConversion returns an error unless a webhook can now convert the objects of k.
func (c *Caller) CheckConversion(k *kinds.Kind) error {
	_, _, err := c.converters(k)
	return err
}

func (c *Caller) converters(k *kinds.Kind) (servers []*server, path string, err error) {
	crds := c.Registry.Builtin(apiextensionsv1.GroupName, "customresourcedefinitions")
	crd, _ := c.Registry.Stored(crds, types.NamespacedName{Name: k.Resource().String()}).(*apiextensionsv1.CustomResourceDefinition)
	if crd == nil || crd.Spec.Conversion.Webhook == nil || crd.Spec.Conversion.Webhook.ClientConfig == nil {
		return nil, "", fmt.Errorf("the CRD %s names no conversion webhook", k.Resource())
	}
	var servicePath *string
	config := crd.Spec.Conversion.Webhook.ClientConfig
	if config.Service != nil {
		servicePath = config.Service.Path
	}
	path = pathOf(config.URL, servicePath)
	if servers, err = c.await(path); errors.Is(err, errNeverServed) {
		err = kinds.Unsupported("conversion webhooks that are not in its own process, and nothing there serves %s, so it has %s only in %s, the storage version",
			path, k.Resource(), k.Storage.Version)
	}
	return servers, path, err
}

// Convert calls the conversion webhook of k. Operators tend to share its path, so each that serves it is tried.
func (c *Caller) Convert(k *kinds.Kind, obj *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error) {
	servers, path, err := c.converters(k)
	if err != nil {
		return nil, err
	}
	review := apiextensionsv1.ConversionReview{Request: &apiextensionsv1.ConversionRequest{
		UID: types.UID(c.nextUID()), DesiredAPIVersion: to.String(), Objects: []runtime.RawExtension{{Object: obj}},
	}}
	review.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("ConversionReview"))
	var failures []error
	for _, s := range servers {
		reply, err := post(c.running, s.handlers[path], path, conversionTimeout, review)
		var converted *unstructured.Unstructured
		if err == nil {
			converted, err = convertedObject(reply.Response, obj, to)
		}
		if err == nil {
			return converted, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("conversion webhook for %s failed: %w", obj.GroupVersionKind(), errors.Join(failures...))
}

// convertedObject checks a response, and undoes its changes to any metadata but labels and annotations.
func convertedObject(response *apiextensionsv1.ConversionResponse, original *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error) {
	switch {
	case response == nil:
		return nil, errors.New("its reply has no response")
	case response.Result.Status != metav1.StatusSuccess:
		return nil, errors.New(response.Result.Message)
	case len(response.ConvertedObjects) != 1:
		return nil, fmt.Errorf("it returned %d objects for one", len(response.ConvertedObjects))
	}
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(response.ConvertedObjects[0].Raw); err != nil {
		return nil, err
	}
	if obj.GroupVersionKind() != to.WithKind(original.GetKind()) || obj.GetName() != original.GetName() || obj.GetNamespace() != original.GetNamespace() || obj.GetUID() != original.GetUID() {
		return nil, fmt.Errorf("it must return the same object in %s, and returned %s %q in %s", to, obj.GetKind(), obj.GetName(), obj.GetAPIVersion())
	}
	if _, ok := obj.Object["metadata"]; !ok { // even if the original has none, as can happen within an apply
		return nil, errors.New("missing metadata in converted object")
	}
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	delete(obj.Object, "metadata")
	if metadata, ok := original.Object["metadata"]; ok {
		obj.Object["metadata"] = runtime.DeepCopyJSONValue(metadata)
	}
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	return obj, nil
}
