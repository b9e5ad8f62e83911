package standins

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

func templateHash(template *corev1.PodTemplateSpec) string {
	data, _ := template.Marshal() // it has been stored, so it encodes
	hash := fnv.New32a()
	hash.Write(data)
	return rand.SafeEncodeString(fmt.Sprint(hash.Sum32()))
}

func latestRevision(set *appsv1.StatefulSet) string {
	return set.Name + "-" + templateHash(&set.Spec.Template)
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

// A setStep is one step of one StatefulSet.
type setStep struct {
	*Controllers
	set             *appsv1.StatefulSet
	podKind         *kinds.Kind
	pods            map[int]*corev1.Pod // by ordinal
	current, latest string              // revisions
}

func (c *Controllers) runStatefulSets() {
	k, sets := list[*appsv1.StatefulSet](c, appsv1.GroupName, "statefulsets")
	for _, set := range sets {
		s := setStep{Controllers: c, set: set, latest: latestRevision(set)}
		s.current = cmp.Or(set.Status.CurrentRevision, s.latest)
		c.templates[s.latest] = &set.Spec.Template
		if set.DeletionTimestamp == nil {
			s.findPods()
			s.advance()
		}
		s.findPods()
		change(c, toStatus(k), set, s.report)
	}
}

// findPods also adopts those that an earlier StatefulSet of the same name left behind.
func (s *setStep) findPods() {
	k, pods := list[*corev1.Pod](s.Controllers, corev1.GroupName, "pods")
	s.podKind, s.pods = k, map[int]*corev1.Pod{}
	for _, pod := range pods {
		suffix, named := strings.CutPrefix(pod.Name, s.set.Name+"-")
		ordinal, err := strconv.Atoi(suffix)
		if !named || err != nil || pod.Namespace != s.set.Namespace {
			continue
		}
		if metav1.IsControlledBy(pod, s.set) {
			s.pods[ordinal] = pod
		} else if s.mayAdopt(pod) {
			change(s.Controllers, toObject(k), pod, func(pod *corev1.Pod) { pod.OwnerReferences = append(pod.OwnerReferences, controllerRef(s.set)) })
			s.pods[ordinal] = pod
		}
	}
}

func (s *setStep) mayAdopt(pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(s.set.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels)) &&
		metav1.GetControllerOf(pod) == nil && pod.DeletionTimestamp == nil && s.set.DeletionTimestamp == nil
}

// advance creates missing Pods, deletes surplus ones, and then replaces outdated ones from the top down.
func (s *setStep) advance() {
	spec := s.set.Spec
	first := int(cmp.Or(spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
	end, partition := first+int(*spec.Replicas), first
	if rolling := spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		partition += int(*rolling.Partition)
	}
	inOrder := spec.PodManagementPolicy != appsv1.ParallelPodManagement
	healthy := func(pod *corev1.Pod) bool { return pod != nil && isReady(pod) && pod.DeletionTimestamp == nil }

	for _, ordinal := range slices.Sorted(maps.Keys(s.pods)) {
		s.applyRetention(s.pods[ordinal], ordinal < first || ordinal >= end)
	}
	for ordinal := first; ordinal < end; ordinal++ {
		pod := s.pods[ordinal]
		switch {
		case pod == nil && ordinal < partition && s.templates[s.current] != nil:
			s.createPod(ordinal, s.current)
		case pod == nil:
			s.createPod(ordinal, s.latest)
		case isFinished(pod):
			s.remove(s.podKind, pod, metav1.DeletePropagationBackground)
		}
		if inOrder && !healthy(pod) {
			return
		}
	}
	for _, ordinal := range slices.Backward(slices.Sorted(maps.Keys(s.pods))) {
		if ordinal < first || ordinal >= end {
			s.remove(s.podKind, s.pods[ordinal], metav1.DeletePropagationBackground)
			if inOrder {
				return
			}
		}
	}
	if spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return
	}
	for ordinal := end - 1; ordinal >= partition; ordinal-- {
		pod := s.pods[ordinal]
		if pod != nil && revisionOf(pod) != s.latest {
			s.remove(s.podKind, pod, metav1.DeletePropagationBackground)
			return
		}
		if !healthy(pod) {
			return
		}
	}
}

func (s *setStep) createPod(ordinal int, revision string) {
	name := fmt.Sprintf("%s-%d", s.set.Name, ordinal)
	if !s.createClaims(name) {
		return
	}
	pod := podFrom(s.templates[revision], s.set, name)
	pod.Labels = labels.Merge(pod.Labels, labels.Set{
		appsv1.StatefulSetPodNameLabel:  name,
		appsv1.PodIndexLabel:            strconv.Itoa(ordinal),
		appsv1.StatefulSetRevisionLabel: revision,
	})
	pod.Spec.Hostname, pod.Spec.Subdomain = name, s.set.Spec.ServiceName
	for _, claim := range s.set.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(claim, name)},
		}})
	}
	if s.create(s.podKind, pod) == nil {
		s.applyRetention(pod, false)
	}
}

func (s *setStep) report(set *appsv1.StatefulSet) {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           int32(len(s.pods)),
		CurrentRevision:    s.current,
		UpdateRevision:     s.latest,
		CollisionCount:     new(int32),
		Conditions:         set.Status.Conditions,
	}
	for _, pod := range s.pods {
		if isReady(pod) {
			status.ReadyReplicas++
			status.AvailableReplicas++
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == s.current {
			status.CurrentReplicas++
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == s.latest {
			status.UpdatedReplicas++
		}
	}
	if want := *set.Spec.Replicas; status.Replicas == want && status.UpdatedReplicas == want && status.ReadyReplicas == want {
		status.CurrentRevision, status.CurrentReplicas = s.latest, want
	}
	set.Status = status
}
