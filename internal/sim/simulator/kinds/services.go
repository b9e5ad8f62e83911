package kinds

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// HasClusterIP reports whether a Service of this type has an address, if only "None".
func HasClusterIP(spec *corev1.ServiceSpec) bool { return spec.Type != corev1.ServiceTypeExternalName }

// HasNodePorts reports whether a Service of this type may have node ports.
func HasNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer
}

// HasHealthCheckPort reports whether a Service needs a healthCheckNodePort.
func HasHealthCheckPort(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func isExternal(spec *corev1.ServiceSpec) bool {
	return HasNodePorts(spec) || spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
}

// NodePorts returns the node ports that a Service's ports have.
func NodePorts(spec *corev1.ServiceSpec) (ports []int32) {
	for _, port := range spec.Ports {
		if port.NodePort != 0 {
			ports = append(ports, port.NodePort)
		}
	}
	return ports
}

func defaultService(service *corev1.Service) {
	spec := &service.Spec
	orDefault(&spec.Type, corev1.ServiceTypeClusterIP)
	if orDefault(&spec.SessionAffinity, corev1.ServiceAffinityNone); spec.SessionAffinity == corev1.ServiceAffinityNone {
		spec.SessionAffinityConfig = nil
	} else {
		pointTo(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		pointTo(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		pointTo(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if orDefault(&port.Protocol, corev1.ProtocolTCP); port.TargetPort.IntVal == 0 && port.TargetPort.StrVal == "" {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if isExternal(spec) {
		orDefault(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if HasClusterIP(spec) {
		pointTo(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	} else {
		spec.InternalTrafficPolicy = nil
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		pointTo(&spec.AllocateLoadBalancerNodePorts, true)
		for i, ingress := range service.Status.LoadBalancer.Ingress {
			if ingress.IP != "" {
				pointTo(&service.Status.LoadBalancer.Ingress[i].IPMode, corev1.LoadBalancerIPModeVIP)
			}
		}
	}
}

// keepAllocations carries over the addresses and ports that an update leaves out.
func keepAllocations(spec, old *corev1.ServiceSpec) {
	if HasClusterIP(spec) && HasClusterIP(old) {
		orDefault(&spec.ClusterIP, old.ClusterIP)
		orDefault(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
		if len(spec.ClusterIPs) == 0 || slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
			spec.ClusterIPs = []string{spec.ClusterIP}
		}
	}
	if HasNodePorts(spec) && HasNodePorts(old) {
		stated := NodePorts(spec)
		for i, port := range spec.Ports {
			for _, was := range old.Ports {
				if was.Name == port.Name && !slices.Contains(stated, was.NodePort) {
					orDefault(&spec.Ports[i].NodePort, was.NodePort)
				}
			}
		}
	}
	if HasHealthCheckPort(spec) && HasHealthCheckPort(old) {
		orDefault(&spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
}

// dropLeftovers clears the fields that only the old type had, unless the update changes them.
func dropLeftovers(service *corev1.Service, old *corev1.ServiceSpec) {
	spec := &service.Spec
	if HasClusterIP(old) && !HasClusterIP(spec) {
		if spec.ClusterIP == "" || spec.ClusterIP == old.ClusterIP {
			spec.ClusterIP = ""
			dropUnchanged(&spec.ClusterIPs, old.ClusterIPs)
		}
		dropUnchanged(&spec.IPFamilies, old.IPFamilies)
		dropUnchanged(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
	}
	isNew := func(port int32) bool { return !slices.Contains(NodePorts(old), port) }
	if HasNodePorts(old) && !HasNodePorts(spec) && !slices.ContainsFunc(NodePorts(spec), isNew) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if !HasHealthCheckPort(spec) {
		dropUnchanged(&spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
	if !isExternal(spec) {
		dropUnchanged(&spec.ExternalTrafficPolicy, old.ExternalTrafficPolicy)
	}
	if spec.Type != corev1.ServiceTypeLoadBalancer {
		dropUnchanged(&spec.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts)
		dropUnchanged(&spec.LoadBalancerClass, old.LoadBalancerClass)
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

func dropUnchanged[T any](field *T, old T) {
	if equality.Semantic.DeepEqual(*field, old) {
		*field = *new(T)
	}
}

func validateService(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	const once = "may not change once set"
	address := inSpec("clusterIPs").Index(0)
	for i, port := range spec.Ports {
		name := inSpec("ports").Index(i).Child("name")
		if port.Name == "" && len(spec.Ports) > 1 {
			errs = append(errs, field.Required(name, ""))
		} else if slices.ContainsFunc(spec.Ports[:i], func(earlier corev1.ServicePort) bool { return earlier.Name == port.Name }) {
			errs = append(errs, field.Duplicate(name, port.Name))
		}
		errs = append(errs, forbiddenIf(spec.Type == corev1.ServiceTypeClusterIP && port.NodePort != 0,
			inSpec("ports").Index(i).Child("nodePort"), "may not be used when `type` is 'ClusterIP'")...)
	}
	if !HasClusterIP(spec) && spec.ExternalName == "" {
		errs = append(errs, field.Required(inSpec("externalName"), ""))
	}
	bothBalance := spec.Type == corev1.ServiceTypeLoadBalancer && old.Type == spec.Type
	return slices.Concat(errs,
		invalidIf(HasClusterIP(spec) && HasClusterIP(old) && spec.ClusterIP != old.ClusterIP, address, spec.ClusterIPs, once),
		invalidIf(HasNodePorts(spec) && spec.ClusterIP == corev1.ClusterIPNone, address, spec.ClusterIP, "may not be set to 'None' for "+string(spec.Type)+" services"),
		forbiddenIf(!HasClusterIP(spec) && spec.ClusterIP != "", inSpec("clusterIPs"), "may not be set for ExternalName services"),
		invalidIf(!isExternal(spec) && spec.ExternalTrafficPolicy != "", inSpec("externalTrafficPolicy"), spec.ExternalTrafficPolicy,
			"may only be set for externally-accessible services"),
		invalidIf(bothBalance && *cmp.Or(spec.LoadBalancerClass, new("")) != *cmp.Or(old.LoadBalancerClass, new("")),
			inSpec("loadBalancerClass"), spec.LoadBalancerClass, once),
		forbiddenIf(HasHealthCheckPort(spec) && HasHealthCheckPort(old) && spec.HealthCheckNodePort != old.HealthCheckNodePort,
			inSpec("healthCheckNodePort"), "field is immutable"),
	)
}
