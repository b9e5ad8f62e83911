package generate

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/watches"
)

// An Object is one of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// Parts are what an installation of the operator is made of. The base, a chart and a bundle each arrange them in their own way.
type Parts struct {
	// Base is all that the base holds, in an order in which it can be applied. It shares its objects with the other fields.
	Base []runtime.Object

	CRDs           []*apiextensionsv1.CustomResourceDefinition
	Permissions    Permissions
	Deployment     *appsv1.Deployment
	Budget         *policyv1.PodDisruptionBudget
	WebhookService *corev1.Service // nil if there are no webhooks
	Configurations []Object        // of admission webhooks
	Monitoring     Monitoring      // set even if the base leaves it out

	// Contents has what each entry of a watches file needs in the image.
	Contents []watches.ImageNeeds
}

// assemble also returns the manifests of the base, by their paths in it.
func assemble(p *project.Project, m *marked, w webhooks) (parts Parts, manifests map[string][]runtime.Object, err error) {
	parts = Parts{
		CRDs: m.crds, Permissions: portablePermissions(p, m.roles, m.kinds(), w),
		Deployment: deployment(p, w), Budget: budget(p), Configurations: w.configurations, Contents: m.contents,
	}
	addMemory(parts.Deployment, m.memory)
	if parts.Monitoring, err = monitoring(p); err != nil {
		return parts, nil, err
	}
	manifests = map[string][]runtime.Object{rbacFile: permissions(p, m.roles, m.kinds(), w), deploymentFile: {parts.Deployment, parts.Budget}}
	for _, crd := range m.crds {
		if err := fit(crd); err != nil {
			return parts, nil, err
		}
		manifests[CRDFile(crd.Spec.Group, crd.Spec.Names.Plural)], parts.Base = []runtime.Object{crd}, append(parts.Base, crd)
	}
	if w.any() {
		parts.WebhookService = webhookService(p)
		manifests[webhooksFile] = []runtime.Object{parts.WebhookService}
		for _, configuration := range w.configurations {
			manifests[webhooksFile] = append(manifests[webhooksFile], configuration)
		}
	}
	if p.Monitoring {
		manifests[monitoringFile] = parts.Monitoring.Objects()
	}
	// Webhooks go last, since until the operator runs they may refuse the other objects.
	parts.Base = slices.Concat(parts.Base, manifests[rbacFile], manifests[deploymentFile], manifests[monitoringFile], manifests[webhooksFile])
	return parts, manifests, nil
}
