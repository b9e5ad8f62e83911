// Package devcluster assembles the local cluster that the command line and
// tests share: a control plane, simulated nodes, and manifests applied to them.
package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/dev/nodes"
)

// Options says what to run. The zero value is a complete, temporary cluster.
type Options struct {
	// Bare runs etcd and the API server alone.
	Bare bool
	// WithoutControllers turns off upstream's controllers, named as in
	// kube-controller-manager's --controllers flag.
	WithoutControllers []string
	// WithoutNodes leaves out the simulated nodes, as Bare does.
	WithoutNodes bool
	// Dir is where the cluster is saved and reopened from. If it is empty,
	// nothing is kept.
	Dir string
	// Manifests are applied before Start returns, with loopback URLs for their webhooks' Services.
	Manifests []manifest.Object
	// Progress is told about the one-time build of the control plane. Nil means standard error.
	Progress io.Writer
}

// A Cluster is a running local cluster.
type Cluster struct {
	*controlplane.ControlPlane
	stopNodes   func() // nil without nodes
	hasWebhooks bool
}

// Start returns a cluster that is ready for use. ctx bounds only the start: the
// cluster runs until Stop, or until this program ends in any way.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	objects, hasWebhooks := localize(opts.Manifests)
	crds, others := manifest.SplitCRDs(objects)
	var rewriting rewriter
	plane, err := controlplane.Start(ctx, controlplane.Options{
		Bare:               opts.Bare,
		WithoutControllers: opts.WithoutControllers,
		Dir:                opts.Dir,
		Progress:           opts.Progress,
		// The garbage collector looks for kinds when it starts, and then only every 30 seconds.
		BeforeControllers: func(ctx context.Context, admin *rest.Config) error {
			return errors.Join(rewriting.install(ctx, admin), manifest.Apply(ctx, admin, crds))
		},
	})
	if err != nil {
		return nil, err
	}
	c := &Cluster{ControlPlane: plane, hasWebhooks: hasWebhooks}
	if !opts.Bare && !opts.WithoutNodes {
		if err := c.startNodes(ctx, opts.WithoutControllers); err != nil {
			return nil, errors.Join(fmt.Errorf("starting the simulated nodes: %w", err), c.Stop())
		}
	}
	if err := errors.Join(manifest.Apply(ctx, plane.Config(), others), rewriting.await(ctx)); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Apply applies more manifests, as Start does.
func (c *Cluster) Apply(ctx context.Context, objects []manifest.Object) error {
	objects, _ = localize(objects)
	return manifest.Apply(ctx, c.Config(), objects)
}

// Config returns a new configuration for the administrator. If the manifests have
// webhooks, a request that needs one waits a while for an operator to serve it.
func (c *Cluster) Config() *rest.Config {
	cfg := c.ControlPlane.Config()
	if c.hasWebhooks {
		cfg.Wrap(awaitWebhooks)
	}
	return cfg
}

// startNodes has the simulation stand in for those of upstream's node controllers that are off.
func (c *Cluster) startNodes(ctx context.Context, off []string) error {
	log, err := os.Create(filepath.Join(c.Dir(), "run", "nodes.log"))
	if err != nil {
		return err
	}
	simulation, err := nodes.Start(ctx, c.Config(), nodes.Options{
		Monitor: slices.Contains(off, "node-lifecycle-controller") || slices.Contains(off, "nodelifecycle"),
		Evict:   slices.Contains(off, "taint-eviction-controller"),
		Logger:  slog.New(slog.NewTextHandler(log, nil)),
	})
	if err != nil {
		return errors.Join(err, log.Close())
	}
	c.stopNodes = func() {
		simulation.Stop()
		_ = log.Close() // it is unbuffered, and Stop may be called again
	}
	return nil
}

// Stop ends the nodes and then the control plane. Later calls do nothing.
func (c *Cluster) Stop() error {
	if c.stopNodes != nil {
		c.stopNodes()
	}
	return c.ControlPlane.Stop()
}
