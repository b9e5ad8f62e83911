package registry

import (
	"fmt"
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

const firstNodePort, nodePortCount = 30000, 2768

// allocate gives a Service the address and node ports that it lacks, and refuses those of another.
// They follow from its name and not from what came before, so that runs agree on them.
func (r *Registry) allocate(w Write, obj kinds.Object) error {
	service, ok := obj.(*corev1.Service)
	if !ok || w.Subresource != "" {
		return nil
	}
	spec, key := &service.Spec, KeyOf(service)
	if !kinds.HasClusterIP(spec) {
		return nil
	}
	addresses, ports := map[string]bool{}, map[int32]bool{}
	for _, other := range ListOf[*corev1.Service](r, w.Kind) {
		if KeyOf(other) != key {
			addresses[other.Spec.ClusterIP] = other.Spec.ClusterIP != corev1.ClusterIPNone
			for _, port := range append(kinds.NodePorts(&other.Spec), other.Spec.HealthCheckNodePort) {
				ports[port] = port != 0
			}
		}
	}
	refuse := func(err *field.Error) error {
		return apierrors.NewInvalid(w.Kind.GroupKind(), key.Name, field.ErrorList{err})
	}
	if spec.ClusterIP == "" {
		spec.ClusterIP = FreeAddress("10.96", key.String(), addresses)
	} else if addresses[spec.ClusterIP] {
		return refuse(field.Invalid(field.NewPath("spec", "clusterIPs"), spec.ClusterIP, "provided IP is already allocated"))
	}
	if len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	setFamilies(spec)
	if !kinds.HasNodePorts(spec) {
		return nil
	}
	if i := slices.IndexFunc(spec.Ports, func(p corev1.ServicePort) bool { return ports[p.NodePort] }); i >= 0 {
		return refuse(field.Invalid(field.NewPath("spec", "ports").Index(i).Child("nodePort"), spec.Ports[i].NodePort, "provided port is already allocated"))
	}
	for _, port := range kinds.NodePorts(spec) {
		ports[port] = true
	}
	assign := func(port *int32, name string) {
		if *port == 0 {
			*port = firstFree(key.String()+"/"+name, nodePortCount, ports, func(n int) int32 { return firstNodePort + int32(n) })
		}
	}
	if spec.Type == corev1.ServiceTypeNodePort || *spec.AllocateLoadBalancerNodePorts {
		for i := range spec.Ports {
			assign(&spec.Ports[i].NodePort, spec.Ports[i].Name)
		}
	}
	if kinds.HasHealthCheckPort(spec) {
		assign(&spec.HealthCheckNodePort, "health check")
	}
	return nil
}

// setFamilies fills them in as a cluster with only IPv4 does.
func setFamilies(spec *corev1.ServiceSpec) {
	unaddressed := spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
	if spec.IPFamilyPolicy == nil {
		if spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack); unaddressed {
			spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
		}
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		if unaddressed && *spec.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack {
			spec.IPFamilies = append(spec.IPFamilies, corev1.IPv6Protocol)
		}
	}
}

// FreeAddress takes an address in a /16 network, such as "10.96". A name gets the same one whenever that is not taken.
func FreeAddress(network, name string, taken map[string]bool) string {
	const hosts = 254
	return firstFree(name, hosts*hosts, taken, func(n int) string { return fmt.Sprintf("%s.%d.%d", network, 1+n/hosts, 1+n%hosts) })
}

// firstFree takes one of count values, searching from a place that name decides. It returns zero if all are taken.
func firstFree[T comparable](name string, count int, taken map[T]bool, value func(int) T) (none T) {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	for i := range count {
		if v := value((int(hash.Sum32()>>1) + i) % count); !taken[v] {
			taken[v] = true
			return v
		}
	}
	return none
}
