package settletest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/webhook"
)

const shopMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {size: large}}`

// mutateMaps configures the webhook at Kubebuilder's path for ConfigMaps, for one operation.
func mutateMaps(operation string) settletest.Option {
	return manifests(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: maps}
webhooks:
  - name: maps.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: system, name: maps, path: /mutate--v1-configmap}}
    rules: [{operations: [%s], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]`, operation))
}

// paintMaps has a controller that counts on its own webhook's default.
func paintMaps(r *settletest.Run) {
	r.Start(func(ctx context.Context, cfg *rest.Config) error {
		mgr, err := settle.NewManager(cfg, settle.Options{Name: "maps", Logger: r.Logger()})
		if err != nil {
			return err
		}
		err = errors.Join(
			webhook.Register(mgr, webhook.Admission[*corev1.ConfigMap]{
				Default: func(ctx context.Context, _ *webhook.Request, cm *corev1.ConfigMap) error {
					ns, err := settle.Get[*corev1.Namespace](ctx, mgr.Client(), settle.Key{Name: cm.Namespace})
					if err == nil {
						cm.Data["colour"] = ns.Name
					}
					return err
				},
				Validate: func(_ context.Context, _ *webhook.Request, cm *corev1.ConfigMap) error {
					if cm.Data["size"] == "huge" {
						return errors.New("that is too large")
					}
					return nil
				},
			}),
			settle.Register(mgr, settle.Controller[*corev1.ConfigMap]{Name: "paint", Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
				return p.Edit(ctx, cm, func() error { cm.Data["painted"] = cm.Data["size"] + " " + cm.Data["colour"]; return nil })
			}}),
		)
		if err != nil {
			return err
		}
		return mgr.Run(ctx)
	})
}

func wantData(r *settletest.Run, key, want string) {
	r.Settle()
	if got := settletest.Get[*corev1.ConfigMap](r, shopKey).Data[key]; got != want {
		r.Fatalf("got the %s %q, want %q", key, got, want)
	}
}

func TestAManagersWebhooksAreCalled(t *testing.T) {
	scenario := func(r *settletest.Run) {
		paintMaps(r)
		r.Apply(shopMap)
		wantData(r, "painted", "large default")
		settletest.Edit(r, shopKey, func(cm *corev1.ConfigMap) { cm.Data["size"] = "small" })
		wantData(r, "painted", "small default")
	}
	t.Run("by their configuration", func(t *testing.T) { settletest.Check(t, scenario, mutateMaps("CREATE, UPDATE")) })
	t.Run("with no configuration", func(t *testing.T) { settletest.Play(t, scenario) })
	t.Run("but not for what their configuration leaves out", func(t *testing.T) {
		settletest.Play(t, func(r *settletest.Run) {
			paintMaps(r)
			r.Apply(shopMap)
			wantData(r, "colour", "")
		}, mutateMaps("DELETE"))
	})
	t.Run("and can deny", func(t *testing.T) {
		_, err := settletest.TryPlay(t, func(r *settletest.Run) {
			paintMaps(r)
			r.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {size: huge}}`)
		})
		wantFailure(t, err, "denied the request: that is too large")
	})
}

func TestAWebhookThatNothingServesIsReported(t *testing.T) {
	report, err := settletest.TryPlay(t, func(r *settletest.Run) { r.Apply(shopMap) }, mutateMaps("CREATE"))
	if want := []string{"webhook maps.example.com, for which nothing serves /mutate--v1-configmap"}; err != nil || !slices.Equal(report.Unenforced, want) {
		t.Errorf("got %q and %v, want %q", report.Unenforced, err, want)
	}
}

type mapDefaulter struct{}

func (mapDefaulter) Default(_ context.Context, cm *corev1.ConfigMap) error {
	cm.Data["colour"] = "red"
	return nil
}

func TestControllerRuntimesWebhooksAreCalled(t *testing.T) {
	ctrllog.SetLogger(logr.Discard())
	settletest.Check(t, func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := manager.New(cfg, manager.Options{
				Metrics:       metricsserver.Options{BindAddress: "0"},
				WebhookServer: &settletest.WebhookServer[healthz.Checker]{Config: cfg},
			})
			if err != nil {
				return err
			}
			if err := builder.WebhookManagedBy(mgr, &corev1.ConfigMap{}).WithDefaulter(mapDefaulter{}).Complete(); err != nil {
				return err
			}
			return mgr.Start(ctx)
		})
		r.Apply(shopMap)
		wantData(r, "colour", "red")
	}, mutateMaps("CREATE"))
}

// A run in which the controllers are down at first would store the object without its defaults.
func TestADefaultThatReachesAChildRaisesNoAlarm(t *testing.T) {
	settletest.Check(t, func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := settle.NewManager(cfg, settle.Options{Name: "maps", Logger: r.Logger()})
			if err != nil {
				return err
			}
			err = errors.Join(
				webhook.Register(mgr, webhook.Admission[*corev1.ConfigMap]{Default: func(ctx context.Context, _ *webhook.Request, cm *corev1.ConfigMap) error {
					return mapDefaulter{}.Default(ctx, cm)
				}}),
				settle.Register(mgr, settle.Controller[*corev1.ConfigMap]{
					Name: "copy", Owns: []settle.Object{&corev1.ServiceAccount{}},
					Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
						child := &corev1.ServiceAccount{ObjectMeta: named(cm.Name)}
						child.Labels = cm.Data
						return p.Ensure(ctx, child)
					},
				}),
			)
			if err != nil {
				return err
			}
			return mgr.Run(ctx)
		})
		r.Apply(shopMap)
		r.Settle()
		settletest.Edit(r, shopKey, func(cm *corev1.ConfigMap) { cm.Data["size"] = "small" })
		r.Settle()
	}, mutateMaps("CREATE"), settletest.Variations(settletest.FreshStart, settletest.EarlyStep, settletest.RemoveField))
}
