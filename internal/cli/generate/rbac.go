package generate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

const (
	mutatingResource   = "mutatingwebhookconfigurations"
	validatingResource = "validatingwebhookconfigurations"
	crdResource        = "customresourcedefinitions"
)

// permissions returns the operator's namespace and ServiceAccount, with the markers'
// roles and the runtime's own bound to it. Events go with the first, since they
// are needed wherever the controllers are.
func permissions(p *project.Project, marked []*rbacv1.Role, own []Kind, w webhooks) []runtime.Object {
	marked = inOwnNamespace(p, marked)
	grants{marked, own}.grantToOwners()
	main := slices.IndexFunc(marked, func(r *rbacv1.Role) bool { return r.Namespace == "" && r.Name == p.Name })
	if main < 0 {
		main, marked = 0, slices.Insert(marked, 0, role("", p.Name))
	}
	marked[main].Rules = append(marked[main].Rules, rule("", "events", nil, "create", "patch"))
	if len(p.Namespaces) > 0 {
		marked = confine(p, marked, main, own)
	}

	objects := []runtime.Object{
		&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: p.Namespace}},
		&corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}},
	}
	for _, r := range append(marked, runtimeRoles(p, w)...) {
		objects = append(objects, r, &rbacv1.RoleBinding{
			TypeMeta:   metav1.TypeMeta{APIVersion: r.APIVersion, Kind: r.Kind + "Binding"},
			ObjectMeta: r.ObjectMeta,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: r.Kind, Name: r.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: p.Namespace, Name: p.Name}},
		})
	}
	return objects
}

// inOwnNamespace moves the roles of markers that say namespace=system, which in Kubebuilder stands for the operator's.
func inOwnNamespace(p *project.Project, marked []*rbacv1.Role) (roles []*rbacv1.Role) {
	for _, r := range marked {
		if r.Namespace == "system" {
			r.Namespace = p.Namespace
		}
		roles = addRole(roles, r)
	}
	return roles
}

// addRole adds r to roles, or its rules to the one that has its name.
func addRole(roles []*rbacv1.Role, r *rbacv1.Role) []*rbacv1.Role {
	i := slices.IndexFunc(roles, func(other *rbacv1.Role) bool { return other.Namespace == r.Namespace && other.Name == r.Name })
	if i < 0 {
		return append(roles, r)
	}
	roles[i].Rules = append(roles[i].Rules, r.Rules...)
	return roles
}

// runtimeRoles allow leader election, shards, secure metrics and a self-made certificate.
func runtimeRoles(p *project.Project, w webhooks) []*rbacv1.Role {
	name := p.Name + "-runtime"
	cluster := role("", name, rule("authentication.k8s.io", "tokenreviews", nil, "create"), rule("authorization.k8s.io", "subjectaccessreviews", nil, "create"))
	local := role(p.Namespace, name, rule("coordination.k8s.io", "leases", nil, "create", "delete", "get", "list", "patch", "update"))
	if w.any() {
		local.Rules = append(local.Rules,
			rule("", "secrets", nil, "create"), // RBAC cannot limit that to one name
			rule("", "secrets", []string{hooks.SecretName(hooks.ServiceName(p.Name))}, "get", "list", "update", "watch"))
	}
	for _, resource := range []string{mutatingResource, validatingResource} {
		const group = "admissionregistration.k8s.io"
		if len(w.configurations) > 0 {
			cluster.Rules = append(cluster.Rules, rule(group, resource, nil, "list", "watch"))
		}
		if names := w.names[resource]; names != nil {
			cluster.Rules = append(cluster.Rules, rule(group, resource, names, "patch"))
		}
	}
	if names := w.names[crdResource]; names != nil {
		cluster.Rules = append(cluster.Rules, rule("apiextensions.k8s.io", crdResource, names, "list", "patch", "watch"))
	}
	return []*rbacv1.Role{cluster, local}
}

// role returns a ClusterRole if the namespace is empty. The two kinds have the same fields, and so do their bindings.
func role(namespace, name string, rules ...rbacv1.PolicyRule) *rbacv1.Role {
	kind := "Role"
	if namespace == "" {
		kind = "ClusterRole"
	}
	return &rbacv1.Role{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Rules:      rules,
	}
}

func rule(group, resource string, names []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names, Verbs: verbs}
}
