package build

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const withCertManager = "$.Values.certManager.enabled"

func (c *chart) addWebhooks() {
	const file = "webhooks.yaml"
	if c.parts.WebhookService == nil {
		return
	}
	at(c.add(file, "", c.parts.WebhookService), "spec")["selector"] = block(c.include("selectorLabels"))
	for _, configuration := range c.parts.Configurations {
		f := c.add(file, "", configuration)
		for _, webhook := range itemsOf(f, "webhooks") {
			if c.direct(f, webhook) {
				c.confine(webhook)
			}
		}
	}
}

// direct points one of an object's webhooks at the release's Service, and reports whether it is the operator's.
func (c *chart) direct(obj, webhook fields) bool {
	own := c.parts.WebhookService
	service, _ := at(webhook, "clientConfig")["service"].(fields)
	if own == nil || service["namespace"] != own.Namespace || service["name"] != own.Name {
		return false
	}
	name := c.rename(own.Name)
	service["namespace"], service["name"] = releaseNamespace, name
	at(obj, "metadata", "annotations")["cert-manager.io/inject-ca-from"] = optional{withCertManager, `"{{ $.Release.Namespace }}/` + name[1:]}
	return true
}

// confine keeps a webhook to the watched namespaces, since the operator can read no other.
// One that skips the operator's namespace skips the release's.
func (c *chart) confine(webhook fields) {
	const watched = "$.Values.watchNamespaces"
	selector := at(webhook, "namespaceSelector")
	for _, requirement := range itemsOf(selector, "matchExpressions") {
		if requirement["key"] == corev1.LabelMetadataName {
			substitute(requirement, "values", map[string]any{c.project.Namespace: releaseNamespace})
		}
	}
	appendTo(selector, "matchExpressions", optional{watched, fields{
		"key": corev1.LabelMetadataName, "operator": string(metav1.LabelSelectorOpIn), "values": block("toYaml " + watched),
	}})
}
