// Package settletest tests Kubernetes controllers, written with settle or not.
//
// [Check] plays a scenario with each fault at each of a controller's writes, to
// find its crash and retry bugs. [Play] plays a scenario once. Both use a simulated
// API server unless told otherwise. [Cluster] starts a real control plane.
//
// Importing the package gives "go test" three flags:
//
//	-settletest.replay RUN  play only the run that a failed Check named, and print its whole story
//	-settletest.seeds N     repeat each Check with N seeds
//	-settletest.role        print the smallest RBAC role that each Check or Play needed
package settletest

import (
	"errors"
	"io/fs"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// Cluster starts a fresh cluster on loopback, the same as "settle dev" runs,
// and returns its administrator's configuration. The cluster ends with the
// test, after any cleanup that is registered later. Under -short the test is
// skipped. Its nodes are simulated: Pods turn Ready, but no container runs.
//
// Each binary comes from $KUBEBUILDER_ASSETS if it is there. Otherwise the
// first call on a machine builds it, which may take longer than the default
// -timeout of "go test". A start takes seconds, so share a cluster among subtests.
func Cluster(t testing.TB, opts ...ClusterOption) *rest.Config {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane, which -short leaves out")
	}
	var options devcluster.Options
	for _, opt := range opts {
		if opt.apply == nil {
			continue
		}
		if err := opt.apply(&options); err != nil {
			t.Fatalf("settletest.Cluster: %v", err)
		}
	}
	cluster, err := devcluster.Start(t.Context(), options)
	if err != nil {
		t.Fatalf("settletest.Cluster: %v", err)
	}
	t.Cleanup(func() {
		var failure error
		select {
		case failure = <-cluster.Failed():
		default:
		}
		if err := errors.Join(failure, cluster.Stop()); err != nil {
			t.Errorf("settletest.Cluster: %v", err)
		}
	})
	return cluster.Config()
}

// A ClusterOption changes what [Cluster] starts. The zero value changes nothing.
type ClusterOption struct {
	apply func(*devcluster.Options) error
}

// Bare runs etcd and the API server alone, as envtest does. It starts soonest,
// but nothing is garbage collected and no namespace finishes deleting. In a
// [Check] or a [Play] it needs [RealCluster].
func Bare() ClusterOption {
	return ClusterOption{func(o *devcluster.Options) error {
		o.Bare = true
		return nil
	}}
}

// WithoutNodes leaves out the simulated nodes, so that Pods stay Pending unless
// the test plays the scheduler and the kubelet.
func WithoutNodes() ClusterOption {
	return ClusterOption{func(o *devcluster.Options) error {
		o.WithoutNodes = true
		return nil
	}}
}

// WithoutControllers turns off some of upstream's controllers, so that the test
// can play their part. Names are those of kube-controller-manager's
// --controllers flag, such as "statefulset-controller".
func WithoutControllers(names ...string) ClusterOption {
	return ClusterOption{func(o *devcluster.Options) error {
		o.WithoutControllers = append(o.WithoutControllers, names...)
		return nil
	}}
}

// Manifests installs the objects in YAML or JSON files, or in directories of
// them. CRDs go first, and are served and known to the garbage collector by the
// time the test begins. The simulator runs no admission, so it refuses manifests
// that hold a webhook configuration or an admission policy.
func Manifests(paths ...string) ClusterOption {
	return install(func() ([]manifest.Object, error) { return manifest.Read(paths...) })
}

// ManifestsFS is like [Manifests] for all the manifests in fsys, such as an embed.FS.
func ManifestsFS(fsys fs.FS) ClusterOption {
	return install(func() ([]manifest.Object, error) { return manifest.ReadFS(fsys, ".") })
}

func install(read func() ([]manifest.Object, error)) ClusterOption {
	return ClusterOption{func(o *devcluster.Options) error {
		objects, err := read()
		o.Manifests = append(o.Manifests, objects...)
		return err
	}}
}
