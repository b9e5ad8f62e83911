package kinds

import (
	"errors"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdapply "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// A Catalog holds the built-in kinds.
type Catalog struct {
	Kinds []*Kind
	// Scale is the kind of every scale subresource.
	Scale *Kind
	// Scheme has every built-in type, served or not.
	Scheme *runtime.Scheme
}

// Builtin returns the catalog, which is made once because its schemas are slow to parse.
func Builtin() (*Catalog, error) { return catalog() }

var catalog = sync.OnceValues(func() (*Catalog, error) {
	c := &Catalog{Scheme: runtime.NewScheme()}
	if err := errors.Join(clientscheme.AddToScheme(c.Scheme), apiextensionsv1.AddToScheme(c.Scheme)); err != nil {
		return nil, err
	}
	types, crdTypes := applyconfigurations.NewTypeConverter(c.Scheme), crdapply.NewTypeConverter(c.Scheme)
	for _, e := range entries() {
		types := types
		if _, isCRD := e.example.(*apiextensionsv1.CustomResourceDefinition); isCRD {
			types = crdTypes
		}
		k, err := e.kind(c.Scheme, types)
		if err != nil {
			return nil, err
		}
		c.Kinds = append(c.Kinds, k)
	}
	var err error
	c.Scale, err = scaleKind(c.Scheme)
	return c, err
})

type entry struct {
	example      Object
	names        string // the plural, then the short names
	traits       Trait
	subresources string
}

func entries() []entry {
	const webhookTraits = ClusterScoped | Generation | NeedsVersion
	return []entry{
		{&corev1.ConfigMap{}, "configmaps cm", 0, ""},
		{&corev1.Endpoints{}, "endpoints ep", CreatedByUpdate, ""}, //nolint:staticcheck // deprecated, yet served
		{&corev1.Event{}, "events ev", CreatedByUpdate, ""},
		{&corev1.LimitRange{}, "limitranges limits", CreatedByUpdate, ""},
		{&corev1.Namespace{}, "namespaces ns", ClusterScoped | ReturnsDeleted, "finalize status"},
		{&corev1.Node{}, "nodes no", ClusterScoped, "status"},
		{&corev1.PersistentVolumeClaim{}, "persistentvolumeclaims pvc", ReturnsDeleted, "status"},
		{&corev1.PersistentVolume{}, "persistentvolumes pv", ClusterScoped | ReturnsDeleted, "status"},
		{&corev1.Pod{}, "pods po", Generation | ReturnsDeleted, "binding eviction status"},
		{&corev1.PodTemplate{}, "podtemplates", Generation | ReturnsDeleted, ""},
		{&corev1.ResourceQuota{}, "resourcequotas quota", ReturnsDeleted, "status"},
		{&corev1.Secret{}, "secrets", 0, ""},
		{&corev1.ServiceAccount{}, "serviceaccounts sa", ReturnsDeleted, ""},
		{&corev1.Service{}, "services svc", CreatedByUpdate | ReturnsDeleted, "status"},
		{&admissionv1.MutatingWebhookConfiguration{}, "mutatingwebhookconfigurations", webhookTraits, ""},
		{&admissionv1.ValidatingAdmissionPolicy{}, "validatingadmissionpolicies", webhookTraits, "status"},
		{&admissionv1.ValidatingAdmissionPolicyBinding{}, "validatingadmissionpolicybindings", webhookTraits, ""},
		{&admissionv1.ValidatingWebhookConfiguration{}, "validatingwebhookconfigurations", webhookTraits, ""},
		{&apiextensionsv1.CustomResourceDefinition{}, "customresourcedefinitions crd crds", ClusterScoped | Generation | NeedsVersion, "status"},
		{&appsv1.ControllerRevision{}, "controllerrevisions", 0, ""},
		{&appsv1.DaemonSet{}, "daemonsets ds", Generation, "status"},
		{&appsv1.Deployment{}, "deployments deploy", Generation, "scale status"},
		{&appsv1.ReplicaSet{}, "replicasets rs", Generation, "scale status"},
		{&appsv1.StatefulSet{}, "statefulsets sts", Generation, "scale status"},
		{&autoscalingv2.HorizontalPodAutoscaler{}, "horizontalpodautoscalers hpa", Generation, "status"},
		{&batchv1.CronJob{}, "cronjobs cj", Generation, "status"},
		{&batchv1.Job{}, "jobs", Generation | OrphansByDefault, "status"},
		{&certificatesv1.CertificateSigningRequest{}, "certificatesigningrequests csr", ClusterScoped, "status"},
		{&coordinationv1.Lease{}, "leases", CreatedByUpdate | NeedsVersion, ""},
		{&discoveryv1.EndpointSlice{}, "endpointslices", Generation, ""},
		{&eventsv1.Event{}, "events ev", CreatedByUpdate, ""},
		{&networkingv1.IngressClass{}, "ingressclasses", ClusterScoped | Generation, ""},
		{&networkingv1.Ingress{}, "ingresses ing", Generation, "status"},
		{&networkingv1.NetworkPolicy{}, "networkpolicies netpol", Generation, ""},
		{&nodev1.RuntimeClass{}, "runtimeclasses", ClusterScoped | CreatedByUpdate | NeedsVersion, ""},
		{&policyv1.PodDisruptionBudget{}, "poddisruptionbudgets pdb", Generation | NeedsVersion, "status"},
		{&rbacv1.ClusterRoleBinding{}, "clusterrolebindings", ClusterScoped | CreatedByUpdate, ""},
		{&rbacv1.ClusterRole{}, "clusterroles", ClusterScoped | CreatedByUpdate, ""},
		{&rbacv1.RoleBinding{}, "rolebindings", CreatedByUpdate, ""},
		{&rbacv1.Role{}, "roles", CreatedByUpdate, ""},
		{&schedulingv1.PriorityClass{}, "priorityclasses pc", ClusterScoped | Generation, ""},
		{&storagev1.CSIDriver{}, "csidrivers", ClusterScoped | NeedsVersion | ReturnsDeleted, ""},
		{&storagev1.CSINode{}, "csinodes", ClusterScoped | NeedsVersion | ReturnsDeleted, "status"},
		{&storagev1.StorageClass{}, "storageclasses sc", ClusterScoped | ReturnsDeleted, ""},
		{&storagev1.VolumeAttachment{}, "volumeattachments", ClusterScoped | NeedsVersion | ReturnsDeleted, "status"},
	}
}

func (e entry) kind(scheme *runtime.Scheme, types managedfields.TypeConverter) (*Kind, error) {
	gvks, _, err := scheme.ObjectKinds(e.example)
	if err != nil {
		return nil, err
	}
	gvk, names := gvks[0], strings.Fields(e.names)
	k := &Kind{
		GroupVersionKind: gvk,
		Plural:           names[0],
		Singular:         strings.ToLower(gvk.Kind),
		ListKind:         gvk.Kind + "List",
		ShortNames:       names[1:],
		Subresources:     strings.Fields(e.subresources),
		Storage:          gvk.GroupVersion().WithResource(names[0]),
		traits:           e.traits,
		scale:            scalePaths{spec: ".spec.replicas", status: ".status.replicas"},
		versions:         []schema.GroupVersion{gvk.GroupVersion()},
	}
	if gvk.Group == eventsv1.GroupName {
		k.Storage.Group = corev1.GroupName
	}
	k.Model = builtin{kind: k, example: e.example, scheme: scheme}
	if !slices.Contains(k.Subresources, Status) {
		return k, k.manageFields(types, "")
	}
	notStatus := []fieldpath.Path{path("spec")}
	switch e.example.(type) {
	case *appsv1.Deployment:
		notStatus = append(notStatus, path("metadata", "labels"))
	case *corev1.Pod:
		notStatus = append(notStatus, path("metadata", "deletionTimestamp"), path("metadata", "ownerReferences"))
	}
	return k, errors.Join(
		k.manageFields(types, "", path("status")),
		k.manageFields(types, Finalize, path("status")),
		k.manageFields(types, Status, notStatus...),
	)
}
