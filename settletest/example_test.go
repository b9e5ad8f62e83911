package settletest_test

import (
	"testing"

	"k8s.io/client-go/discovery"

	"github.com/settle-k8s/settle/settletest"
)

func TestWidgetsAreServed(t *testing.T) {
	cfg := settletest.Cluster(t, settletest.Bare(), settletest.Manifests("testdata/widgets.yaml"))

	client := discovery.NewDiscoveryClientForConfigOrDie(cfg)
	if _, err := client.ServerResourcesForGroupVersion("example.com/v1"); err != nil {
		t.Fatal(err)
	}
}
