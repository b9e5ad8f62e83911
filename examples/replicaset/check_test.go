package main

import (
	"context"
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

func TestCheck(t *testing.T) {
	key := settle.Key{Namespace: "default", Name: "web"}
	settletest.Check(t, func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := newManager(cfg, settle.Options{Logger: r.Logger()})
			if err != nil {
				return err
			}
			return mgr.Run(ctx)
		})
		active := func() int {
			return len(slices.DeleteFunc(settletest.List[*corev1.Pod](r), func(pod *corev1.Pod) bool { return !isActive(pod) }))
		}
		// A surplus Pod would be deleted again, and so not show in the end.
		r.Invariant("never a Pod too many", func() error {
			if n := active(); n > 3 {
				return fmt.Errorf("there are %d", n)
			}
			return nil
		})
		settleAt := func(want int) {
			r.Settle()
			if ready := settletest.Get[*appsv1.ReplicaSet](r, key).Status.ReadyReplicas; active() != want || int(ready) != want {
				r.Fatalf("got %d Pods and %d ready replicas, want %d", active(), ready, want)
			}
		}

		settleAt(3)
		settletest.Delete[*corev1.Pod](r, settle.KeyOf(settletest.List[*corev1.Pod](r)[0]))
		settleAt(3)
		settletest.Edit(r, key, func(rs *appsv1.ReplicaSet) { rs.Spec.Replicas = new(int32(1)) })
		settleAt(1)
	}, settletest.Manifests("web.yaml"), settletest.WithoutControllers("replicaset-controller"))
}
