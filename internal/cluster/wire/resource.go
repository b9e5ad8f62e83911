package wire

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// A Resource is where the server keeps a kind.
type Resource struct {
	Kind       schema.GroupVersionKind
	Plural     string
	Namespaced bool
	HasStatus  bool // it has a status subresource
	HasScale   bool // it has a scale subresource
	// NoList and NoWatch say that discovery names the resource's verbs, and leaves that one out.
	NoList, NoWatch bool
}

// GroupResource returns the name by which RBAC and errors know the resource.
func (r Resource) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Kind.Group, Resource: r.Plural}
}

// path returns the unescaped path of a collection, an object or a subresource.
// A cluster-scoped resource ignores namespace.
func (r Resource) path(namespace, name, subresource string) (string, error) {
	switch {
	case r.Plural == "":
		return "", fmt.Errorf("kind %s has not been resolved to a resource", r.Kind.Kind)
	case name == "" && subresource != "":
		return "", fmt.Errorf("a request for the %s of a %s needs a name", subresource, r.Kind.Kind)
	case name != "" && r.Namespaced && namespace == "":
		return "", fmt.Errorf("%s %q needs a namespace: the kind is namespaced", r.Kind.Kind, name)
	}
	p := groupVersionPath(r.Kind.GroupVersion())
	if r.Namespaced && namespace != "" {
		p.text += "/namespaces"
		p.add("namespace", namespace)
	}
	p.add("resource", r.Plural)
	p.add("name", name)
	p.add("subresource", subresource)
	return p.text, p.err
}

// A urlPath is built from segments, none of which can change the route.
type urlPath struct {
	text string
	err  error
}

func groupVersionPath(gv schema.GroupVersion) urlPath {
	p := urlPath{text: "/apis"}
	if gv.Group == "" {
		p.text = "/api"
	}
	if gv.Version == "" {
		p.err = fmt.Errorf("the kind has no API version: set one, as in %q", schema.GroupVersion{Group: gv.Group, Version: "v1"})
	}
	p.add("API group", gv.Group)
	p.add("API version", gv.Version)
	return p
}

// add appends segment, unless it is empty.
func (p *urlPath) add(what, segment string) {
	if segment == "" || p.err != nil {
		return
	}
	if problems := rest.IsValidPathSegmentName(segment); len(problems) > 0 {
		p.err = fmt.Errorf("invalid %s %q: it %s", what, segment, strings.Join(problems, " and "))
		return
	}
	p.text += "/" + segment
}
