package standins

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

const sliceManager = "endpointslice-controller.k8s.io"

// runEndpointSlices lists the Pods of each Service that has a selector.
func (c *Controllers) runEndpointSlices() {
	_, services := list[*corev1.Service](c, corev1.GroupName, "services")
	_, pods := list[*corev1.Pod](c, corev1.GroupName, "pods")
	k, stored := list[*discoveryv1.EndpointSlice](c, discoveryv1.GroupName, "endpointslices")
	for _, service := range services {
		if len(service.Spec.Selector) == 0 || !kinds.HasClusterIP(&service.Spec) || service.DeletionTimestamp != nil {
			continue
		}
		unclaimed := map[string]*discoveryv1.EndpointSlice{}
		for _, slice := range stored {
			if slice.Labels[discoveryv1.LabelManagedBy] == sliceManager && metav1.IsControlledBy(slice, service) {
				unclaimed[slice.Name] = slice
			}
		}
		for _, want := range slicesOf(service, pods) {
			if have := unclaimed[want.Name]; have == nil {
				_ = c.create(k, want)
			} else {
				change(c, toObject(k), have, func(have *discoveryv1.EndpointSlice) {
					have.Labels, have.Ports, have.Endpoints = want.Labels, want.Ports, want.Endpoints
				})
			}
			delete(unclaimed, want.Name)
		}
		for _, name := range slices.Sorted(maps.Keys(unclaimed)) {
			c.remove(k, unclaimed[name], metav1.DeletePropagationBackground)
		}
	}
}

// slicesOf returns a slice for each set of ports that the Service's Pods have, or one empty slice.
func slicesOf(service *corev1.Service, pods []*corev1.Pod) (all []*discoveryv1.EndpointSlice) {
	add := func(ports []discoveryv1.EndpointPort) {
		prefix := service.Name + "-"
		slice := &discoveryv1.EndpointSlice{ObjectMeta: childOf(service, nthName(prefix, len(all))), AddressType: discoveryv1.AddressTypeIPv4, Ports: ports}
		slice.GenerateName = prefix
		slice.Labels = labels.Merge(service.Labels, labels.Set{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: sliceManager})
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			slice.Labels[corev1.IsHeadlessService] = ""
		}
		all = append(all, slice)
	}
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	for _, pod := range pods {
		if pod.Namespace != service.Namespace || pod.Status.PodIP == "" || isFinished(pod) || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		ports := portsOf(service, pod)
		i := slices.IndexFunc(all, func(slice *discoveryv1.EndpointSlice) bool { return equality.Semantic.DeepEqual(slice.Ports, ports) })
		if i < 0 {
			i = len(all)
			add(ports)
		}
		all[i].Endpoints = append(all[i].Endpoints, endpointOf(service, pod))
	}
	if len(all) == 0 {
		add(nil)
	}
	return all
}

// portsOf leaves out a port whose target is a name that the Pod lacks.
func portsOf(service *corev1.Service, pod *corev1.Pod) (ports []discoveryv1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		number := port.TargetPort.IntVal
		if port.TargetPort.Type == intstr.String {
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				for _, declared := range container.Ports {
					if declared.Name == port.TargetPort.StrVal && declared.Protocol == port.Protocol {
						number = declared.ContainerPort
					}
				}
			}
		}
		if number != 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &number, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

func endpointOf(service *corev1.Service, pod *corev1.Pod) discoveryv1.Endpoint {
	serving, terminating := isReady(pod), pod.DeletionTimestamp != nil
	endpoint := discoveryv1.Endpoint{
		Addresses:  []string{pod.Status.PodIP},
		Conditions: discoveryv1.EndpointConditions{Ready: new(service.Spec.PublishNotReadyAddresses || serving && !terminating), Serving: &serving, Terminating: &terminating},
		TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
	}
	if pod.Spec.NodeName != "" {
		endpoint.NodeName = new(pod.Spec.NodeName)
	}
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain == service.Name {
		endpoint.Hostname = new(pod.Spec.Hostname)
	}
	return endpoint
}
