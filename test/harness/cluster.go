// Package harness is what the project's own test suites share: clusters, a
// namespace for each test, a client that plays the user, and an operator under
// test. It is no part of settle's API. To test your own operator, use settletest.
package harness

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

// Private starts a cluster that ends with the test, with the manifests at paths
// installed. A start takes seconds, so it is for a test that breaks its cluster
// or needs options of its own. Under -short the test is skipped.
func Private(t testing.TB, opts devcluster.Options, paths ...string) *devcluster.Cluster {
	t.Helper()
	skipIfShort(t)
	cluster, err := start(t.Context(), opts, paths)
	Must(t, err)
	t.Cleanup(func() { Must(t, cluster.Stop()) })
	return cluster
}

// A Shared is a cluster for all the tests of a package. The first test that
// needs it starts it, and [Main] stops it.
type Shared struct {
	opts  devcluster.Options
	paths []string

	once    sync.Once
	cluster *devcluster.Cluster
	err     error
}

// Share describes a shared cluster, as [Private] does. It starts nothing.
func Share(opts devcluster.Options, paths ...string) *Shared {
	return &Shared{opts: opts, paths: paths}
}

// Get returns the running cluster. Under -short the test is skipped.
func (s *Shared) Get(t testing.TB) *devcluster.Cluster {
	t.Helper()
	skipIfShort(t)
	s.once.Do(func() { s.cluster, s.err = start(context.Background(), s.opts, s.paths) })
	Must(t, s.err)
	return s.cluster
}

// Main runs a package's tests, and then stops those of the clusters that were started.
func Main(m *testing.M, clusters ...*Shared) {
	m.Run()
	for _, s := range clusters {
		if s.cluster == nil {
			continue
		}
		if err := s.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// Simulate starts an API server in memory, which also works in a synctest bubble.
func Simulate(t testing.TB) *rest.Config {
	t.Helper()
	server, err := simulator.New(simulator.Options{})
	Must(t, err)
	t.Cleanup(server.Close)
	return server.Config()
}

func start(ctx context.Context, opts devcluster.Options, paths []string) (*devcluster.Cluster, error) {
	objects, err := manifest.Read(paths...)
	if err != nil {
		return nil, err
	}
	opts.Manifests = slices.Concat(opts.Manifests, objects)
	return devcluster.Start(ctx, opts)
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane, which -short leaves out")
	}
}
