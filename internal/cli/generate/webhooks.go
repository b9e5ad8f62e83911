package generate

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

// What controller-gen writes where a marker names nothing.
const (
	unnamedService    = "webhook-service"
	unnamedMutating   = "mutating-webhook-configuration"
	unnamedValidating = "validating-webhook-configuration"
)

// references has an overlay that moves the operator also change the namespace which its webhooks skip.
const references = `nameReference:
- kind: Namespace
  version: v1
  fieldSpecs:
  - group: admissionregistration.k8s.io
    path: webhooks/namespaceSelector/matchExpressions/values
`

// webhooks are the objects that call the operator.
type webhooks struct {
	configurations []Object
	names          map[string][]string // of those and of CRDs, by resource
	skipsItself    bool                // one names the operator's namespace in its selector
}

func (w webhooks) any() bool { return len(w.names) > 0 }

// wireWebhooks points what the markers describe at the project's Service.
func wireWebhooks(p *project.Project, m *marked) (webhooks, error) {
	w := webhooks{names: map[string][]string{}}
	add := func(resource, unnamed string, configuration Object) {
		if configuration.GetName() == unnamed {
			configuration.SetName(p.Name)
		}
		w.configurations, w.names[resource] = append(w.configurations, configuration), append(w.names[resource], configuration.GetName())
	}
	for _, c := range m.mutating {
		for i := range c.Webhooks {
			w.wire(p, m, c.Webhooks[i].ClientConfig.Service, c.Webhooks[i].Rules, &c.Webhooks[i].NamespaceSelector)
		}
		add(mutatingResource, unnamedMutating, c)
	}
	for _, c := range m.validating {
		for i := range c.Webhooks {
			w.wire(p, m, c.Webhooks[i].ClientConfig.Service, c.Webhooks[i].Rules, &c.Webhooks[i].NamespaceSelector)
		}
		add(validatingResource, unnamedValidating, c)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(m.converted))) {
		i := slices.IndexFunc(m.crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Name == name })
		if i < 0 {
			return w, fmt.Errorf("a +%s marker names the CRD %q, which the project does not have; write it as PLURAL.GROUP", conversionMarker, name)
		}
		m.crds[i].Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{
					Namespace: p.Namespace, Name: hooks.ServiceName(p.Name), Path: new(hooks.ConversionPath),
				}},
			},
		}
		w.names[crdResource] = append(w.names[crdResource], name)
	}
	return w, nil
}

// wire completes one webhook. If it admits kinds other than the project's own, it
// skips the namespaces in which its failure would keep the operator from starting.
func (w *webhooks) wire(p *project.Project, m *marked, service *registrationv1.ServiceReference, rules []registrationv1.RuleWithOperations, namespaces **metav1.LabelSelector) {
	if service == nil || service.Name != unnamedService {
		return
	}
	service.Namespace, service.Name = p.Namespace, hooks.ServiceName(p.Name)
	foreign := func(group string) bool {
		return !slices.ContainsFunc(m.crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Spec.Group == group })
	}
	if *namespaces == nil && slices.ContainsFunc(rules, func(r registrationv1.RuleWithOperations) bool { return slices.ContainsFunc(r.APIGroups, foreign) }) {
		*namespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem, p.Namespace},
		}}}
		w.skipsItself = true
	}
}

func webhookService(p *project.Project) *corev1.Service {
	return service(p, hooks.ServiceName(p.Name), corev1.ServicePort{Name: "https", Port: 443, TargetPort: intstr.FromString(webhookPortName)})
}

func service(p *project.Project, name string, port corev1.ServicePort) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: name},
		Spec:       corev1.ServiceSpec{Selector: podLabels(p), Ports: []corev1.ServicePort{port}},
	}
}
