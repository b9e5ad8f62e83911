package webhook_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
	"github.com/settle-k8s/settle/webhook"
)

// The subtests share the webhook configurations, so they take turns.
func TestWebhooksOnARealServer(t *testing.T) {
	cfg := settletest.Cluster(t, settletest.Bare(), settletest.Manifests("testdata/gadgets.yaml"))
	for _, test := range []struct {
		name string
		run  func(*env)
	}{
		{"a default changes only what it means to", testDefaultKeepsTheRest},
		{"validation", testValidation},
		{"a write through a subresource", testSubresource},
		{"an object stored under older rules can go", testOldObjectsCanGo},
		{"a panic denies", testPanic},
		{"conversion", testConversion},
		{"it starts on versions that only it can convert", testStartsOnOldVersions},
		{"a mounted certificate is rotated under traffic", testMountedRotation},
		{"replicas race to make and replace a certificate", testSelfMadeRotation},
		{"callers are kept trusting", testInjection},
		{"a foreign Secret is left alone", testForeignSecret},
		{"what a client installs gets local URLs", testLaterInstalls},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newEnv(t, cfg)) })
	}
}

// An env uses the default namespace: the webhook configurations are the whole cluster's anyway.
type env struct{ *harness.Env }

func newEnv(t *testing.T, cfg *rest.Config) *env {
	return &env{harness.New(t, cfg, harness.Options{Scheme: gadgetScheme(), Namespace: "default"})}
}

// An operator is a manager that converts Gadgets.
type operator struct {
	*harness.Operator
	e *env
}

func (e *env) operator(opts settle.Options, a webhook.Admission[*Gadget]) *operator {
	e.Helper()
	opts.Name, opts.HealthAddress, opts.MetricsAddress = "gadgets", "127.0.0.1:0", "127.0.0.1:0"
	o := &operator{e: e, Operator: e.NewOperator(settle.NewManager, e.Config, func(defaults *settle.Options) {
		opts.Scheme, opts.Logger = defaults.Scheme, defaults.Logger
		*defaults = opts
	})}
	e.OK(errors.Join(webhook.Register(o.Manager, a), webhook.RegisterConversion(o.Manager, betaConversion()), webhook.RegisterConversion(o.Manager, alphaConversion())))
	return o
}

func allowing() webhook.Admission[*Gadget] {
	return webhook.Admission[*Gadget]{Validate: func(context.Context, *webhook.Request, *Gadget) error { return nil }}
}

// start does not wait, so a test's first request may come before the webhooks are served.
func (o *operator) start() *operator {
	o.Launch()
	return o
}

func (o *operator) get(server, path string) string {
	o.e.Helper()
	resp, err := http.Get("http://" + o.Address(server) + path)
	o.e.OK(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	o.e.OK(err)
	return resp.Status + "\n" + string(body)
}

func (o *operator) awaitReady() *operator {
	o.e.Helper()
	o.e.Eventually(func() error { return harness.Says(o.get("probes", "/readyz"), "200 OK", "[+]webhooks ok") })
	return o
}

func (e *env) parse(text string) *unstructured.Unstructured {
	e.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	e.OK(err)
	obj := &unstructured.Unstructured{}
	e.OK(obj.UnmarshalJSON(data))
	return obj
}
