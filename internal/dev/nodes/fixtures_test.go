package nodes_test

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/nodes"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

const namespace = metav1.NamespaceDefault

// A cluster is observed through client-go, so that the tests do not rest on what they test.
type cluster struct {
	*devcluster.Cluster
	*kubernetes.Clientset
}

func start(t *testing.T, opts devcluster.Options) cluster {
	t.Helper()
	c := harness.Private(t, opts)
	return cluster{c, kubernetes.NewForConfigOrDie(c.Config())}
}

func template(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}},
	}
}

func selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: template(app).Labels}
}

func (c cluster) createPod(t *testing.T, name string, change func(*corev1.PodSpec)) {
	t.Helper()
	from := template(name)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: from.Labels}, Spec: from.Spec}
	change(&pod.Spec)
	_, err := c.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	harness.Must(t, err)
}

func (c cluster) createReplicaSet(t *testing.T, app string, replicas int32, tolerations ...corev1.Toleration) {
	t.Helper()
	rs := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector(app), Template: template(app)},
	}
	rs.Spec.Template.Spec.Tolerations = tolerations
	_, err := c.AppsV1().ReplicaSets(namespace).Create(t.Context(), rs, metav1.CreateOptions{})
	harness.Must(t, err)
}

// awaitPods waits until exactly want of the app's Pods pass test, and returns those.
func (c cluster) awaitPods(t *testing.T, app string, want int, test func(corev1.Pod) bool) (pods []corev1.Pod) {
	t.Helper()
	testenv.Eventually(t, func() error {
		list, err := c.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(slices.Clone(list.Items), func(pod corev1.Pod) bool { return !test(pod) })
		if len(pods) != want {
			return fmt.Errorf("%d of the %d Pods of %s pass, want %d: %.2000v", len(pods), len(list.Items), app, want, fmt.Sprint(list.Items))
		}
		return nil
	})
	return pods
}

func condition(pod corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func exists(corev1.Pod) bool { return true }

func terminating(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func ready(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue && !terminating(pod)
}

func (c cluster) patchNode(t *testing.T, name, patch string) {
	t.Helper()
	_, err := c.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	harness.Must(t, err)
}

func (c cluster) setStopped(t *testing.T, node string, stopped bool) {
	t.Helper()
	c.patchNode(t, node, fmt.Sprintf(`{"metadata":{"annotations":{%q:"%t"}}}`, nodes.StoppedAnnotation, stopped))
}
