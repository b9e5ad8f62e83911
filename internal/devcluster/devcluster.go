// Package devcluster assembles the local cluster that the command line and
// tests share: a control plane, with manifests applied to it.
package devcluster

import (
	"context"
	"errors"
	"io"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/controlplane"
	"github.com/settle-k8s/settle/internal/manifest"
)

// Options says what to run. The zero value is a complete, temporary cluster.
type Options struct {
	// Bare runs etcd and the API server alone.
	Bare bool
	// WithoutControllers turns off upstream's controllers, named as in
	// kube-controller-manager's --controllers flag.
	WithoutControllers []string
	// Dir is where the cluster is saved and reopened from. If it is empty,
	// nothing is kept.
	Dir string
	// Manifests are applied before Start returns.
	Manifests []manifest.Object
	// Progress is told about the one-time build of the control plane. Nil means standard error.
	Progress io.Writer
}

// A Cluster is a running local cluster.
type Cluster struct {
	*controlplane.ControlPlane
}

// Start returns a cluster that is ready for use. ctx bounds only the start: the
// cluster runs until Stop, or until this program ends in any way.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	crds, others := manifest.SplitCRDs(opts.Manifests)
	plane, err := controlplane.Start(ctx, controlplane.Options{
		Bare:               opts.Bare,
		WithoutControllers: opts.WithoutControllers,
		Dir:                opts.Dir,
		Progress:           opts.Progress,
		// The garbage collector looks for kinds when it starts, and then only every 30 seconds.
		BeforeControllers: func(ctx context.Context, admin *rest.Config) error {
			return manifest.Apply(ctx, admin, crds)
		},
	})
	if err != nil {
		return nil, err
	}
	c := &Cluster{ControlPlane: plane}
	if err := manifest.Apply(ctx, c.Config(), others); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}
