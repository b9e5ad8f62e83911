package ctrlcache_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/settle-k8s/settle/ctrlcache"
)

// The manager's client, its controllers and its field indexer all use the cache that NewCache makes.
func ExampleNew() {
	cfg, stopCluster := exampleCluster() // an operator calls ctrl.GetConfigOrDie
	defer stopCluster()
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		NewCache: ctrlcache.New,
		Metrics:  metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		defer stop()
		var found corev1.ConfigMapList
		// Labels are indexed, so this looks at no other ConfigMap.
		err := mgr.GetClient().List(ctx, &found, client.MatchingLabels{"app": "shop"})
		for _, cm := range found.Items {
			fmt.Println(cm.Name)
		}
		return err
	}))
	if err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: shop-settings
}
