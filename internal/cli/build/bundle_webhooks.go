package build

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/server/hooks"
)

// An admission is a webhook of either type. A mutating one has all the fields of the other.
type admission struct {
	registrationv1.MutatingWebhook
	olmType string
}

func (r *Release) admissions() (all []admission) {
	for _, configuration := range r.parts.Configurations {
		switch c := configuration.(type) {
		case *registrationv1.MutatingWebhookConfiguration:
			for _, w := range c.Webhooks {
				all = append(all, admission{w, "MutatingAdmissionWebhook"})
			}
		case *registrationv1.ValidatingWebhookConfiguration:
			for _, w := range c.Webhooks {
				all = append(all, admission{registrationv1.MutatingWebhook{
					Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
					NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, SideEffects: w.SideEffects,
					TimeoutSeconds: w.TimeoutSeconds, AdmissionReviewVersions: w.AdmissionReviewVersions, MatchConditions: w.MatchConditions,
				}, "ValidatingAdmissionWebhook"})
			}
		}
	}
	return all
}

// converted returns the names of the CRDs that call the operator.
func (r *Release) converted() (names []string) {
	for _, crd := range r.parts.CRDs {
		if crd.Spec.Conversion != nil && crd.Spec.Conversion.Webhook != nil {
			names = append(names, crd.Name)
		}
	}
	return names
}

// A webhookDefinition is how a ClusterServiceVersion describes a webhook.
type webhookDefinition struct {
	Type           string `json:"type"`
	GenerateName   string `json:"generateName"`
	DeploymentName string `json:"deploymentName"`
	ContainerPort  int32  `json:"containerPort"` // in fact the Service's
	TargetPort     int32  `json:"targetPort"`

	WebhookPath             *string                                `json:"webhookPath,omitempty"`
	AdmissionReviewVersions []string                               `json:"admissionReviewVersions"`
	SideEffects             *registrationv1.SideEffectClass        `json:"sideEffects"`
	Rules                   []registrationv1.RuleWithOperations    `json:"rules,omitempty"`
	FailurePolicy           *registrationv1.FailurePolicyType      `json:"failurePolicy,omitempty"`
	MatchPolicy             *registrationv1.MatchPolicyType        `json:"matchPolicy,omitempty"`
	ObjectSelector          *metav1.LabelSelector                  `json:"objectSelector,omitempty"`
	TimeoutSeconds          *int32                                 `json:"timeoutSeconds,omitempty"`
	ReinvocationPolicy      *registrationv1.ReinvocationPolicyType `json:"reinvocationPolicy,omitempty"`
	ConversionCRDs          []string                               `json:"conversionCRDs,omitempty"`
}

func (r *Release) webhookDefinitions() (all []webhookDefinition) {
	for _, w := range r.admissions() {
		all = append(all, webhookDefinition{
			Type: w.olmType, GenerateName: w.Name, WebhookPath: w.ClientConfig.Service.Path, AdmissionReviewVersions: w.AdmissionReviewVersions,
			SideEffects: w.SideEffects, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
			ObjectSelector: w.ObjectSelector, TimeoutSeconds: w.TimeoutSeconds, ReinvocationPolicy: w.ReinvocationPolicy,
		})
	}
	if names := r.converted(); len(names) > 0 {
		all = append(all, webhookDefinition{
			Type: "ConversionWebhook", GenerateName: "convert." + r.project.Name + "." + r.project.Domain, WebhookPath: new(hooks.ConversionPath),
			AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone), ConversionCRDs: names,
		})
	}
	for i := range all {
		port, ports := r.parts.WebhookService.Spec.Ports[0], r.parts.Deployment.Spec.Template.Spec.Containers[0].Ports
		target := ports[slices.IndexFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == port.TargetPort.StrVal })]
		all[i].DeploymentName, all[i].ContainerPort, all[i].TargetPort = r.parts.Deployment.Name, port.Port, target.ContainerPort
	}
	return all
}

// unbundlable returns what OLM would drop or refuse, each with its remedy.
func (r *Release) unbundlable() (problems []string) {
	note := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	for _, role := range r.parts.Permissions.Others {
		if role.Namespace != "" && role.Namespace != r.project.Namespace {
			note("the Role %s in the namespace %s: OLM installs in one namespace; give its markers namespace=system, or none", role.Name, role.Namespace)
		}
	}
	if names := r.converted(); len(names) > 0 && len(r.project.Namespaces) > 0 {
		note("the conversion of %s: OLM converts only for an operator that watches all namespaces; remove namespaces from settle.yaml", names[0])
	}
	named := map[string]bool{}
	for _, w := range r.admissions() {
		if own, s := r.parts.WebhookService, w.ClientConfig.Service; s == nil || s.Name != own.Name || s.Namespace != own.Namespace {
			note("the webhook %s: OLM calls only the operator; remove the URL or the Service from its marker", w.Name)
		}
		if s := w.NamespaceSelector; s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0 {
			note("the namespace selector of the webhook %s: OLM calls it for all watched namespaces; if that cannot keep the operator's own Pods "+
				"from being created, end its marker with patch=`{\"namespaceSelector\":{}}`", w.Name)
		}
		if len(w.MatchConditions) > 0 {
			note("the match conditions of the webhook %s: OLM has no place for them; check them in the webhook's code", w.Name)
		}
		if slices.ContainsFunc(w.Rules, isForbiddenByOLM) {
			note("the rules of the webhook %s: OLM refuses those that cover every group, its own group or webhook configurations; narrow them", w.Name)
		}
		if named[w.Name] || len(w.Name) > 63 {
			note("the name of the webhook %s: OLM needs one of at most 63 characters that no other webhook has; change it in its marker", w.Name)
		}
		named[w.Name] = true
	}
	return problems
}

func isForbiddenByOLM(rule registrationv1.RuleWithOperations) bool {
	configures := func(resource string) bool {
		return resource == "*" || resource == "mutatingwebhookconfigurations" || resource == "validatingwebhookconfigurations"
	}
	return slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, "operators.coreos.com") ||
		slices.Contains(rule.APIGroups, registrationv1.GroupName) && slices.ContainsFunc(rule.Resources, configures)
}
