package generate

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// A target is a resource that a marker names, in a namespace or, if that is empty, in all.
type target struct {
	namespace, group, resource string
	names                      []string
}

func (t target) rule(verbs ...string) rbacv1.PolicyRule {
	return rule(t.group, t.resource, t.names, verbs...)
}

// grants are the roles that markers ask for, and the project's own kinds.
type grants struct {
	roles []*rbacv1.Role
	own   []Kind
}

// grantToOwners adds what the runtime does on behalf of the kinds that are reconciled. Each
// rule goes in the role whose marker calls for it, and so reaches no further than that does.
func (g grants) grantToOwners() {
	// The runtime keeps its finalizer and its record in an owner's metadata.
	for _, r := range g.roles {
		for _, t := range g.targets(r) {
			if g.isReconciled(t) {
				g.grant(r, t, "patch")
			}
		}
	}
	// An owner with a child in another namespace or at cluster scope has a ControllerRevision
	// beside it, which shows whether it was deleted with orphan propagation.
	for _, r := range g.roles {
		if g.hasNamespacedOwner(r) && g.hasChildrenBeyond(r.Namespace) {
			g.grantWitness(r)
		}
	}
}

func (g grants) grantWitness(r *rbacv1.Role) {
	g.grant(r, target{namespace: r.Namespace, group: "apps", resource: "controllerrevisions"}, "create", "delete", "get")
}

// isReconciled goes by the markers for a kind's subresources. The status of a
// kind from elsewhere says nothing, since controllers write that of Pods and Nodes too.
func (g grants) isReconciled(t target) bool {
	status, finalizers := t, t
	status.resource, finalizers.resource = t.resource+"/status", t.resource+"/finalizers"
	_, isOwn := g.kindOf(t)
	return g.allows(t, "watch") && (g.names(finalizers) || isOwn && (g.allows(status, "patch") || g.allows(status, "update")))
}

// hasNamespacedOwner reports whether r may be for an owner that lives in a namespace. Any kind that the operator
// watches and patches may be one. If it also creates that kind, it is taken for a child, unless no other is left.
func (g grants) hasNamespacedOwner(r *rbacv1.Role) bool {
	mayOwn := func(t target) bool { return g.allows(t, "watch", "patch") }
	isOwner := func(t target) bool { return g.isReconciled(t) || mayOwn(t) && !g.allows(t, "create") }
	if !slices.ContainsFunc(g.targets(g.roles...), isOwner) {
		isOwner = mayOwn
	}
	return slices.ContainsFunc(g.targets(r), func(t target) bool {
		kind, isOwn := g.kindOf(t)
		return isOwner(t) && (!isOwn || kind.Namespaced)
	})
}

// hasChildrenBeyond reports whether the operator may make and collect a child outside an owner's namespace.
func (g grants) hasChildrenBeyond(namespace string) bool {
	return slices.ContainsFunc(g.targets(g.roles...), func(t target) bool {
		return (namespace == "" || t.namespace != namespace) && g.allows(t, "create", "patch", "delete")
	})
}

func (g grants) kindOf(t target) (_ Kind, isOwn bool) {
	i := slices.IndexFunc(g.own, func(k Kind) bool { return k.Group == t.group && k.Plural == t.resource })
	if i < 0 {
		return Kind{}, false
	}
	return g.own[i], true
}

// targets returns the resources that roles name, without their subresources.
func (grants) targets(roles ...*rbacv1.Role) (targets []target) {
	for _, r := range roles {
		for _, rule := range r.Rules {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					if !strings.Contains(resource, "/") {
						targets = append(targets, target{r.Namespace, group, resource, rule.ResourceNames})
					}
				}
			}
		}
	}
	return targets
}

func (g grants) rulesIn(namespace string) (rules []rbacv1.PolicyRule) {
	for _, r := range g.roles {
		if r.Namespace == "" || r.Namespace == namespace {
			rules = append(rules, r.Rules...)
		}
	}
	return rules
}

// names reports whether a marker names t itself, and not through a wildcard.
func (g grants) names(t target) bool {
	return slices.ContainsFunc(g.rulesIn(t.namespace), func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.APIGroups, t.group) && slices.Contains(r.Resources, t.resource)
	})
}

func (g grants) allows(t target, verbs ...string) bool {
	covered, _ := validation.Covers(g.rulesIn(t.namespace), []rbacv1.PolicyRule{t.rule(verbs...)})
	return covered
}

// grant adds to r those of verbs that the operator lacks.
func (g grants) grant(r *rbacv1.Role, t target, verbs ...string) {
	if verbs = slices.DeleteFunc(verbs, func(verb string) bool { return g.allows(t, verb) }); len(verbs) > 0 {
		r.Rules = append(r.Rules, t.rule(verbs...))
	}
}
