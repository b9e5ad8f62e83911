package kubebuilder_test

import (
	"testing"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/settle-k8s/settle/bench/kubebuilder/kubebuildertest"
	"github.com/settle-k8s/settle/ctrlcache"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/settletest"
)

func TestOperatorOnSettlesCache(t *testing.T) {
	cfg := settletest.Cluster(t, settletest.Bare(), settletest.ManifestsFS(config.CRDs))
	kubebuildertest.Run(t, cfg, ctrl.Options{NewCache: ctrlcache.New})
}
