package main

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// runScenarios checks what any ReplicaSet controller must do.
func runScenarios(t *testing.T, cfg *rest.Config) {
	for title, scenario := range map[string]func(world){
		"scales":                         scales,
		"replaces lost Pods":             replacesLostPods,
		"adopts only matching orphans":   adopts,
		"releases a relabelled Pod":      releases,
		"deletes the least useful first": ranksPods,
		"honours minReadySeconds":        honoursMinReadySeconds,
		"reports a refused Pod":          reportsFailure,
		"cascades or orphans":            cascadesOrOrphans,
		"carries a Deployment's rollout": carriesRollout,
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			scenario(newWorld(t, cfg))
		})
	}
}

func scales(w world) {
	w.create(replicaSet(0))
	for _, n := range []int{3, 5, 1, 0} {
		w.scale(n)
		w.awaitStatus(healthy(int32(n)))
		w.awaitPods(n)
	}
}

func replacesLostPods(w world) {
	w.create(replicaSet(3))
	w.awaitStatus(healthy(3))
	first := w.awaitPods(3)
	w.patchPod(first[0], `{"status":{"phase":"Failed"}}`, "status")
	w.awaitPods(4) // the failed one stays, and does not count
	w.OK(w.pods.Delete(w.Context(), first[1], metav1.DeleteOptions{}))
	w.Eventually(func() error {
		if now := w.awaitPods(4); slices.Contains(now, first[1]) {
			return fmt.Errorf("%s is still among %v", first[1], now)
		}
		return w.checkStatus(healthy(3))
	})
}

func adopts(w world) {
	owner, err := w.client.CoreV1().ConfigMaps(w.NS).Create(w.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	w.OK(err)
	taken, unrelated := orphan("taken"), orphan("unrelated")
	taken.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	unrelated.Labels = nil
	w.create(replicaSet(1))
	w.awaitStatus(healthy(1))
	w.createPod(taken)
	w.createPod(unrelated)

	// The orphan is one too many, and the cheapest, so adopting it shows as its deletion.
	surplus := orphan("surplus")
	surplus.Annotations = map[string]string{corev1.PodDeletionCost: "-1"}
	w.createPod(surplus)
	w.awaitPods(1, "taken", "unrelated")

	// This one is dearer than the ReplicaSet's own, and takes its place.
	dear := orphan("dear")
	dear.Labels, dear.Annotations = nil, map[string]string{corev1.PodDeletionCost: "1"}
	w.createPod(dear)
	w.Eventually(func() error {
		pod, err := w.pods.Get(w.Context(), "dear", metav1.GetOptions{})
		if err == nil && pod.Status.Phase != corev1.PodRunning {
			return fmt.Errorf("the Pod is %s", pod.Status.Phase)
		}
		return err
	})
	w.patchPod("dear", `{"metadata":{"labels":{"app":"web"}}}`)
	w.awaitStatus(counts{replicas: 1, labeled: 0, ready: 1, available: 1})
	if got := w.awaitPods(1, "taken", "unrelated"); got[0] != "dear" {
		w.Errorf("got %v, want the adopted Pod", got)
	}
}

func releases(w world) {
	w.create(replicaSet(2))
	stray := w.awaitPods(2)[0]
	w.patchPod(stray, `{"metadata":{"labels":{"app":"debug"}}}`)
	w.awaitPods(2, stray)
	w.awaitStatus(healthy(2))
}

func ranksPods(w world) {
	w.create(replicaSet(2))
	w.awaitStatus(healthy(2))
	ready := w.awaitPods(2)
	w.patchPod(ready[0], fmt.Sprintf(`{"metadata":{"annotations":{%q:"5"}}}`, corev1.PodDeletionCost))
	w.patch(`{"spec":{"replicas":3,"template":{"spec":{"schedulerName":"none"}}}}`)
	w.awaitStatus(counts{replicas: 3, labeled: 3, ready: 2, available: 2})
	for _, n := range []int{2, 1} {
		w.scale(n)
		if got := w.awaitPods(n); !slices.Equal(got, ready[:n]) {
			w.Fatalf("got %v, want %v", got, ready[:n])
		}
	}
}

func honoursMinReadySeconds(w world) {
	rs := replicaSet(1)
	rs.Spec.MinReadySeconds = 3600
	w.create(rs)
	w.awaitStatus(counts{replicas: 1, labeled: 1, ready: 1})
	w.patch(`{"spec":{"minReadySeconds":3}}`)
	w.awaitStatus(healthy(1))
}

func reportsFailure(w world) {
	quotas := w.client.CoreV1().ResourceQuotas(w.NS)
	_, err := quotas.Create(w.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
	}, metav1.CreateOptions{})
	w.OK(err)
	w.Eventually(func() error {
		quota, err := quotas.Get(w.Context(), "pods", metav1.GetOptions{})
		if err == nil && len(quota.Status.Used) == 0 {
			return fmt.Errorf("the quota is not in force: %v", quota.Status)
		}
		return err
	})
	w.create(replicaSet(2))
	w.awaitStatus(counts{replicas: 1, labeled: 1, ready: 1, available: 1, failure: "FailedCreate"})
	w.OK(quotas.Delete(w.Context(), "pods", metav1.DeleteOptions{}))
	w.awaitStatus(healthy(2))
}

func cascadesOrOrphans(w world) {
	w.create(replicaSet(2))
	w.awaitStatus(healthy(2))
	pods := w.awaitPods(2)
	w.deleteLeavingPods()
	w.awaitPods(0, pods...)

	w.create(replicaSet(2))
	if got := w.awaitPods(2); !slices.Equal(got, pods) {
		w.Errorf("the successor has %v, want %v", got, pods)
	}
	w.OK(w.sets.Delete(w.Context(), name, metav1.DeleteOptions{}))
	w.awaitPods(0)
}

func (w world) deleteLeavingPods() {
	w.Helper()
	w.OK(w.sets.Delete(w.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	w.Eventually(func() error {
		list, err := w.sets.List(w.Context(), metav1.ListOptions{})
		if err == nil && len(list.Items) > 0 {
			return fmt.Errorf("the ReplicaSet still has finalizers %v", list.Items[0].Finalizers)
		}
		return err
	})
}

func carriesRollout(w world) {
	spec, deployments := replicaSet(3).Spec, w.client.AppsV1().Deployments(w.NS)
	_, err := deployments.Create(w.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: spec.Replicas, Selector: spec.Selector, Template: spec.Template},
	}, metav1.CreateOptions{})
	w.OK(err)
	for _, image := range []string{"web:1", "web:2"} {
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":%q}]`, image)
		_, err := deployments.Patch(w.Context(), name, types.JSONPatchType, patch, metav1.PatchOptions{})
		w.OK(err)
		w.Eventually(func() error {
			d, err := deployments.Get(w.Context(), name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if s := d.Status; s.ObservedGeneration != d.Generation || s.Replicas != 3 || s.UpdatedReplicas != 3 || s.AvailableReplicas != 3 {
				return fmt.Errorf("%s has not rolled out: %v", image, s)
			}
			return nil
		})
		for _, podName := range w.awaitPods(3) {
			pod, err := w.pods.Get(w.Context(), podName, metav1.GetOptions{})
			w.OK(err)
			if got := pod.Spec.Containers[0].Image; got != image {
				w.Errorf("%s runs %s, want %s", podName, got, image)
			}
		}
	}
}
