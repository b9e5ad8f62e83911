package test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

const (
	freezeWords = "changes are frozen until Monday"
	frozenMatch = `{matchLabels: {frozen: NAMESPACE}}`
	frozenRules = `[{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumeclaims, configmaps, namespaces]}]`
)

// A freeze denies updates to the test's objects that have the label "frozen", until the object that it returns is deleted.
type freeze func(e *env) settle.Object

// createAtClusterScope creates an object that would outlive the test's namespace, and deletes it with the test.
func createAtClusterScope(e *env, manifest string) settle.Object {
	e.Helper()
	obj := harness.Create(e, untyped(e, manifest))
	e.Cleanup(func() { _ = e.User.Delete(context.Background(), obj) })
	return obj
}

func freezeByPolicy(e *env) settle.Object {
	createAtClusterScope(e, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NAMESPACE}, spec: {
		matchConstraints: {objectSelector: `+frozenMatch+`, resourceRules: `+frozenRules+`},
		validations: [{expression: "false", message: `+freezeWords+`}]}}`)
	return createAtClusterScope(e, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NAMESPACE},
		spec: {policyName: NAMESPACE, validationActions: [Deny]}}`)
}

func freezeByWebhook(answer metav1.Status) freeze {
	return func(e *env) settle.Object {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review admissionv1.AdmissionReview
			if json.NewDecoder(r.Body).Decode(&review) == nil {
				review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &answer}
				_ = json.NewEncoder(w).Encode(review)
			}
		}))
		e.Cleanup(server.Close)
		bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
		return createAtClusterScope(e, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NAMESPACE},
			webhooks: [{name: freeze.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %q}, objectSelector: %s, rules: %s}]}`,
			server.URL, bundle, frozenMatch, frozenRules))
	}
}

func TestDeniedUpdateDeletesNothingAndHeals(t *testing.T) {
	t.Parallel()
	replace := ensureOptions{settle.Replace()}
	// This is how a webhook built on controller-runtime refuses: as the server's own validation would.
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "child", field.ErrorList{
		field.Invalid(field.NewPath("metadata", "labels"), "new", "field is immutable: "+freezeWords),
	}).Status()
	for name, c := range map[string]struct {
		child  string
		freeze freeze
		opts   ensureOptions
	}{
		"a policy, a claim, Replace":     {aClaim, freezeByPolicy, replace},
		"a policy, a claim":              {aClaim, freezeByPolicy, nil},
		"a policy, a ConfigMap, Replace": {aConfigMap, freezeByPolicy, replace},
		"a policy, a Namespace, Replace": {`{apiVersion: v1, kind: Namespace, metadata: {name: NAMESPACE-child}}`, freezeByPolicy, replace},
		"a webhook that says invalid":    {aConfigMap, freezeByWebhook(invalid), replace},
		"a webhook that gives no code":   {aConfigMap, freezeByWebhook(metav1.Status{Message: freezeWords}), replace},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			child := specimen(e, c.child, `{metadata: {labels: {frozen: NAMESPACE, tier: old}}}`)
			controller := intending(c.opts, child, specimen(e, c.child, `{metadata: {labels: {frozen: NAMESPACE, tier: new}}}`))
			controller.MaxBackoff = 2 * time.Second
			o := settled(e, controller)
			original, obstacle := current(e, child), c.freeze(e)
			e.Eventually(func() error {
				const probe = `{"metadata":{"labels":{"tier":"probe"}}}`
				return harness.Says(e.TryPatch(afresh(child), probe, settle.DryRun()), freezeWords)
			})

			resize(e, 1)
			catchUp(e, o, specimen(e, aWidget))
			e.OK(survive(e, original))
			e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Denied", freezeWords)

			e.Delete(obstacle) // which wakes nothing
			e.awaitReady("w")
			e.OK(survive(e, original))
			e.OK(holds(e, child, "{.metadata.labels.tier}", "new"))
		})
	}
}
