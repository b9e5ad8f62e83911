package build

import (
	"slices"
	"strings"
)

// certificateDir is where the chart mounts cert-manager's certificate.
const certificateDir = "/var/run/secrets/webhook"

func (c *chart) addDeployment() {
	const file = "deployment.yaml"
	selector := block(c.include("selectorLabels"))
	spec := at(c.add(file, "", c.parts.Deployment), "spec")
	spec["replicas"] = inline("{{ $.Values.replicas | int }}")
	at(spec, "selector")["matchLabels"] = selector
	c.addLabels(at(spec, "template", "metadata"), "$.Values.podLabels")
	at(spec, "template", "metadata")["annotations"] = ifSet("$.Values.podAnnotations")

	pod := at(spec, "template", "spec")
	pod["serviceAccountName"] = c.rename(c.project.Name)
	pod["securityContext"] = ifSet("$.Values.podSecurityContext")
	pod["priorityClassName"] = optional{"$.Values.priorityClassName", inline("{{ $.Values.priorityClassName | quote }}")}
	for _, key := range []string{"affinity", "imagePullSecrets", "nodeSelector", "tolerations"} {
		pod[key] = ifSet("$.Values." + key)
	}
	spread := []any{ifSet("$.Values.topologySpreadConstraints")}
	for _, constraint := range itemsOf(pod, "topologySpreadConstraints") {
		at(constraint, "labelSelector")["matchLabels"] = selector
		spread = append(spread, optional{"not $.Values.topologySpreadConstraints", constraint})
	}
	pod["topologySpreadConstraints"] = spread
	for _, container := range itemsOf(pod, "containers") {
		c.completeContainer(pod, container)
	}
	appendTo(pod, "volumes", ifSet("$.Values.extraVolumes"))

	budget := c.add(file, "if $.Values.podDisruptionBudget.enabled", c.parts.Budget)
	at(budget, "spec", "selector")["matchLabels"] = selector
}

func (c *chart) completeContainer(pod, container fields) {
	container["image"] = inline("{{ " + c.include("image") + " | quote }}")
	container["imagePullPolicy"] = inline("{{ $.Values.image.pullPolicy }}")
	container["resources"] = ifSet("$.Values.resources")
	container["securityContext"] = ifSet("$.Values.securityContext")

	var env, args []any
	for _, variable := range itemsOf(container, "env") {
		if limit := c.include("memoryLimit"); variable["name"] == "GOMEMLIMIT" {
			env = append(env, optional{limit, fields{"name": variable["name"], "value": inline("{{ " + limit + " | quote }}")}})
		} else {
			env = append(env, variable)
		}
	}
	container["env"] = append(env, ifSet("$.Values.extraEnv"))

	for _, arg := range c.unscopedArgs() {
		switch flag, _, _ := strings.Cut(arg, "="); flag {
		case "--metrics-bind-address":
			args = append(args, optional{"$.Values.metrics.enabled", arg})
		case "--metrics-secure":
			args = append(args, optional{"and $.Values.metrics.enabled $.Values.metrics.secure", arg})
		default:
			args = append(args, arg)
		}
	}
	args = append(args, optional{"$.Values.watchNamespaces", inline(`"--namespaces={{ join "," $.Values.watchNamespaces }}"`)})
	if service := c.parts.WebhookService; service != nil {
		args = append(args,
			`"--webhook-service={{ $.Release.Namespace }}/`+c.rename(service.Name)[1:],
			optional{withCertManager, "--webhook-cert-path=" + certificateDir})
		const volume = "webhook-certificate"
		appendTo(container, "volumeMounts", optional{withCertManager, fields{"name": volume, "mountPath": certificateDir, "readOnly": true}})
		appendTo(pod, "volumes", optional{withCertManager, fields{"name": volume, "secret": fields{"secretName": c.rename(service.Name + "-tls")}}})
	}
	container["args"] = append(args, ifSet("$.Values.extraArgs"))
	appendTo(container, "volumeMounts", ifSet("$.Values.extraVolumeMounts"))
}

// unscopedArgs returns the operator's arguments, less the namespaces that it watches, which are for whoever installs it to choose.
func (r *Release) unscopedArgs() []string {
	return slices.DeleteFunc(slices.Clone(r.parts.Deployment.Spec.Template.Spec.Containers[0].Args), func(arg string) bool {
		return slices.Contains(r.project.ScopeArgs(), arg)
	})
}
