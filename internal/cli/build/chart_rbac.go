package build

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

const rbacFile = "rbac.yaml"

func (c *chart) addPermissions() {
	p, granted := c.project, c.parts.Permissions
	account := c.add(rbacFile, "", &corev1.ServiceAccount{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name},
	})
	at(account, "metadata")["annotations"] = ifSet("$.Values.serviceAccount.annotations")

	c.addRole("if not $.Values.watchNamespaces", generate.Role("", p.Name, granted.Watched...), "")
	role, binding := c.addRole("range $namespace := $.Values.watchNamespaces", generate.Role(p.Namespace, p.Name, granted.Watched...), ":watched")
	for _, f := range []fields{role, binding} {
		at(f, "metadata")["namespace"] = inline("{{ $namespace | quote }}")
	}
	if len(granted.Cluster) > 0 {
		c.addRole("", generate.Role("", p.Name, granted.Cluster...), ":cluster")
	}
	for _, r := range granted.Others {
		if r.Namespace == "" || r.Namespace == p.Namespace {
			c.addRole("", r, "")
		} else { // the release may be in that very namespace, beside a role of the same name
			c.addRole("", r, ":"+r.Namespace)
		}
	}

	names := map[string]any{}
	if service := c.parts.WebhookService; service != nil {
		names[hooks.SecretName(service.Name)] = c.rename(hooks.SecretName(service.Name))
	}
	for _, configuration := range c.parts.Configurations {
		names[configuration.GetName()] = c.rename(configuration.GetName())
	}
	for _, r := range granted.Certificate {
		role, _ := c.addRole("if not "+withCertManager, r, ":certificate")
		for _, rule := range itemsOf(role, "rules") {
			substitute(rule, "resourceNames", names)
		}
	}
}

// addRole adds a role and its binding, with a suffix to their name.
func (c *chart) addRole(control string, r *rbacv1.Role, suffix string) (role, binding fields) {
	role, binding = c.add(rbacFile, control, r), c.add(rbacFile, control, generate.Binding(c.project, r))
	name := c.rename(r.Name)
	name = name[:len(name)-1] + inline(suffix) + `"`
	at(role, "metadata")["name"], at(binding, "metadata")["name"], at(binding, "roleRef")["name"] = name, name, name
	for _, subject := range itemsOf(binding, "subjects") {
		subject["namespace"], subject["name"] = releaseNamespace, c.rename(c.project.Name)
	}
	return role, binding
}
