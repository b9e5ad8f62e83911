package settletest_test

import (
	"context"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/settle-k8s/settle/settletest"
)

// tokenReconciler gives each ConfigMap that asks for it one Secret with a generated name.
type tokenReconciler struct {
	client.Client
	secrets client.Reader
}

func (c tokenReconciler) Reconcile(ctx context.Context, cm *corev1.ConfigMap) (reconcile.Result, error) {
	if cm.Data["token"] == "" {
		return reconcile.Result{}, nil
	}
	labels := map[string]string{"token-for": cm.Name}
	var secrets corev1.SecretList
	if err := c.secrets.List(ctx, &secrets, client.InNamespace(cm.Namespace), client.MatchingLabels(labels)); err != nil {
		return reconcile.Result{}, err
	}
	if len(secrets.Items) == 0 {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cm.Namespace, GenerateName: cm.Name + "-", Labels: labels}}
		if err := controllerutil.SetControllerReference(cm, secret, c.Scheme()); err != nil {
			return reconcile.Result{}, err
		}
		if err := c.Create(ctx, secret); err != nil {
			return reconcile.Result{}, err
		}
	}
	cm.Data["token"] = "issued"
	return reconcile.Result{}, c.Update(ctx, cm)
}

func tokenScenario(reader func(manager.Manager) client.Reader) func(*settletest.Run) {
	ctrllog.SetLogger(logr.Discard())
	return func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := manager.New(cfg, manager.Options{
				Logger:     logr.FromSlogHandler(r.Logger().Handler()),
				Metrics:    metricsserver.Options{BindAddress: "0"},          // a socket would stop the simulated clock
				Controller: config.Controller{SkipNameValidation: new(true)}, // each start uses the name again
			})
			if err != nil {
				return err
			}
			reconciler := reconcile.AsReconciler(mgr.GetClient(), tokenReconciler{mgr.GetClient(), reader(mgr)})
			if err := builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Complete(reconciler); err != nil {
				return err
			}
			return mgr.Start(ctx)
		})
		r.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {token: wanted}}`)
	}
}

func TestAStaleCacheDuplicateInControllerRuntimeIsCaught(t *testing.T) {
	_, err := settletest.TryCheck(t, tokenScenario(func(mgr manager.Manager) client.Reader { return mgr.GetClient() }))
	wantFailure(t, err, `With late events from "create secrets default"`, "there are 2 of Secret default/shop-*, and 1 in the clean run")
}

func TestControllerRuntimePassesWithLiveReads(t *testing.T) {
	settletest.Check(t, tokenScenario(manager.Manager.GetAPIReader))
}
