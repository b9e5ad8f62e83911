package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/patch"
)

// SplitCRDs separates CustomResourceDefinitions from other objects, keeping their order.
func SplitCRDs(objects []Object) (crds, others []Object) {
	for _, o := range objects {
		if o.GroupVersionKind().GroupKind() == apiextensionsv1.Kind("CustomResourceDefinition") {
			crds = append(crds, o)
		} else {
			others = append(others, o)
		}
	}
	return crds, others
}

// waitUntilServed waits until any client would find the CRD's kind.
func (a *applier) waitUntilServed(ctx context.Context, o Object) error {
	crds := a.client.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	err := poll(ctx, func() (again bool, err error) {
		live, err := crds.Get(ctx, o.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := patch.Into(live.Object, &crd); err != nil {
			return false, err
		}
		established := false
		for _, c := range crd.Status.Conditions {
			if c.Type == apiextensionsv1.NamesAccepted && c.Status == apiextensionsv1.ConditionFalse {
				return false, fmt.Errorf("its names clash with another CRD's: %s", c.Message)
			}
			established = established || c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
		}
		if !established {
			return true, errors.New("it is not Established")
		}
		err = a.checkDiscovery(ctx, &crd)
		return err != nil, err
	})
	if err != nil {
		return o.errorAt("spec.names", "%w", err)
	}
	return nil
}

// checkDiscovery looks in both aggregated and per-version discovery, which are updated apart.
func (a *applier) checkDiscovery(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
		if _, known := a.resources[kind]; !known {
			if err := a.discover(ctx); err != nil {
				return err
			}
		}
		_, known := a.resources[kind]
		list, err := a.discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
		if err != nil {
			return err
		}
		if !known || !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural }) {
			return fmt.Errorf("discovery does not list it in %s", kind.GroupVersion())
		}
	}
	return nil
}
