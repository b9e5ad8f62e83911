package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/fleet/api/v1"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

var (
	allFaults = flag.Bool("all-faults", false, "try every kind of fault and variation, which takes a minute")
	shop      = settle.Key{Namespace: "default", Name: "shop"}
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	return text
}

func clusterSecret(name string, kubeconfig []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{clusterLabel: "", "tier": "edge"}},
		Data:       map[string][]byte{"kubeconfig": kubeconfig},
	}
}

func TestCheck(t *testing.T) {
	tenant, sample := string(read(t, "config/tenant.yaml")), string(read(t, "config/samples/shop.yaml"))
	opts := []settletest.Option{settletest.Manifests("config/crd")}
	if !*allFaults {
		opts = append(opts, settletest.Faults(settletest.Crash, settletest.LoseReply))
	}
	settletest.Check(t, func(r *settletest.Run) {
		east, west := r.NewCluster("east"), r.NewCluster("west")
		east.Apply(tenant)
		west.Apply(tenant)
		settletest.Create(r, clusterSecret("east", east.Kubeconfig()))
		settletest.Create(r, clusterSecret("west", west.Kubeconfig()))
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := newManager(cfg, settle.Options{Logger: r.Logger()})
			if err != nil {
				return err
			}
			return mgr.Run(ctx)
		})
		settleAt := func(want string) {
			r.Settle()
			var got []bool
			for _, cluster := range []*settletest.Run{east, west} {
				got = append(got, settletest.Get[*corev1.ConfigMap](cluster, shop) != nil, settletest.Get[*appsv1.Deployment](cluster, shop) != nil)
			}
			if fmt.Sprint(got) != want {
				r.Fatalf("the ConfigMap and the Deployment are in the east and the west: %v, want %s", got, want)
			}
		}

		r.Apply(sample)
		settleAt("[true true true true]")
		settletest.Edit(r, shop, func(p *v1.Placement) { p.Spec.Manifests = p.Spec.Manifests[:1] })
		settleAt("[true false true false]")
		settletest.Edit(r, settle.Key{Namespace: "default", Name: "west"}, func(s *corev1.Secret) { delete(s.Labels, "tier") })
		settleAt("[true false false false]")
		settletest.Delete[*v1.Placement](r, shop)
		settleAt("[false false false false]")
	}, opts...)
}

// The hub is also the cluster "east", so that two control planes are enough.
func TestTwoRealClustersOfWhichOneIsStopped(t *testing.T) {
	scheme := runtime.NewScheme()
	harness.Must(t, errors.Join(builtin.AddToScheme(scheme), v1.AddToScheme(scheme)))
	options := harness.Options{Scheme: scheme, Namespace: "default"}
	eastCluster := harness.Private(t, devcluster.Options{}, "config/crd", "config/tenant.yaml")
	westCluster := harness.Private(t, devcluster.Options{Bare: true}, "config/tenant.yaml")
	east, west := harness.New(t, eastCluster.Config(), options), harness.New(t, westCluster.Config(), options)
	for name, cluster := range map[string]*devcluster.Cluster{"east": eastCluster, "west": westCluster} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		east.OK(cluster.WriteKubeconfig(path))
		harness.Create(east, clusterSecret(name, read(t, path)))
	}
	east.NewOperator(newManager, eastCluster.Config()).Start()
	placement := &v1.Placement{ObjectMeta: east.Meta("shop")}
	east.OK(yaml.Unmarshal(read(t, "config/samples/shop.yaml"), placement))
	await := func(want string) {
		t.Helper()
		harness.Await(east, shop, func(p *v1.Placement) error {
			return errors.Join(harness.Equal("clusters", fmt.Sprint(p.Status.Clusters), want), harness.Equal("generation", p.Status.ObservedGeneration, p.Generation))
		})
	}

	harness.Create(east, placement)
	await("[{east Reconciled} {west ChildNotReady}]") // nothing rolls a Deployment out in a bare cluster

	westCluster.StopAPIServer()
	await("[{east Reconciled} {west ClusterUnreachable}]")
	east.Patch(placement, `{"spec":{"manifests":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"shop"},"data":{"greeting":"goodbye"}}]}}`)
	saysGoodbye := func(cm *corev1.ConfigMap) error { return harness.Equal("greeting", cm.Data["greeting"], "goodbye") }
	harness.Await(east, shop, saysGoodbye)
	harness.AwaitGone[*appsv1.Deployment](east, shop)

	east.OK(westCluster.RestartAPIServer(t.Context()))
	await("[{east Reconciled} {west Reconciled}]")
	harness.Await(west, shop, saysGoodbye)
	harness.AwaitGone[*appsv1.Deployment](west, shop)

	east.Delete(placement)
	harness.AwaitGone[*v1.Placement](east, shop)
	harness.AwaitGone[*corev1.ConfigMap](east, shop)
	harness.AwaitGone[*corev1.ConfigMap](west, shop)
}
