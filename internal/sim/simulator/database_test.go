package simulator_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

const databaseConfig = "../../../examples/database/config/"

func isReady(obj *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
	for _, c := range conditions {
		if c := c.(map[string]any); c["type"] == "Ready" {
			return c["status"] == "True"
		}
	}
	return false
}

func TestDatabaseBecomesReadyAndIsCollected(t *testing.T) {
	simulate(t, simulator.Options{}, func(t *testing.T, s *simulator.Server, client kubernetes.Interface) {
		install(t, s, databaseConfig+"base/crds")
		mgr, err := operator.New(s.Config(), settle.Options{WebhookAddress: "0", Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
		check(t, err)
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- mgr.Run(ctx) }()
		defer func() {
			stop()
			check(t, <-done)
		}()

		install(t, s, databaseConfig+"samples/my-prod-db.yaml")
		pass(time.Hour)
		databases := dynamic.NewForConfigOrDie(s.Config()).Resource(schema.GroupVersionResource{Group: "db.example.com", Version: "v1", Resource: "databases"}).Namespace("default")
		db, err := databases.Get(ctx, "my-prod-db", metav1.GetOptions{})
		check(t, err)
		if !isReady(db) {
			t.Fatalf("not Ready: %v", db.Object["status"])
		}
		_, err = client.CoreV1().Pods("default").Get(ctx, "my-prod-db-0", metav1.GetOptions{})
		check(t, err)

		check(t, databases.Delete(ctx, db.GetName(), metav1.DeleteOptions{}))
		pass(time.Minute)
		for _, obj := range s.Objects() {
			if obj.GetNamespace() != "" && obj.GetKind() != "Event" && obj.GetKind() != "Lease" && obj.GetKind() != "PersistentVolumeClaim" { // it retains its data
				t.Errorf("%s %s is left", obj.GetKind(), obj.GetName())
			}
		}
	})
}

func BenchmarkStartWithCRD(b *testing.B) {
	opts := simulator.Options{CRDs: &simulator.CRDCache{}}
	for b.Loop() {
		s := start(b, opts)
		install(b, s, databaseConfig+"base/crds")
		s.Close()
	}
}
