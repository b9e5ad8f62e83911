package main

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/test/harness"
)

// name is that of each test's ReplicaSet, and the value of its label "app".
const name = "web"

// A world is one test's namespace. It is observed through client-go, so that
// the scenarios say the same about any controller.
type world struct {
	*harness.Env
	client *kubernetes.Clientset
	pods   coreclient.PodInterface
	sets   appsclient.ReplicaSetInterface
}

func newWorld(t *testing.T, cfg *rest.Config) world {
	t.Helper()
	e, client := harness.New(t, cfg, harness.Options{}), kubernetes.NewForConfigOrDie(cfg)
	return world{Env: e, client: client, pods: client.CoreV1().Pods(e.NS), sets: client.AppsV1().ReplicaSets(e.NS)}
}

func replicaSet(replicas int32) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.ReplicaSetSpec{
		Replicas: &replicas,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name, "tier": "front"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "web:1"}}},
		},
	}}
}

// orphan returns a Pod that matches the selector, but lacks one of the template's labels.
func orphan(podName string) *corev1.Pod {
	spec := replicaSet(0).Spec
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: podName, Labels: spec.Selector.MatchLabels}, Spec: spec.Template.Spec}
}

func (w world) create(rs *appsv1.ReplicaSet) {
	w.Helper()
	_, err := w.sets.Create(w.Context(), rs, metav1.CreateOptions{})
	w.OK(err)
}

func (w world) createPod(pod *corev1.Pod) {
	w.Helper()
	_, err := w.pods.Create(w.Context(), pod, metav1.CreateOptions{})
	w.OK(err)
}

func (w world) patch(format string, args ...any) {
	w.Helper()
	_, err := w.sets.Patch(w.Context(), name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	w.OK(err)
}

func (w world) scale(replicas int) {
	w.Helper()
	w.patch(`{"spec":{"replicas":%d}}`, replicas)
}

func (w world) patchPod(podName, patch string, subresource ...string) {
	w.Helper()
	_, err := w.pods.Patch(w.Context(), podName, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	w.OK(err)
}

// counts are the numbers in a ReplicaSet's status, and the reason of its ReplicaFailure condition.
type counts struct {
	replicas, labeled, ready, available, terminating int32
	failure                                          string
}

func healthy(n int32) counts { return counts{replicas: n, labeled: n, ready: n, available: n} }

func (w world) checkStatus(want counts) error {
	rs, err := w.sets.Get(w.Context(), name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	s := rs.Status
	got := counts{replicas: s.Replicas, labeled: s.FullyLabeledReplicas, ready: s.ReadyReplicas, available: s.AvailableReplicas}
	if s.TerminatingReplicas != nil {
		got.terminating = *s.TerminatingReplicas
	}
	for _, c := range s.Conditions {
		got.failure = c.Reason
	}
	if got != want || s.ObservedGeneration != rs.Generation {
		return fmt.Errorf("got %+v at generation %d, want %+v at %d", got, s.ObservedGeneration, want, rs.Generation)
	}
	return nil
}

func (w world) awaitStatus(want counts) {
	w.Helper()
	w.Eventually(func() error { return w.checkStatus(want) })
}

// awaitPods waits until the ReplicaSet controls exactly ours Pods, and the
// namespace's other Pods are exactly those named. It returns the names of the former.
func (w world) awaitPods(ours int, others ...string) (names []string) {
	w.Helper()
	w.Eventually(func() error {
		list, err := w.pods.List(w.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var rest []string
		names = nil
		for _, pod := range list.Items {
			if ref := metav1.GetControllerOf(&pod); ref != nil && ref.Kind == "ReplicaSet" {
				names = append(names, pod.Name)
			} else {
				rest = append(rest, pod.Name)
			}
		}
		if len(names) != ours || !slices.Equal(rest, others) {
			return fmt.Errorf("got Pods %v and others %v, want %d and %v", names, rest, ours, others)
		}
		return nil
	})
	return names
}
