package settletest_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	recordv1 "github.com/settle-k8s/settle/examples/external/api/v1"
	"github.com/settle-k8s/settle/settletest"
)

func manifests(text string) settletest.Option {
	return settletest.ManifestsFS(fstest.MapFS{"manifests.yaml": {Data: []byte(text)}})
}

const byWebhook = `{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: apps}}}}`

// twoVersions installs a CRD that is served in v1 and v2.
func twoVersions(kind, plural, storage, conversion string) settletest.Option {
	const version = `{name: %s, served: true, storage: %t, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`
	return manifests(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.example.com}
spec:
  group: example.com
  names: {kind: %[1]s, plural: %[2]s}
  scope: Namespaced
  conversion: %[3]s
  versions: [%[4]s, %[5]s]
`, kind, plural, conversion, fmt.Sprintf(version, "v1", storage == "v1"), fmt.Sprintf(version, "v2", storage == "v2")))
}

func TestAConversionWebhookIsNotNeededForTheStorageVersion(t *testing.T) {
	settletest.Check(t, func(r *settletest.Run) {
		copying(r)
		settletest.Edit(r, shopKey, func(app *App) { app.Spec.Settings = map[string]string{"e": "5"} })
		r.Settle()
		if cm := settletest.Get[*corev1.ConfigMap](r, shopKey); cm.Data["e"] != settletest.Get[*App](r, shopKey).Spec.Settings["e"] {
			r.Fatalf("got data %v, want the edited settings", cm.Data)
		}
		settletest.Delete[*App](r, shopKey)
	}, twoVersions("App", "apps", "v1", byWebhook), settletest.Faults(settletest.Crash))
}

func TestOtherVersionsFailLoudlyIfTheyNeedAWebhook(t *testing.T) {
	const says = "does not support conversion webhooks"
	t.Run("in the controller", func(t *testing.T) {
		_, err := settletest.TryPlay(t, func(r *settletest.Run) {
			start(r, settle.Controller[*App]{Reconcile: copySettings})
		}, twoVersions("App", "apps", "v2", byWebhook))
		wantFailure(t, err, says, "only in v2")
	})
	readInV1 := func(r *settletest.Run) {
		r.Apply(`{apiVersion: example.com/v2, kind: Record, metadata: {name: shop}}`)
		if got := settletest.Get[*recordv1.Record](r, shopKey).APIVersion; got != "example.com/v1" {
			r.Fatalf("got a Record of %s", got)
		}
	}
	t.Run("in a step", func(t *testing.T) {
		_, err := settletest.TryPlay(t, readInV1, twoVersions("Record", "records", "v2", byWebhook))
		wantFailure(t, err, says)
	})
	t.Run("but not if they need none", func(t *testing.T) {
		settletest.Play(t, readInV1, twoVersions("Record", "records", "v2", "{strategy: None}"))
	})
}

func TestAPolicyIsNeverTakenAsEnforced(t *testing.T) {
	const configuration = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: apps}}`
	_, err := settletest.TryPlay(t, func(*settletest.Run) {}, manifests(configuration))
	wantFailure(t, err, "ValidatingAdmissionPolicy apps", "evaluates no admission policy")

	report, err := settletest.TryPlay(t, func(r *settletest.Run) { r.Apply(configuration) })
	if err != nil || !slices.Equal(report.Unenforced, []string{"ValidatingAdmissionPolicy apps"}) {
		t.Errorf("got %q and %v, want it reported as not enforced", report.Unenforced, err)
	}
}

func TestAnUnsupportedRequestFailsTheRunEvenIfItsErrorIsDropped(t *testing.T) {
	_, err := settletest.TryPlay(t, func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			_ = kubernetes.NewForConfigOrDie(cfg).CoreV1().Pods("default").GetLogs("shop", &corev1.PodLogOptions{}).Do(ctx)
			return idle(ctx, cfg)
		})
	})
	wantFailure(t, err, "The simulator does not do this", "pods/log")
}
