package simulator_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// compareCollection deletes from a random forest of owners. After each step,
// the real garbage collector must arrive where the simulated one has stopped.
func compareCollection(t *testing.T, realConfig *rest.Config, seed uint64) {
	const size = 7
	ctx, namespace, twin := t.Context(), fmt.Sprint("collection-", seed), startTwin(t)
	real, simulated := kubernetes.NewForConfigOrDie(realConfig), kubernetes.NewForConfigOrDie(twin.Config())
	var story []string
	step := func(what string, do func(kubernetes.Interface) error) {
		story = append(story, what)
		if want, got := do(real), do(simulated); (want == nil) != (got == nil) || apierrors.ReasonForError(want) != apierrors.ReasonForError(got) {
			t.Fatalf("%q:\nreal: %v\nsimulated: %v", story, want, got)
		}
		var want, got string
		if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			idle := !twin.Busy()
			want, got = describeForest(t, real, namespace), describeForest(t, simulated, namespace)
			return idle && want == got, nil
		}) != nil {
			t.Fatalf("%q:\nreal:\n%s\nsimulated:\n%s", story, want, got)
		}
	}

	step("plant", func(client kubernetes.Interface) error {
		plantForest(t, client, namespace, size, dice{rand.New(rand.NewPCG(seed, 1))})
		return nil
	})
	d := dice{rand.New(rand.NewPCG(seed, 2))}
	for i := range size {
		name := fmt.Sprint(pick(d, "node-", "node-", "node-", "keeper-"), d.IntN(i+1))
		policy := pick(d, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan)
		step(fmt.Sprint("delete ", name, " ", policy), func(client kubernetes.Interface) error {
			cm, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
			if err != nil || cm.DeletionTimestamp != nil {
				return err
			}
			return client.CoreV1().ConfigMaps(namespace).Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: &policy})
		})
	}
	for i := range size {
		step(fmt.Sprint("release node-", i), func(client kubernetes.Interface) error {
			patch := `{"metadata":{"$deleteFromPrimitiveList/finalizers":["example.com/hold"]}}`
			_, err := client.CoreV1().ConfigMaps(namespace).Patch(ctx, fmt.Sprint("node-", i), types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
			return err
		})
	}
	if seed == *firstSeed { // it takes the real server five seconds
		step("delete the namespace", func(client kubernetes.Interface) error {
			return client.CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{})
		})
	}
}

// plantForest gives each node an earlier one for an owner, and some a keeper as
// a second. With shared ancestors, the real outcome would depend on a race.
func plantForest(t *testing.T, client kubernetes.Interface, namespace string, size int, d dice) {
	_, err := client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	check(t, err)
	create := func(meta metav1.ObjectMeta) metav1.OwnerReference {
		cm, err := client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
		check(t, err)
		return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: cm.Name, UID: cm.UID, BlockOwnerDeletion: new(true)}
	}
	var nodes []metav1.OwnerReference
	for i := range size {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}
		if i > 0 {
			meta.OwnerReferences = append(meta.OwnerReferences, pick(d, nodes...))
		}
		if d.oneIn(3) {
			meta.OwnerReferences = append(meta.OwnerReferences, create(metav1.ObjectMeta{Name: fmt.Sprint("keeper-", i)}))
		}
		if d.oneIn(3) {
			meta.Finalizers = []string{"example.com/hold"}
		}
		nodes = append(nodes, create(meta))
	}
}

func describeForest(t *testing.T, client kubernetes.Interface, namespace string) string {
	ns, err := client.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "no namespace"
	}
	check(t, err)
	list, err := client.CoreV1().ConfigMaps(namespace).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	lines := []string{string(ns.Status.Phase)}
	for _, cm := range list.Items {
		var owners []string
		for _, ref := range cm.OwnerReferences {
			owners = append(owners, fmt.Sprint(ref.Name, " blocked=", *ref.BlockOwnerDeletion))
		}
		lines = append(lines, fmt.Sprint(cm.Name, " terminating=", cm.DeletionTimestamp != nil, " ", cm.Finalizers, owners))
	}
	return strings.Join(lines, "\n")
}
