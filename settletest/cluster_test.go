package settletest_test

import (
	"context"
	"testing"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle/settletest"
)

const shop = `
{apiVersion: v1, kind: Pod, metadata: {name: till, namespace: shop}, spec: {containers: [{name: main, image: till}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: owner}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: job}]}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: web}]}
`

func eventually(t *testing.T, what string, done wait.ConditionWithContextFunc) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, done); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func TestCluster(t *testing.T) {
	var client *kubernetes.Clientset
	t.Run("running", func(t *testing.T) {
		cfg := settletest.Cluster(t,
			settletest.WithoutControllers("job-controller"),
			settletest.ManifestsFS(fstest.MapFS{"shop.yaml": {Data: []byte(shop)}}),
			settletest.Manifests("testdata"))
		client = kubernetes.NewForConfigOrDie(cfg)
		ctx := t.Context()

		eventually(t, "the Deployment has a Pod", func(ctx context.Context) (bool, error) {
			pods, err := client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
			return err == nil && len(pods.Items) == 1, err
		})

		widgets := dynamic.NewForConfigOrDie(cfg).
			Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}).Namespace("default")
		owner, err := widgets.Get(ctx, "owner", metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name:            "child",
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())},
		}}
		if _, err := client.CoreV1().ConfigMaps("default").Create(ctx, child, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		if err := widgets.Delete(ctx, "owner", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the Widget's child is collected", func(ctx context.Context) (bool, error) {
			_, err := client.CoreV1().ConfigMaps("default").Get(ctx, "child", metav1.GetOptions{})
			return apierrors.IsNotFound(err), nil
		})

		job, err := client.BatchV1().Jobs("default").Get(ctx, "job", metav1.GetOptions{})
		if err != nil || job.Status.StartTime != nil {
			t.Errorf("got Job %v, %v; want one that no controller has started", job, err)
		}
	})

	if client == nil {
		return
	}
	if _, err := client.ServerVersion(); err == nil {
		t.Error("the cluster outlived its test")
	}
}
