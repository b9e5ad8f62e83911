package kubebuilder_test

import (
	"testing"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/settle-k8s/settle/bench/kubebuilder/kubebuildertest"
	"github.com/settle-k8s/settle/ctrlcache"
)

func TestOperatorOnSettlesCache(t *testing.T) {
	kubebuildertest.Run(t, bareCluster.Get(t).Config(), ctrl.Options{NewCache: ctrlcache.New})
}
