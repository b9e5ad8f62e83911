package nodes_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/nodes"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

func TestNodeController(t *testing.T) {
	c := start(t, devcluster.Options{WithoutNodes: true, WithoutControllers: []string{"node-lifecycle-controller", "taint-eviction-controller"}})
	if list, err := c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) > 0 {
		t.Fatalf("got nodes %v, %v in a cluster without nodes", list, err)
	}
	simulation, err := nodes.Start(t.Context(), c.Config(), nodes.Options{
		Monitor: true, Evict: true, Heartbeat: time.Second, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	harness.Must(t, err)
	defer simulation.Stop()

	t.Run("the Pods of a silent node are replaced elsewhere", func(t *testing.T) {
		const replicas = 2 * nodes.Count
		c.createReplicaSet(t, "web", replicas, corev1.Toleration{
			Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1)),
		})
		c.awaitPods(t, "web", replicas, ready)
		c.createPod(t, "patient", func(spec *corev1.PodSpec) { spec.NodeName = "node-1" }) // tolerates five minutes by default
		c.awaitPods(t, "patient", 1, ready)

		c.setStopped(t, "node-1", true)
		c.awaitNode(t, "node-1", corev1.ConditionUnknown, corev1.TaintNodeUnreachable+":NoExecute", corev1.TaintNodeUnreachable+":NoSchedule")
		c.awaitPods(t, "web", replicas, func(pod corev1.Pod) bool { return ready(pod) && pod.Spec.NodeName != "node-1" })
		c.awaitPods(t, "web", 2, func(pod corev1.Pod) bool {
			return terminating(pod) && pod.Spec.NodeName == "node-1" && condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
		})
		c.awaitPods(t, "patient", 1, func(pod corev1.Pod) bool { return !ready(pod) && !terminating(pod) })

		c.setStopped(t, "node-1", false)
		c.awaitNode(t, "node-1", corev1.ConditionTrue)
		c.awaitPods(t, "patient", 1, ready)
		c.awaitPods(t, "web", 0, terminating)
	})

	t.Run("a user's taint evicts those that do not tolerate it", func(t *testing.T) {
		for name, seconds := range map[string]*int64{"briefly": new(int64(1)), "ages": new(int64(1 << 62)), "always": nil} {
			c.createPod(t, name, func(spec *corev1.PodSpec) {
				spec.NodeName = "node-1"
				spec.Tolerations = []corev1.Toleration{{Key: "drain", Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds}}
			})
		}
		c.patchNode(t, "node-1", `{"spec":{"taints":[{"key":"drain","effect":"NoExecute"}]}}`)
		c.awaitPods(t, "patient", 0, exists)
		c.awaitPods(t, "briefly", 0, exists)
		c.awaitPods(t, "ages", 1, ready)
		c.awaitPods(t, "always", 1, ready)
	})

	t.Run("a deleted Pod that a finalizer keeps shows that it ended", func(t *testing.T) {
		pod := c.awaitPods(t, "always", 1, ready)[0]
		pod.Finalizers = []string{"example.com/keep"}
		_, err := c.CoreV1().Pods(namespace).Update(t.Context(), &pod, metav1.UpdateOptions{})
		harness.Must(t, err)
		harness.Must(t, c.CoreV1().Pods(namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
		c.awaitPods(t, "always", 1, func(pod corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodFailed && *pod.DeletionGracePeriodSeconds == 0
		})
	})
}

func TestNodeControllerStandsInForUpstream(t *testing.T) {
	c := start(t, devcluster.Options{WithoutControllers: []string{"node-lifecycle-controller", "taint-eviction-controller"}})
	c.createPod(t, "evicted", func(spec *corev1.PodSpec) { spec.NodeName = "node-1" })
	c.patchNode(t, "node-1", `{"spec":{"taints":[{"key":"drain","effect":"NoExecute"},{"key":"node.kubernetes.io/not-ready","effect":"NoSchedule"}]}}`)
	c.awaitNode(t, "node-1", corev1.ConditionTrue, "drain:NoExecute")
	c.awaitPods(t, "evicted", 0, exists)
}

// testUpstreamEvicts needs upstream's controllers. Ours would date the taint before it evicted.
func (c cluster) testUpstreamEvicts(t *testing.T) {
	c.createPod(t, "evicted", func(spec *corev1.PodSpec) { spec.NodeName = "node-3" })
	c.awaitPods(t, "evicted", 1, ready)
	c.patchNode(t, "node-3", `{"spec":{"taints":[{"key":"drain","effect":"NoExecute"}]}}`)
	c.awaitPods(t, "evicted", 0, exists)
	node, err := c.CoreV1().Nodes().Get(t.Context(), "node-3", metav1.GetOptions{})
	harness.Must(t, err)
	if taints := node.Spec.Taints; len(taints) != 1 || taints[0].TimeAdded != nil {
		t.Errorf("got taints %v, want the one that was set", taints)
	}
	c.patchNode(t, "node-3", `{"spec":{"taints":null}}`)
}

// awaitNode waits until the node has that readiness, and exactly those taints in sorted order.
func (c cluster) awaitNode(t *testing.T, name string, readiness corev1.ConditionStatus, taints ...string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		node, err := c.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, taint := range node.Spec.Taints {
			got = append(got, taint.ToString())
		}
		slices.Sort(got)
		if !slices.Equal(got, taints) || !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == readiness
		}) {
			return fmt.Errorf("%s has taints %v and conditions %v", name, got, node.Status.Conditions)
		}
		return nil
	})
}
