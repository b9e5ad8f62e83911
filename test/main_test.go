// Package test holds the black-box tests of package settle.
package test

import (
	"flag"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/test/harness"
)

const widgetCRD = "testdata/widgets.yaml"

var (
	sharedCluster = harness.Share(devcluster.Options{WithoutNodes: true}, widgetCRD)
	bareCluster   = harness.Share(devcluster.Options{Bare: true}, widgetCRD)
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // they mostly wait; the command line still overrides it
	harness.Main(m, sharedCluster, bareCluster)
}

// An env is one test's namespace, on a cluster that serves Widgets.
type env struct {
	*harness.Env
	cluster *devcluster.Cluster // nil if it is simulated
}

// newEnv makes the test parallel, and gives it a namespace on a cluster with upstream's controllers but no nodes.
func newEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	return envOn(t, sharedCluster.Get(t))
}

// newBareEnv is newEnv without upstream's controllers, so nothing is garbage collected.
func newBareEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	return envOn(t, bareCluster.Get(t))
}

// newPrivateEnv is newBareEnv on a cluster that the test may break.
func newPrivateEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	return envOn(t, harness.Private(t, devcluster.Options{Bare: true}, widgetCRD))
}

func envOn(t *testing.T, cluster *devcluster.Cluster) *env {
	t.Helper()
	return &env{harness.New(t, cluster.Config(), harness.Options{Scheme: widgetScheme(t)}), cluster}
}

// simulatedEnv is for a synctest bubble. It has only the built-in kinds. Operators take the config.
func simulatedEnv(t *testing.T) (*env, *rest.Config) {
	t.Helper()
	cfg := harness.Simulate(t)
	return &env{Env: harness.New(t, cfg, harness.Options{Scheme: widgetScheme(t), Namespace: "default"})}, cfg
}
