package generate

import (
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/cli/project"
)

// confine moves the rules of the ClusterRole roles[main] to a Role in each of the
// project's namespaces. It keeps those that no Role can grant, and goes if there are none.
func confine(p *project.Project, roles []*rbacv1.Role, main int, own []Kind) []*rbacv1.Role {
	local, wide := splitByScope(roles[main].Rules, clusterScoped(own))
	if roles[main].Rules = wide; len(wide) == 0 {
		roles = slices.Delete(roles, main, main+1)
	}
	for _, namespace := range p.Namespaces {
		roles = addRole(roles, Role(namespace, p.Name, slices.Clone(local)...))
	}
	// An Event about an object at cluster scope goes in the default namespace.
	if !slices.Contains(p.Namespaces, metav1.NamespaceDefault) && (grants{roles, own}).ownsAtClusterScope() {
		roles = addRole(roles, Role(metav1.NamespaceDefault, p.Name, eventsRule()))
	}
	return roles
}

// ownsAtClusterScope is for roles whose ClusterRoles name only what has no namespace.
func (g grants) ownsAtClusterScope() bool {
	return slices.ContainsFunc(g.targets(g.roles...), func(t target) bool { return t.namespace == "" && g.allows(t, "watch", "patch") })
}

// splitByScope takes a wildcard, or a resource that it does not know, for a namespaced one.
func splitByScope(rules []rbacv1.PolicyRule, clusterScoped map[schema.GroupResource]bool) (local, wide []rbacv1.PolicyRule) {
	for _, r := range rules {
		if len(r.NonResourceURLs) > 0 {
			wide = append(wide, rbacv1.PolicyRule{NonResourceURLs: r.NonResourceURLs, Verbs: r.Verbs})
		}
		for _, group := range r.APIGroups {
			near := rbacv1.PolicyRule{APIGroups: []string{group}, ResourceNames: r.ResourceNames, Verbs: r.Verbs}
			far := near
			for _, resource := range r.Resources {
				if plural, _, _ := strings.Cut(resource, "/"); clusterScoped[schema.GroupResource{Group: group, Resource: plural}] {
					far.Resources = append(far.Resources, resource)
				} else {
					near.Resources = append(near.Resources, resource)
				}
			}
			if near.Resources != nil {
				local = append(local, near)
			}
			if far.Resources != nil {
				wide = append(wide, far)
			}
		}
	}
	return local, wide
}

// clusterScoped returns the built-in resources and the project's own that have no namespace.
func clusterScoped(own []Kind) map[schema.GroupResource]bool {
	scoped := map[schema.GroupResource]bool{
		{Group: "apiextensions.k8s.io", Resource: crdResource}: true, {Group: "apiregistration.k8s.io", Resource: "apiservices"}: true,
		{Group: "certificates.k8s.io", Resource: "signers"}: true, {Resource: "users"}: true, {Resource: "groups"}: true,
	}
	for _, k := range own {
		scoped[schema.GroupResource{Group: k.Group, Resource: k.Plural}] = !k.Namespaced
	}
	// client-go says which they are only in its methods: Nodes() takes no namespace, and Pods does.
	for version := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for resource := range version.Type.Out(0).Methods() {
			if resource.Type.NumIn() > 0 || resource.Type.NumOut() != 1 || resource.Type.Out(0).Kind() != reflect.Interface {
				continue
			}
			if create, ok := resource.Type.Out(0).MethodByName("Create"); ok {
				obj, _ := reflect.New(create.Type.Out(0).Elem()).Interface().(runtime.Object)
				if kinds, _, err := builtin.Scheme.ObjectKinds(obj); err == nil {
					scoped[schema.GroupResource{Group: kinds[0].Group, Resource: strings.ToLower(resource.Name)}] = true
				}
			}
		}
	}
	return scoped
}
