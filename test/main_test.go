package test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// The tests share one cluster, which the first to need it starts. Each has a namespace of its own.
var (
	clusterStarted atomic.Bool
	sharedCluster  = sync.OnceValues(func() (*controlplane.ControlPlane, error) {
		clusterStarted.Store(true)
		return startCluster(false)
	})
)

func startCluster(bare bool) (*controlplane.ControlPlane, error) {
	return controlplane.Start(context.Background(), controlplane.Options{
		Bare: bare,
		BeforeControllers: func(ctx context.Context, admin *rest.Config) error {
			crds, err := manifest.Read("testdata/widgets.yaml")
			if err != nil {
				return err
			}
			return manifest.Apply(ctx, admin, crds)
		},
	})
}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // they mostly wait; the command line still overrides it
	m.Run()
	if !clusterStarted.Load() {
		return
	}
	if cluster, err := sharedCluster(); err == nil {
		if err := cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}
