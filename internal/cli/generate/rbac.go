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

// Permissions are the operator's, for a package that leaves the choice of namespaces to whoever installs it.
type Permissions struct {
	// Watched are needed in each namespace that it watches, and Cluster are those that no Role can grant.
	Watched, Cluster []rbacv1.PolicyRule
	// Others are the roles of markers that name a namespace or a role, and the runtime's.
	Others []*rbacv1.Role
	// Certificate is needed only while the operator keeps its webhooks' certificate itself.
	Certificate []*rbacv1.Role
}

// permissions returns the operator's namespace and ServiceAccount, with the markers' roles and the runtime's own bound to it.
func permissions(p *project.Project, marked []*rbacv1.Role, own []Kind, w webhooks) []runtime.Object {
	roles, main := controllerRoles(p, marked, own)
	if len(p.Namespaces) > 0 {
		roles = confine(p, roles, main, own)
	}
	for _, r := range slices.Concat(runtimeRoles(p), certificateRoles(p, w)) {
		roles = addRole(roles, r)
	}
	objects := []runtime.Object{
		&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: p.Namespace}},
		&corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}},
	}
	for _, r := range roles {
		objects = append(objects, r, Binding(p, r))
	}
	return objects
}

// portablePermissions returns the same rights as permissions, sorted by where they are needed.
func portablePermissions(p *project.Project, marked []*rbacv1.Role, own []Kind, w webhooks) (all Permissions) {
	roles, main := controllerRoles(p, marked, own)
	all.Watched, all.Cluster = splitByScope(roles[main].Rules, clusterScoped(own))
	if (grants{[]*rbacv1.Role{Role("", p.Name, all.Cluster...)}, own}).ownsAtClusterScope() {
		all.Cluster = append(all.Cluster, eventsRule())
	}
	all.Others, all.Certificate = append(slices.Delete(roles, main, main+1), runtimeRoles(p)...), certificateRoles(p, w)
	return all
}

// controllerRoles returns copies of the markers' roles, with what the runtime needs on the controllers'
// behalf. roles[main] is the operator's ClusterRole, which has Events since they are needed wherever the controllers are.
func controllerRoles(p *project.Project, marked []*rbacv1.Role, own []Kind) (roles []*rbacv1.Role, main int) {
	roles = inOwnNamespace(p, marked)
	grants{roles, own}.grantToOwners()
	if main = slices.IndexFunc(roles, func(r *rbacv1.Role) bool { return r.Namespace == "" && r.Name == p.Name }); main < 0 {
		main, roles = 0, slices.Insert(roles, 0, Role("", p.Name))
	}
	roles[main].Rules = append(roles[main].Rules, eventsRule())
	return roles, main
}

func eventsRule() rbacv1.PolicyRule { return rule("", "events", nil, "create", "patch") }

// Binding binds a role of either kind to the operator's ServiceAccount.
func Binding(p *project.Project, r *rbacv1.Role) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: r.APIVersion, Kind: r.Kind + "Binding"},
		ObjectMeta: r.ObjectMeta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: r.Kind, Name: r.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: p.Namespace, Name: p.Name}},
	}
}

// inOwnNamespace moves the roles of markers that say namespace=system, which in Kubebuilder stands for the operator's.
func inOwnNamespace(p *project.Project, marked []*rbacv1.Role) (roles []*rbacv1.Role) {
	for _, r := range marked {
		if r = r.DeepCopy(); r.Namespace == "system" {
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

func runtimeName(p *project.Project) string { return p.Name + "-runtime" }

// runtimeRoles allow secure metrics, leader election and shards.
func runtimeRoles(p *project.Project) []*rbacv1.Role {
	return []*rbacv1.Role{
		Role("", runtimeName(p), rule("authentication.k8s.io", "tokenreviews", nil, "create"), rule("authorization.k8s.io", "subjectaccessreviews", nil, "create")),
		Role(p.Namespace, runtimeName(p), rule("coordination.k8s.io", "leases", nil, "create", "delete", "get", "list", "patch", "update")),
	}
}

// certificateRoles allow a self-made certificate.
func certificateRoles(p *project.Project, w webhooks) []*rbacv1.Role {
	if !w.any() {
		return nil
	}
	cluster := Role("", runtimeName(p))
	local := Role(p.Namespace, runtimeName(p),
		rule("", "secrets", nil, "create"), // RBAC cannot limit that to one name
		rule("", "secrets", []string{hooks.SecretName(hooks.ServiceName(p.Name))}, "get", "list", "update", "watch"))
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

// Role returns a ClusterRole if the namespace is empty. The two kinds have the same fields, and so do their bindings.
func Role(namespace, name string, rules ...rbacv1.PolicyRule) *rbacv1.Role {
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
