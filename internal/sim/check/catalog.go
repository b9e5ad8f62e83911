package check

import (
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
)

// A resource is a kind that the cluster stores, in one version.
type resource struct {
	kind       schema.GroupVersionKind
	name       string
	namespaced bool
	hasStatus  bool
}

func (res resource) path() schema.GroupVersionResource {
	return res.kind.GroupVersion().WithResource(res.name)
}

// A catalog remembers discovery from one run to the next.
type catalog struct {
	mu        sync.Mutex
	resources map[string][]resource // by cluster
}

// find returns the resources that match, asking the server if it knows of none.
func (c *Cluster) find(match func(resource) bool) []resource {
	known := &c.checker.catalog
	matching := func() []resource {
		known.mu.Lock()
		defer known.mu.Unlock()
		return slices.DeleteFunc(slices.Clone(known.resources[c.name]), func(res resource) bool { return !match(res) })
	}
	if found := matching(); len(found) > 0 {
		return found
	}
	resources, err := c.discover()
	if err != nil && c.ctx.Err() == nil {
		c.fail("The cluster's kinds cannot be discovered: %v", err)
	}
	known.mu.Lock()
	known.resources[c.name] = resources
	known.mu.Unlock()
	return matching()
}

// discover puts the storage version of a CRD before its others.
func (c *Cluster) discover() (resources []resource, err error) {
	client, err := discovery.NewDiscoveryClientForConfig(c.server.config())
	if err != nil {
		return nil, err
	}
	_, lists, err := client.ServerGroupsAndResourcesWithContext(c.ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	stored, err := c.storageVersions()
	if err != nil {
		return nil, err
	}
	for _, list := range lists {
		names := map[string]bool{}
		for _, res := range list.APIResources {
			names[res.Name] = true
		}
		for _, res := range list.APIResources {
			if strings.Contains(res.Name, "/") || !slices.Contains(res.Verbs, "list") {
				continue
			}
			found := resource{schema.FromAPIVersionAndKind(list.GroupVersion, res.Kind), res.Name, res.Namespaced, names[res.Name+"/status"]}
			if stored[found.path()] {
				resources = slices.Insert(resources, 0, found)
			} else {
				resources = append(resources, found)
			}
		}
	}
	return resources, nil
}

// storageVersions returns the version of each CRD that can be read with no conversion webhook running.
func (c *Cluster) storageVersions() (map[schema.GroupVersionResource]bool, error) {
	client, err := crdclient.NewForConfig(c.server.config())
	if err != nil {
		return nil, err
	}
	crds, err := client.CustomResourceDefinitions().List(c.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	stored := map[schema.GroupVersionResource]bool{}
	for _, crd := range crds.Items {
		for _, v := range crd.Spec.Versions {
			stored[schema.GroupVersionResource{Group: crd.Spec.Group, Version: v.Name, Resource: crd.Spec.Names.Plural}] = v.Storage
		}
	}
	return stored, nil
}

// follow has the world hold the objects of a resource, in the version that is stored.
func (c *Cluster) follow(group, name string) (resource, bool) {
	found := c.find(func(res resource) bool { return res.kind.Group == group && res.name == name })
	if len(found) == 0 {
		return resource{}, false
	}
	c.server.follow(found[0])
	return found[0], true
}

func (c *Cluster) resourceFor(kind schema.GroupVersionKind) resource {
	found := c.find(func(res resource) bool { return res.kind == kind })
	if len(found) == 0 {
		c.Fatalf("The cluster has no kind %q in %q. Check the spelling, or install its CRD.", kind.Kind, kind.GroupVersion())
	}
	return found[0]
}

// resourceOf needs no scheme: a Go type has the name of its kind, and its package that of its version.
func (c *Cluster) resourceOf(t reflect.Type, kind []schema.GroupVersionKind) resource {
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct {
		c.Fatalf("%v is not a pointer to the struct of a kind, such as *corev1.Secret.", t)
	}
	if len(kind) == 0 && t == reflect.TypeFor[*unstructured.Unstructured]() {
		c.Fatalf("The type %v names no kind. Read with the methods Get and List of the Run, and write with Apply or a client on Config.", t)
	}
	if len(kind) == 1 {
		return c.resourceFor(kind[0])
	}
	match := func(res resource) bool {
		return res.kind.Kind == t.Elem().Name() && !scheme.Scheme.Recognizes(res.kind)
	}
	if obj, ok := reflect.New(t.Elem()).Interface().(runtime.Object); ok {
		if kinds, _, err := scheme.Scheme.ObjectKinds(obj); err == nil && !kinds[0].Empty() {
			match = func(res resource) bool { return res.kind == kinds[0] }
		}
	}
	found := c.find(match)
	if len(found) == 0 {
		c.Fatalf("The cluster has no kind for the type %v. Install its CRD with settletest.Manifests, and use a Go type that has the kind's name.", t)
	}
	// Of two groups with that kind, the one whose first word is a directory of the package, as in api/shop/v1.
	if named := slices.DeleteFunc(slices.Clone(found), func(res resource) bool {
		word, _, _ := strings.Cut(res.kind.Group, ".")
		return !strings.Contains(t.Elem().PkgPath(), "/"+word+"/")
	}); len(named) > 0 {
		found = named
	}
	for _, res := range found {
		if res.kind.Group != found[0].kind.Group {
			c.Fatalf("The type %v could be the kind in %s or in %s. Use a client on Config instead.", t, found[0].kind.Group, res.kind.Group)
		}
	}
	return found[max(0, slices.IndexFunc(found, func(res resource) bool { return res.kind.Version == path.Base(t.Elem().PkgPath()) }))]
}
