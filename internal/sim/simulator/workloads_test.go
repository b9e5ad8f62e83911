package simulator_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle/internal/sim/simulator"
)

const newImage = `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"web:2"}]}}}}`

var webKey = types.NamespacedName{Namespace: "default", Name: "web"}

func webTemplate() (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": "web"}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "web:1"}}},
	}
}

// after lets d pass, and compares what describe then says.
func after(t *testing.T, d time.Duration, describe func() string, want string) {
	t.Helper()
	if pass(d); describe() != want {
		t.Fatalf("got %q, want %q", describe(), want)
	}
}

func TestADeploymentRollsOutOrMissesItsDeadline(t *testing.T) {
	simulate(t, simulator.Options{}, func(t *testing.T, s *simulator.Server, client kubernetes.Interface) {
		deployments := client.AppsV1().Deployments("default")
		status := func() string {
			d, err := deployments.Get(t.Context(), "web", metav1.GetOptions{})
			check(t, err)
			text := fmt.Sprintf("generation %d: %d, %d updated, %d ready", d.Status.ObservedGeneration, d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.ReadyReplicas)
			for _, c := range d.Status.Conditions {
				if c.Type == appsv1.DeploymentProgressing {
					text += ", " + c.Reason
				}
			}
			return text
		}
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(3))}}
		d.Spec.Selector, d.Spec.Template = webTemplate()
		_, err := deployments.Create(t.Context(), d, metav1.CreateOptions{})
		check(t, err)
		after(t, 0, status, "generation 0: 0, 0 updated, 0 ready")
		after(t, time.Minute, status, "generation 1: 3, 3 updated, 3 ready, NewReplicaSetAvailable")

		_, err = deployments.Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(newImage), metav1.PatchOptions{})
		check(t, err)
		s.FailWorkload("Deployment", webKey, true)
		after(t, time.Minute, status, "generation 2: 4, 1 updated, 3 ready, ReplicaSetUpdated")
		after(t, 10*time.Minute, status, "generation 2: 4, 1 updated, 3 ready, ProgressDeadlineExceeded")
		s.FailWorkload("Deployment", webKey, false)
		after(t, time.Minute, status, "generation 2: 3, 3 updated, 3 ready, NewReplicaSetAvailable")
	})
}

func TestAStatefulSetRollsOutFromTheTopAndStopsAtABadPod(t *testing.T) {
	simulate(t, simulator.Options{}, func(t *testing.T, s *simulator.Server, client kubernetes.Interface) {
		sets := client.AppsV1().StatefulSets("default")
		status := func() string {
			set, err := sets.Get(t.Context(), "web", metav1.GetOptions{})
			check(t, err)
			pods, err := client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
			check(t, err)
			text := fmt.Sprintf("%d ready, rolled out: %t,", set.Status.ReadyReplicas, set.Status.CurrentRevision == set.Status.UpdateRevision)
			for _, pod := range pods.Items {
				text += " " + pod.Spec.Containers[0].Image
			}
			return text
		}
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3))}}
		set.Spec.Selector, set.Spec.Template = webTemplate()
		_, err := sets.Create(t.Context(), set, metav1.CreateOptions{})
		check(t, err)
		after(t, time.Minute, status, "3 ready, rolled out: true, web:1 web:1 web:1")

		_, err = sets.Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(newImage), metav1.PatchOptions{})
		check(t, err)
		s.FailWorkload("StatefulSet", webKey, true)
		after(t, time.Minute, status, "2 ready, rolled out: false, web:1 web:1 web:2")
		s.FailWorkload("StatefulSet", webKey, false)
		after(t, time.Minute, status, "3 ready, rolled out: true, web:2 web:2 web:2")

		_, err = sets.Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec":{"replicas":1}}`), metav1.PatchOptions{}, "scale")
		check(t, err)
		after(t, time.Minute, status, "1 ready, rolled out: true, web:2")
	})
}

func TestAJobCompletesOrFails(t *testing.T) {
	for failing, want := range map[bool]string{false: "1 succeeded, 0 failed, SuccessCriteriaMet Complete", true: "0 succeeded, 7 failed, FailureTarget Failed"} {
		simulate(t, simulator.Options{}, func(t *testing.T, s *simulator.Server, client kubernetes.Interface) {
			s.FailWorkload("Job", webKey, failing)
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
			_, job.Spec.Template = webTemplate()
			_, err := client.BatchV1().Jobs("default").Create(t.Context(), job, metav1.CreateOptions{})
			check(t, err)
			after(t, time.Minute, func() string {
				job, err := client.BatchV1().Jobs("default").Get(t.Context(), "web", metav1.GetOptions{})
				check(t, err)
				text := fmt.Sprintf("%d succeeded, %d failed,", job.Status.Succeeded, job.Status.Failed)
				for _, c := range job.Status.Conditions {
					text += " " + string(c.Type)
				}
				return text
			}, want)
		})
	}
}
