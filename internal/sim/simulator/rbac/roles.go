package rbac

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// builtinRoles returns a cluster's user-facing roles, for the kinds that the simulator serves.
// They can be bound and aggregated to, but are not stored.
func builtinRoles() []*rbacv1.ClusterRole {
	const read, write = "get list watch", "create delete deletecollection patch update"
	rule := func(verbs, group, resources string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
	}
	label := func(role string) map[string]string {
		return map[string]string{"rbac.authorization.k8s.io/aggregate-to-" + role: "true"}
	}
	aggregated := func(name string, labels map[string]string) *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{
			ObjectMeta:      metav1.ObjectMeta{Name: name, Labels: labels},
			AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: label(name)}}},
		}
	}
	partOf := func(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "system:aggregate-to-" + name, Labels: label(name)}, Rules: rules}
	}
	return []*rbacv1.ClusterRole{
		{ObjectMeta: metav1.ObjectMeta{Name: "cluster-admin"}, Rules: everything()},
		aggregated("admin", nil),
		aggregated("edit", label("admin")),
		aggregated("view", label("edit")),
		partOf("admin", rule(read+" "+write, rbacv1.GroupName, "roles rolebindings")),
		partOf("edit",
			rule(read, "", "secrets"),
			rule("impersonate", "", "serviceaccounts"),
			rule("create", "", "pods/eviction"),
			rule(write, "", "configmaps events persistentvolumeclaims pods secrets serviceaccounts services"),
			rule(write, "apps", "daemonsets deployments deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale"),
			rule(write, "autoscaling", "horizontalpodautoscalers"),
			rule(write, "batch", "cronjobs jobs"),
			rule(read+" "+write, "coordination.k8s.io", "leases"),
			rule(write, "events.k8s.io", "events"),
			rule(write, "networking.k8s.io", "ingresses networkpolicies"),
			rule(write, "policy", "poddisruptionbudgets"),
		),
		partOf("view",
			rule(read, "", `configmaps endpoints events limitranges namespaces namespaces/status persistentvolumeclaims
				persistentvolumeclaims/status pods pods/log pods/status resourcequotas resourcequotas/status serviceaccounts services services/status`),
			rule(read, "apps", `controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status
				replicasets replicasets/scale replicasets/status statefulsets statefulsets/scale statefulsets/status`),
			rule(read, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
			rule(read, "batch", "cronjobs cronjobs/status jobs jobs/status"),
			rule(read, "discovery.k8s.io", "endpointslices"),
			rule(read, "events.k8s.io", "events"),
			rule(read, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
			rule(read, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
		),
	}
}

func everything() []rbacv1.PolicyRule {
	all := []string{"*"}
	return []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
}
