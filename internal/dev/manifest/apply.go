package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	fieldManager = "settle-manifests"

	pollInterval = 100 * time.Millisecond
	waitTimeout  = 3 * time.Minute
)

// Apply creates or updates objects by forced server-side apply, and stops at
// the first that fails. CRDs go first, and their kinds are served and
// discoverable when it returns. Objects with no namespace go in "default".
// A Role's namespace is made if it is missing: an operator's manifests leave that to whoever installs them.
func Apply(ctx context.Context, cfg *rest.Config, objects []Object) error {
	if len(objects) == 0 {
		return nil
	}
	a, err := newApplier(ctx, cfg)
	if err != nil {
		return err
	}
	crds, others := SplitCRDs(objects)
	for _, crd := range crds {
		if err := a.apply(ctx, crd); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		if err := a.waitUntilServed(ctx, crd); err != nil {
			return err
		}
	}
	slices.SortStableFunc(others, func(a, b Object) int { return cmp.Compare(a.stage(), b.stage()) })
	for _, object := range others {
		if err := a.apply(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// Delete deletes those of objects that exist.
func Delete(ctx context.Context, cfg *rest.Config, objects []Object) error {
	if len(objects) == 0 {
		return nil
	}
	a, err := newApplier(ctx, cfg)
	if err != nil {
		return err
	}
	for _, o := range objects {
		client, _, err := a.clientFor(o)
		if err == nil {
			err = client.Delete(ctx, o.GetName(), metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// stage orders objects so that admission finds what it looks up, and so that a
// webhook does not block the objects that it came with.
func (o Object) stage() int {
	switch o.GroupVersionKind().GroupKind().String() {
	case "Namespace":
		return 0
	case "ServiceAccount", "PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io":
		return 1
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		return 3
	}
	return 2
}

type applier struct {
	client    dynamic.Interface
	discovery *discovery.DiscoveryClient
	resources map[schema.GroupVersionKind]metav1.APIResource
}

func newApplier(ctx context.Context, cfg *rest.Config) (*applier, error) {
	var a applier
	var err error
	if a.client, err = dynamic.NewForConfig(cfg); err != nil {
		return nil, err
	}
	if a.discovery, err = discovery.NewDiscoveryClientForConfig(cfg); err != nil {
		return nil, err
	}
	return &a, a.discover(ctx)
}

func (a *applier) discover(ctx context.Context) error {
	_, lists, err := a.discovery.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // one broken group spoils no other
		return fmt.Errorf("discovering the cluster's kinds: %w", err)
	}
	a.resources = map[schema.GroupVersionKind]metav1.APIResource{}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if isSubresource := strings.Contains(resource.Name, "/"); !isSubresource {
				a.resources[schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)] = resource
			}
		}
	}
	return nil
}

func (a *applier) clientFor(o Object) (client dynamic.ResourceInterface, namespace string, err error) {
	kind := o.GroupVersionKind()
	resource, ok := a.resources[kind]
	if !ok {
		return nil, "", o.errorAt("kind", "the cluster has no such kind in %s; check the spelling, or apply its CustomResourceDefinition too", o.GetAPIVersion())
	}
	if resource.Namespaced {
		namespace = cmp.Or(o.GetNamespace(), metav1.NamespaceDefault)
	}
	return a.client.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(namespace), namespace, nil
}

func (a *applier) apply(ctx context.Context, o Object) error {
	client, namespace, err := a.clientFor(o)
	if err != nil {
		return err
	}
	intent := o.DeepCopy()
	// What was saved from another cluster has fields that only that server may set.
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "creationTimestamp", "generation", "selfLink"} {
		unstructured.RemoveNestedField(intent.Object, "metadata", field)
	}
	intent.SetNamespace(namespace)
	body, err := intent.MarshalJSON()
	if err != nil {
		return o.errorAt("", "%w", err)
	}
	err = poll(ctx, func() (again bool, err error) {
		_, err = client.Patch(ctx, o.GetName(), types.ApplyYAMLPatchType, wire.SafeAsYAML(body), metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)})
		if o.GetKind() == "Role" && apierrors.IsNotFound(err) && rejectedField(err) == "metadata.namespace" {
			return a.createNamespace(ctx, namespace) == nil, err
		}
		// A new namespace is about to be given its default ServiceAccount.
		return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `serviceaccount "default" not found`), err
	})
	if err != nil {
		return o.errorAt(rejectedField(err), "%w", err)
	}
	return nil
}

func (a *applier) createNamespace(ctx context.Context, name string) error {
	namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}}
	_, err := a.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).Create(ctx, namespace, metav1.CreateOptions{})
	return err
}

// schemaError matches the path in ".spec.colour: field not declared in schema",
// and in Go's "cannot unmarshal string into Go struct field Spec.spec.replicas of type int32".
var schemaError = regexp.MustCompile(`(?:^|\s)(\.\S+): |Go struct field \w*(\.\S+) of type`)

// rejectedField returns the path of the field that the server objects to, if it names one.
func rejectedField(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		details := status.ErrStatus.Details
		if apierrors.IsNotFound(err) && details.Kind == "namespaces" {
			return "metadata.namespace"
		}
		if len(details.Causes) > 0 && details.Causes[0].Field != "" {
			return details.Causes[0].Field
		}
	}
	if match := schemaError.FindStringSubmatch(err.Error()); match != nil {
		return match[1] + match[2]
	}
	return ""
}

// poll calls try for as long as it asks for that, within waitTimeout, and
// returns its last error.
func poll(ctx context.Context, try func() (again bool, err error)) error {
	timeout := time.After(waitTimeout)
	for {
		again, err := try()
		if !again {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-timeout:
			return fmt.Errorf("after %v: %w", waitTimeout, err)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}
