package nodes_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/nodes"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

func TestNodes(t *testing.T) {
	saved := devcluster.Options{Dir: t.TempDir()}
	c := start(t, saved)

	t.Run("nodes are on loopback and take Pods from the start", c.testRegistration)
	t.Run("Pods spread, turn Ready and go", c.testPodLifecycle)
	t.Run("a readiness gate holds a Pod back", c.testReadinessGate)
	t.Run("a Job completes", c.testJob)
	t.Run("a StatefulSet gets volumes, which go with their claims", c.testStatefulSet)
	t.Run("requests are not overcommitted", c.testRequests)
	t.Run("selectors, taints and claims hold Pods back", c.testObstacles)
	t.Run("eviction is left to upstream's controller", c.testUpstreamEvicts)

	t.Run("an API server restart is ridden out", func(t *testing.T) {
		harness.Must(t, c.RestartAPIServer(t.Context()))
		c.createPod(t, "restarted", func(*corev1.PodSpec) {})
		c.awaitPods(t, "restarted", 1, ready)
	})

	c.patchNode(t, "node-1", `{"spec":{"unschedulable":true}}`)
	harness.Must(t, c.Stop())
	t.Run("a saved cluster reopens", func(t *testing.T) {
		c := start(t, saved)
		c.createReplicaSet(t, "reopened", 20)
		for _, pod := range c.awaitPods(t, "reopened", 20, ready) {
			if pod.Spec.NodeName == "node-1" {
				t.Errorf("%s is on the node that was cordoned", pod.Name)
			}
		}
		c.checkAddresses(t)
	})
}

func (c cluster) testRegistration(t *testing.T) {
	list, err := c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	if len(list.Items) != nodes.Count {
		t.Fatalf("got %d nodes, want %d", len(list.Items), nodes.Count)
	}
	for _, node := range list.Items {
		if len(node.Spec.Taints) > 0 || len(node.Status.Addresses) != 1 || !netip.MustParseAddr(node.Status.Addresses[0].Address).IsLoopback() {
			t.Errorf("%s has taints %v and addresses %v", node.Name, node.Spec.Taints, node.Status.Addresses)
		}
	}
}

func (c cluster) testPodLifecycle(t *testing.T) {
	c.createReplicaSet(t, "web", 10*nodes.Count)
	perNode := map[string]int{}
	for _, pod := range c.awaitPods(t, "web", 10*nodes.Count, ready) {
		perNode[pod.Spec.NodeName]++
	}
	for node, count := range perNode {
		if count != 10 {
			t.Errorf("%s has %d Pods, want 10", node, count)
		}
	}
	c.checkAddresses(t)
	harness.Must(t, c.AppsV1().ReplicaSets(namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	c.awaitPods(t, "web", 0, exists)
	c.createReplicaSet(t, "kept", 2) // holds addresses when the cluster reopens
	c.awaitPods(t, "kept", 2, ready)
}

func (c cluster) checkAddresses(t *testing.T) {
	t.Helper()
	list, err := c.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
	harness.Must(t, err)
	holders := map[string]string{"": "no Pod"}
	for _, pod := range list.Items {
		if other, taken := holders[pod.Status.PodIP]; taken {
			t.Errorf("%s has the address %q of %s", pod.Name, pod.Status.PodIP, other)
		}
		holders[pod.Status.PodIP] = pod.Name
	}
}

func (c cluster) testReadinessGate(t *testing.T) {
	c.createPod(t, "gated", func(spec *corev1.PodSpec) {
		spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/open"}}
		spec.InitContainers = []corev1.Container{{Name: "init", Image: "init"}}
	})
	pod := c.awaitPods(t, "gated", 1, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })[0]
	if ready(pod) || pod.Status.InitContainerStatuses[0].State.Terminated == nil {
		t.Fatalf("got %v, want an initialized Pod that is not ready", pod.Status)
	}
	open := []byte(`{"status":{"conditions":[{"type":"example.com/open","status":"True"}]}}`)
	_, err := c.CoreV1().Pods(namespace).Patch(t.Context(), "gated", types.StrategicMergePatchType, open, metav1.PatchOptions{}, "status")
	harness.Must(t, err)
	c.awaitPods(t, "gated", 1, ready)
}

func (c cluster) testJob(t *testing.T) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job"}, Spec: batchv1.JobSpec{Template: template("job")}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	jobs := c.BatchV1().Jobs(namespace)
	_, err := jobs.Create(t.Context(), job, metav1.CreateOptions{})
	harness.Must(t, err)
	c.awaitPods(t, "job", 1, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	testenv.Eventually(t, func() error {
		job, err := jobs.Get(t.Context(), "job", metav1.GetOptions{})
		if err == nil && job.Status.CompletionTime == nil {
			return fmt.Errorf("the Job is not complete: %v", job.Status)
		}
		return err
	})
	harness.Must(t, jobs.Delete(t.Context(), "job", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	c.awaitPods(t, "job", 0, exists)
}

func (c cluster) testStatefulSet(t *testing.T) {
	_, err := c.AppsV1().StatefulSets(namespace).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(2)), Selector: selector("db"), Template: template("db"),
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{newClaim("data")},
		},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	c.awaitPods(t, "db", 2, ready)
	awaitVolumes := func(want int) {
		t.Helper()
		testenv.Eventually(t, func() error {
			list, err := c.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
			if err != nil {
				return err
			}
			for _, volume := range list.Items {
				if volume.Status.Phase != corev1.VolumeBound {
					return fmt.Errorf("%s is %s", volume.Name, volume.Status.Phase)
				}
			}
			if len(list.Items) != want {
				return fmt.Errorf("got %d volumes, want %d", len(list.Items), want)
			}
			return nil
		})
	}
	awaitVolumes(2)

	harness.Must(t, c.AppsV1().StatefulSets(namespace).Delete(t.Context(), "db", metav1.DeleteOptions{}))
	c.awaitPods(t, "db", 0, exists)
	harness.Must(t, c.CoreV1().PersistentVolumeClaims(namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	awaitVolumes(0) // a volume is released only once its claim has gone
}

func newClaim(name string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func unschedulable(why string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool {
		c := condition(pod, corev1.PodScheduled)
		return c.Reason == corev1.PodReasonUnschedulable && strings.Contains(c.Message, why)
	}
}

func (c cluster) testRequests(t *testing.T) {
	large := func(spec *corev1.PodSpec) {
		spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200")}
	}
	for i := range nodes.Count {
		c.createPod(t, fmt.Sprint("large-", i), large)
	}
	c.createPod(t, "large-last", large)
	c.awaitPods(t, "large-last", 1, unschedulable("3 with insufficient cpu"))
	harness.Must(t, c.CoreV1().Pods(namespace).Delete(t.Context(), "large-0", metav1.DeleteOptions{}))
	c.awaitPods(t, "large-last", 1, ready)
}

func (c cluster) testObstacles(t *testing.T) {
	picky := func(spec *corev1.PodSpec) { spec.NodeSelector = map[string]string{"disk": "fast"} }
	c.createPod(t, "picky", picky)
	c.awaitPods(t, "picky", 1, unschedulable("3 not matching the node selector"))

	c.patchNode(t, "node-2", `{"metadata":{"labels":{"disk":"fast"}},"spec":{"taints":[{"key":"reserved","effect":"NoSchedule"}]}}`)
	c.awaitPods(t, "picky", 1, unschedulable("1 with the untolerated taint reserved"))
	c.createPod(t, "tolerant", func(spec *corev1.PodSpec) {
		picky(spec)
		spec.Tolerations = []corev1.Toleration{{Key: "reserved", Operator: corev1.TolerationOpExists}}
	})
	c.awaitPods(t, "tolerant", 1, ready)
	c.patchNode(t, "node-2", `{"spec":{"taints":null}}`)
	if node := c.awaitPods(t, "picky", 1, ready)[0].Spec.NodeName; node != "node-2" {
		t.Errorf("the Pod is on %s, want node-2", node)
	}

	c.createPod(t, "claimant", func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "late"},
		}}}
	})
	c.awaitPods(t, "claimant", 1, unschedulable(`"late" does not exist`))
	_, err := c.CoreV1().PersistentVolumeClaims(namespace).Create(t.Context(), new(newClaim("late")), metav1.CreateOptions{})
	harness.Must(t, err)
	c.awaitPods(t, "claimant", 1, ready)
}
