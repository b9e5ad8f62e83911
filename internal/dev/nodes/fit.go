package nodes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resources "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// A host is a node, and what its Pods request.
type host struct {
	node      *corev1.Node
	requested corev1.ResourceList
	pods      int
}

func newHost(node *corev1.Node, pods []*corev1.Pod) *host {
	h := &host{node: node, requested: corev1.ResourceList{}}
	for _, pod := range pods {
		h.admit(pod)
	}
	return h
}

func (h *host) admit(pod *corev1.Pod) {
	h.pods++
	for name, amount := range requests(pod) {
		amount.Add(h.requested[name])
		h.requested[name] = amount
	}
}

func requests(pod *corev1.Pod) corev1.ResourceList {
	list := resources.PodRequests(pod, resources.PodResourcesOptions{})
	list[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return list
}

// choose returns the host with the fewest Pods of those that can take pod, or else why none can.
func choose(pod *corev1.Pod, hosts []*host) (best *host, obstacle string) {
	refusals := map[string]int{}
	for _, h := range hosts {
		if why := h.refusal(pod); why != "" {
			refusals[why]++
		} else if best == nil || h.pods < best.pods {
			best = h
		}
	}
	if best != nil {
		return best, ""
	}
	parts := []string{fmt.Sprintf("0/%d nodes are available", len(hosts))}
	for _, why := range slices.Sorted(maps.Keys(refusals)) {
		parts = append(parts, fmt.Sprintf("%d %s", refusals[why], why))
	}
	return nil, strings.Join(parts, "; ")
}

// refusal says why h cannot take pod, if it cannot.
func (h *host) refusal(pod *corev1.Pod) string {
	if h.node.Spec.Unschedulable && toleration(pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) == nil {
		return "cordoned"
	}
	for _, taint := range h.node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && toleration(pod, taint) == nil {
			return "with the untolerated taint " + taint.Key
		}
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(h.node); !matches { // a malformed term matches nothing
		return "not matching the node selector or affinity"
	}
	wanted := requests(pod)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		total := wanted[name]
		if total.IsZero() {
			continue
		}
		if total.Add(h.requested[name]); total.Cmp(h.node.Status.Allocatable[name]) > 0 {
			return "with insufficient " + string(name)
		}
	}
	return ""
}

// toleration returns the first of pod's tolerations that covers taint, or nil.
func toleration(pod *corev1.Pod, taint corev1.Taint) *corev1.Toleration {
	const withComparisons = true // the server refuses Lt and Gt where they are off
	for i := range pod.Spec.Tolerations {
		if t := &pod.Spec.Tolerations[i]; t.ToleratesTaint(logr.Discard(), &taint, withComparisons) {
			return t
		}
	}
	return nil
}
