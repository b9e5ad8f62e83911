package check

import (
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
)

// A resource is a kind that the cluster stores, in one version.
type resource struct {
	kind      schema.GroupVersionKind
	name      string
	hasStatus bool
}

func (res resource) path() schema.GroupVersionResource {
	return res.kind.GroupVersion().WithResource(res.name)
}

// A catalog remembers discovery from one run to the next.
type catalog struct {
	mu        sync.Mutex
	resources []resource
}

// find returns the resources that match, asking the server if it knows of none.
func (r *Run) find(match func(resource) bool) []resource {
	c := &r.checker.catalog
	matching := func() []resource {
		c.mu.Lock()
		defer c.mu.Unlock()
		return slices.DeleteFunc(slices.Clone(c.resources), func(res resource) bool { return !match(res) })
	}
	if found := matching(); len(found) > 0 {
		return found
	}
	resources, err := r.discover()
	if err != nil && r.ctx.Err() == nil {
		r.fail("The cluster's kinds cannot be discovered: %v", err)
	}
	c.mu.Lock()
	c.resources = resources
	c.mu.Unlock()
	return matching()
}

func (r *Run) discover() (resources []resource, err error) {
	client, err := discovery.NewDiscoveryClientForConfig(r.cluster.config())
	if err != nil {
		return nil, err
	}
	_, lists, err := client.ServerGroupsAndResourcesWithContext(r.ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	for _, list := range lists {
		names := map[string]bool{}
		for _, res := range list.APIResources {
			names[res.Name] = true
		}
		for _, res := range list.APIResources {
			if !strings.Contains(res.Name, "/") && slices.Contains(res.Verbs, "list") {
				resources = append(resources, resource{schema.FromAPIVersionAndKind(list.GroupVersion, res.Kind), res.Name, names[res.Name+"/status"]})
			}
		}
	}
	return resources, nil
}

func (r *Run) resourceNamed(group, name string) (resource, bool) {
	found := r.find(func(res resource) bool { return res.kind.Group == group && res.name == name })
	if len(found) == 0 {
		return resource{}, false
	}
	return found[0], true
}

// resourceOf needs no scheme: a Go type has the name of its kind, and its package that of its version.
func (r *Run) resourceOf(t reflect.Type) resource {
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct {
		r.Fatalf("%v is not a pointer to the struct of a kind, such as *corev1.Secret.", t)
	}
	match := func(res resource) bool {
		return res.kind.Kind == t.Elem().Name() && !scheme.Scheme.Recognizes(res.kind)
	}
	if obj, ok := reflect.New(t.Elem()).Interface().(runtime.Object); ok {
		if kinds, _, err := scheme.Scheme.ObjectKinds(obj); err == nil && !kinds[0].Empty() {
			match = func(res resource) bool { return res.kind == kinds[0] }
		}
	}
	found := r.find(match)
	if len(found) == 0 {
		r.Fatalf("The cluster has no kind for the type %v. Install its CRD with settletest.Manifests, and use a Go type that has the kind's name.", t)
	}
	for _, res := range found {
		if res.kind.Group != found[0].kind.Group {
			r.Fatalf("The type %v could be the kind in %s or in %s. Use a client on Config instead.", t, found[0].kind.Group, res.kind.Group)
		}
	}
	return found[max(0, slices.IndexFunc(found, func(res resource) bool { return res.kind.Version == path.Base(t.Elem().PkgPath()) }))]
}
