package rbac

import (
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// CheckEscalation refuses a role or binding that grants more than u holds, unless u may escalate or bind.
// requested is the name in the URL, which a create lacks. old is nil for a new object.
func (a Authorizer) CheckEscalation(u User, k *kinds.Kind, requested string, obj, old kinds.Object) error {
	if k.Group != rbacv1.GroupName || old != nil && onlyCollectionDiffers(obj, old) {
		return nil
	}
	var granted []rbacv1.PolicyRule
	var bound *rbacv1.RoleRef
	switch obj := obj.(type) {
	case *rbacv1.Role:
		granted = obj.Rules
	case *rbacv1.ClusterRole:
		if granted = obj.Rules; obj.AggregationRule != nil {
			granted = everything()
		}
	case *rbacv1.RoleBinding:
		bound = &obj.RoleRef
	case *rbacv1.ClusterRoleBinding:
		bound = &obj.RoleRef
	}
	exemption := Action{Verb: "escalate", Group: k.Group, Resource: k.Plural, Namespace: obj.GetNamespace(), Name: requested}
	if bound != nil {
		exemption.Verb, exemption.Resource, exemption.Name = "bind", strings.ToLower(bound.Kind)+"s", bound.Name
	}
	if a.Authorize(u, exemption) == nil {
		return nil
	}
	if bound != nil {
		var exists bool
		if granted, exists = a.rulesOf(*bound, obj.GetNamespace()); !exists {
			return apierrors.NewNotFound(k.Resource(), bound.Name)
		}
	}
	missing := a.lacking(u, obj.GetNamespace(), granted...)
	if len(missing) == 0 {
		return nil
	}
	var rules strings.Builder
	for _, rule := range missing {
		fmt.Fprintf(&rules, "\n{APIGroups:%q, Resources:%q, Verbs:%q}", rule.APIGroups, rule.Resources, rule.Verbs)
	}
	return apierrors.NewForbidden(k.Resource(), obj.GetName(),
		fmt.Errorf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:%s", u.Username, u.Groups, &rules))
}

// onlyCollectionDiffers reports whether an update changes no more than the garbage collector would.
func onlyCollectionDiffers(obj, old kinds.Object) bool {
	obj = kinds.Copy(obj)
	obj.SetOwnerReferences(old.GetOwnerReferences())
	obj.SetFinalizers(old.GetFinalizers())
	obj.SetManagedFields(old.GetManagedFields())
	return equality.Semantic.DeepEqual(obj, old)
}
