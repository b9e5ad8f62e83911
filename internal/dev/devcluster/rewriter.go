package devcluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	registration "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/server/endpoint"
)

// policyTimeout is long because a loaded machine is slow, not broken. It takes about a second.
const policyTimeout = 2 * time.Minute

// policy does what localize does, inside the API server, to what other clients such as
// kubectl install. A client that applies again sends the Service beside the URL, which
// stays, with the operator's port in it, unless the Service or its path has changed.
const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: settle-local-webhooks}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io]
      apiVersions: [v1]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, customresourcedefinitions]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: names-a-service
    expression: >-
      object.?webhooks.orValue([]).exists(w, w.?clientConfig.?service.hasValue()) ||
      object.?spec.?conversion.?webhook.?clientConfig.?service.hasValue()
  reinvocationPolicy: Never
  variables:
  - name: configs
    expression: >-
      has(object.webhooks) ? object.webhooks.transformList(i, w, [dyn("/webhooks/" + string(i)), dyn(w)]) :
      object.?spec.?conversion.?webhook.hasValue() ? [[dyn("/spec/conversion/webhook"), dyn(object.spec.conversion.webhook)]] : []
  - name: remote
    expression: >-
      variables.configs.filter(c, c[1].?clientConfig.?service.hasValue()).map(c, {
        "at": string(c[0]) + "/clientConfig",
        "url": string(c[1].clientConfig.?url.orValue("")),
        "path": "%[2]s" + string(c[1].clientConfig.service.namespace) + "/" +
          string(c[1].clientConfig.service.name) + string(c[1].clientConfig.service.?path.orValue(""))
      })
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        variables.remote.filter(c, !c["url"].endsWith(c["path"])).map(c, JSONPatch{
          op: "add", path: c["at"] + "/url", value: "https://127.0.0.1:%[1]d" + c["path"]
        }) + variables.remote.map(c, JSONPatch{op: "remove", path: c["at"] + "/service"})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: settle-local-webhooks}
spec: {policyName: settle-local-webhooks}
`

// A rewriter is that policy in one cluster.
type rewriter struct {
	client registration.AdmissionregistrationV1Interface // nil if the server is too old for it
}

func (r *rewriter) install(ctx context.Context, admin *rest.Config) error {
	client, err := registration.NewForConfig(admin)
	if err != nil {
		return err
	}
	if _, err := client.MutatingAdmissionPolicies().List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsNotFound(err) {
		return nil
	}
	objects, err := manifest.Parse("the policy for local webhooks", fmt.Appendf(nil, policy, endpoint.Unserved, endpoint.LocalPrefix))
	if err != nil {
		return err
	}
	r.client = client
	return manifest.Apply(ctx, admin, objects)
}

// await returns once the policy is in force.
func (r *rewriter) await(ctx context.Context) error {
	if r.client == nil {
		return nil
	}
	probe := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "probe.settle-k8s.github.io", SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Namespace: "default", Name: "probe"}},
		}},
	}
	var last error
	err := wait.PollUntilContextTimeout(ctx, retryInterval, policyTimeout, true, func(ctx context.Context) (bool, error) {
		got, err := r.client.ValidatingWebhookConfigurations().Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsServiceUnavailable(err) { // the server has yet to load the kind's schema
			return false, nil
		}
		last = err
		return err == nil && got.Webhooks[0].ClientConfig.Service == nil, err
	})
	if err != nil {
		return fmt.Errorf("waiting for the policy that gives webhooks local URLs: %w", cmp.Or(last, err))
	}
	return nil
}
