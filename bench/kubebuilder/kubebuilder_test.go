package kubebuilder_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/kubebuilder"
	"github.com/settle-k8s/settle/bench/kubebuilder/kubebuildertest"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/test/harness"
)

var bareCluster = harness.Share(devcluster.Options{Bare: true}, "../../examples/database/config/base/crds")

func TestMain(m *testing.M) { harness.Main(m, bareCluster) }

func TestOperator(t *testing.T) {
	cfg := bareCluster.Get(t).Config()
	kubebuildertest.Run(t, cfg, ctrl.Options{})

	t.Run("its children are the same as the example's", func(t *testing.T) {
		twin, err := kubebuilder.NewManager(cfg, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
		harness.Must(t, err)
		example, err := operator.New(cfg, settle.Options{WebhookAddress: "0", Logger: slog.New(slog.DiscardHandler)})
		harness.Must(t, err)
		got, want := childrenMadeBy(t, cfg, twin.Start), childrenMadeBy(t, cfg, example.Run)
		if !equality.Semantic.DeepEqual(got, want) {
			t.Error(diff.Diff(want, got))
		}
	})
}

type children struct {
	Service     corev1.ServiceSpec
	StatefulSet appsv1.StatefulSetSpec
}

// childrenMadeBy runs an operator on one Database, and removes both afterwards.
func childrenMadeBy(t *testing.T, cfg *rest.Config, run func(context.Context) error) children {
	scheme, err := operator.Scheme()
	harness.Must(t, err)
	user, err := client.New(cfg, client.Options{Scheme: scheme})
	harness.Must(t, err)
	db := &v1.Database{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}
	harness.Must(t, user.Create(t.Context(), db))

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- run(ctx) }()
	sts, service := &appsv1.StatefulSet{}, &corev1.Service{}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		return user.Get(ctx, settle.KeyOf(db), sts) == nil, nil
	})
	stop()
	harness.Must(t, <-stopped)
	harness.Must(t, err)
	for _, obj := range []client.Object{db, sts, service, &corev1.Secret{}} {
		harness.Must(t, user.Get(t.Context(), settle.KeyOf(db), obj))
		harness.Must(t, user.Delete(t.Context(), obj))
	}
	for key := range sts.Spec.Template.Annotations {
		sts.Spec.Template.Annotations[key] = "" // it holds the Secret's UID
	}
	return children{service.Spec, sts.Spec}
}
