// Package rbac decides what a user may do, by the roles and bindings that the simulated API server stores.
package rbac

import (
	"cmp"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

// An Action is what a request does, in the terms of a rule.
type Action struct {
	Verb, Group string
	Resource    string // with its subresource, as in "pods/status"
	Namespace   string
	Name        string
}

// An Authorizer reads the roles and bindings as they are at each call.
type Authorizer struct{ Registry *registry.Registry }

// Authorize returns a Forbidden error, in the real server's words, unless u may take the action.
func (a Authorizer) Authorize(u User, act Action) error {
	wanted := rbacv1.PolicyRule{Verbs: []string{act.Verb}, APIGroups: []string{act.Group}, Resources: []string{act.Resource}}
	if act.Name != "" {
		wanted.ResourceNames = []string{act.Name}
	}
	if len(a.lacking(u, act.Namespace, wanted)) == 0 {
		return nil
	}
	scope := "at the cluster scope"
	if act.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", act.Namespace)
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: act.Group, Resource: parent(act.Resource)}, act.Name,
		fmt.Errorf("User %q cannot %s resource %q in API group %q %s", u.Username, act.Verb, act.Resource, act.Group, scope))
}

// lacking returns the parts of the wanted rules that u does not hold in a namespace, or in all if that is empty.
func (a Authorizer) lacking(u User, namespace string, wanted ...rbacv1.PolicyRule) []rbacv1.PolicyRule {
	if slices.Contains(u.Groups, masters) {
		return nil
	}
	var held []rbacv1.PolicyRule
	add := func(subjects []rbacv1.Subject, role rbacv1.RoleRef, namespace string) {
		if slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool { return names(s, namespace, u) }) {
			rules, _ := a.rulesOf(role, namespace)
			held = append(held, rules...)
		}
	}
	for _, binding := range stored[*rbacv1.ClusterRoleBinding](a, "clusterrolebindings") {
		add(binding.Subjects, binding.RoleRef, "")
	}
	for _, binding := range stored[*rbacv1.RoleBinding](a, "rolebindings") {
		if binding.Namespace == namespace {
			add(binding.Subjects, binding.RoleRef, namespace)
		}
	}
	_, missing := validation.Covers(held, wanted)
	return missing
}

// names reports whether a subject of a binding in a namespace stands for u.
func names(s rbacv1.Subject, namespace string, u User) bool {
	switch s.Kind {
	case rbacv1.ServiceAccountKind:
		return u.Username == serviceAccountPrefix+cmp.Or(s.Namespace, namespace)+":"+s.Name
	case rbacv1.GroupKind:
		return slices.Contains(u.Groups, s.Name)
	}
	return s.Kind == rbacv1.UserKind && s.Name == u.Username
}

// rulesOf returns the rules of the role that a binding in a namespace refers to.
func (a Authorizer) rulesOf(ref rbacv1.RoleRef, namespace string) (rules []rbacv1.PolicyRule, exists bool) {
	if ref.Kind == "Role" {
		role, ok := a.Registry.Stored(a.kind("roles"), types.NamespacedName{Namespace: namespace, Name: ref.Name}).(*rbacv1.Role)
		if !ok {
			return nil, false
		}
		return role.Rules, true
	}
	// A stored role comes first, and so hides a built-in one of its name.
	roles := append(stored[*rbacv1.ClusterRole](a, "clusterroles"), builtinRoles()...)
	i := slices.IndexFunc(roles, func(role *rbacv1.ClusterRole) bool { return role.Name == ref.Name })
	if i < 0 {
		return nil, false
	}
	return aggregate(roles[i], roles, map[*rbacv1.ClusterRole]bool{}), true
}

// aggregate returns the rules that the aggregation controller would give a role.
func aggregate(role *rbacv1.ClusterRole, all []*rbacv1.ClusterRole, seen map[*rbacv1.ClusterRole]bool) (rules []rbacv1.PolicyRule) {
	if seen[role] {
		return nil
	}
	if seen[role] = true; role.AggregationRule == nil {
		return role.Rules
	}
	for _, term := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&term)
		for _, other := range all {
			if err == nil && selector.Matches(labels.Set(other.Labels)) {
				rules = append(rules, aggregate(other, all, seen)...)
			}
		}
	}
	return rules
}

func (a Authorizer) kind(resource string) *kinds.Kind {
	return a.Registry.Builtin(rbacv1.GroupName, resource)
}

func stored[T kinds.Object](a Authorizer, resource string) []T {
	return registry.ListOf[T](a.Registry, a.kind(resource))
}
