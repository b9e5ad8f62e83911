package simulator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle/internal/sim/simulator"
)

const webPods = `selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "web:1"}]}}`

// namesOf returns a function that names the stored objects of a kind.
func namesOf(s *simulator.Server, kind string) func() string {
	return func() string {
		var names []string
		for _, obj := range s.Objects() {
			if obj.GetKind() == kind {
				names = append(names, obj.GetName())
			}
		}
		return strings.Join(names, " ")
	}
}

func TestAStatefulSetsClaimsFollowItsRetentionPolicy(t *testing.T) {
	const both = "data-web-0 data-web-1"
	for policy, want := range map[string][2]string{
		"{}":                    {both, both},
		"{whenScaled: Delete}":  {"data-web-0", "data-web-0"},
		"{whenDeleted: Delete}": {both, ""},
	} {
		simulate(t, simulator.Options{}, func(t *testing.T, s *simulator.Server, client kubernetes.Interface) {
			scale := func(replicas int) {
				apply(t, s, fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {replicas: %d, %s,
  persistentVolumeClaimRetentionPolicy: %s, volumeClaimTemplates: [{metadata: {name: data}}]}}`, replicas, webPods, policy))
			}
			claims := namesOf(s, "PersistentVolumeClaim")
			scale(2)
			after(t, time.Minute, claims, both)
			scale(1)
			after(t, time.Minute, claims, want[0])
			check(t, client.AppsV1().StatefulSets("default").Delete(t.Context(), "web", metav1.DeleteOptions{}))
			after(t, time.Minute, claims, want[1])
		})
	}
}

func TestAJobIsDefaultedAndGoesAfterItsTTL(t *testing.T) {
	simulate(t, simulator.Options{}, func(t *testing.T, s *simulator.Server, client kubernetes.Interface) {
		apply(t, s, `{apiVersion: batch/v1, kind: Job, metadata: {name: web}, spec: {ttlSecondsAfterFinished: 60}}`)
		job, err := client.BatchV1().Jobs("default").Get(t.Context(), "web", metav1.GetOptions{})
		if check(t, err); job.Spec.Parallelism == nil {
			t.Error("it has no parallelism")
		}
		after(t, 59*time.Second, namesOf(s, "Job"), "web")
		after(t, 2*time.Second, namesOf(s, "Job"), "")
	})
}

func TestEndpointsDependOnTheStateAndNotOnThePathToIt(t *testing.T) {
	endpoints := func(seed uint64, deletesAPod bool, sizes ...int) (found []string) {
		simulate(t, simulator.Options{Seed: seed}, func(t *testing.T, s *simulator.Server, client kubernetes.Interface) {
			apply(t, s, `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`)
			for _, size := range sizes {
				apply(t, s, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %d, %s}}`, size, webPods))
				pass(time.Minute)
			}
			if deletesAPod {
				check(t, client.CoreV1().Pods("default").Delete(t.Context(), strings.Fields(namesOf(s, "Pod")())[0], metav1.DeleteOptions{}))
				pass(time.Minute)
			}
			list, err := client.DiscoveryV1().EndpointSlices("default").List(t.Context(), metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=web"})
			check(t, err)
			for _, slice := range list.Items {
				for _, e := range slice.Endpoints {
					if *e.Conditions.Ready {
						found = append(found, fmt.Sprint(slice.Name, e.Addresses, e.TargetRef.Name))
					}
				}
			}
		})
		return found
	}
	direct := endpoints(1, false, 3)
	if winding := endpoints(2, false, 5, 1, 4, 3); len(direct) != 3 || !slices.Equal(direct, winding) {
		t.Errorf("got %q, and by another path %q", direct, winding)
	}
	if replaced := endpoints(1, true, 3); len(replaced) != 3 || slices.Contains(replaced, direct[0]) {
		t.Errorf("got %q, and after a Pod was deleted %q", direct, replaced)
	}
}
