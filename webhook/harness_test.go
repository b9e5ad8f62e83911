package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/settletest"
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

type env struct {
	*testing.T
	cfg      *rest.Config
	user     *settle.Client // its reads are live
	warnings *transcript
}

func newEnv(t *testing.T, cfg *rest.Config) *env {
	e := &env{T: t, cfg: cfg, warnings: &transcript{}}
	user := rest.CopyConfig(cfg)
	user.WarningHandlerWithContext = e.warnings
	mgr, err := settle.NewManager(user, settle.Options{Name: "user", Scheme: gadgetScheme()})
	e.ok(err)
	e.user = mgr.Client()
	return e
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// says returns an error unless the text of what holds each phrase.
func says(what any, phrases ...string) error {
	for _, phrase := range phrases {
		if !strings.Contains(fmt.Sprint(what), phrase) {
			return fmt.Errorf("want %q in: %v", phrase, what)
		}
	}
	return nil
}

func same[V comparable](got, want V) error {
	if got != want {
		return fmt.Errorf("got  %v\nwant %v", got, want)
	}
	return nil
}

// An operator is a manager that converts Gadgets.
type operator struct {
	*settle.Manager
	e    *env
	log  *transcript
	stop func()
}

func (e *env) operator(opts settle.Options, a webhook.Admission[*Gadget]) *operator {
	e.Helper()
	o := &operator{e: e, log: &transcript{}}
	opts.Name, opts.Scheme, opts.HealthAddress, opts.MetricsAddress = "gadgets", gadgetScheme(), "127.0.0.1:0", "127.0.0.1:0"
	opts.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(o.log, e.Output()), nil))
	var err error
	o.Manager, err = settle.NewManager(e.cfg, opts)
	e.ok(err)
	e.ok(errors.Join(webhook.Register(o.Manager, a), webhook.RegisterConversion(o.Manager, betaConversion()), webhook.RegisterConversion(o.Manager, alphaConversion())))
	return o
}

func allowing() webhook.Admission[*Gadget] {
	return webhook.Admission[*Gadget]{Validate: func(context.Context, *webhook.Request, *Gadget) error { return nil }}
}

func (o *operator) start() *operator {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- o.Run(ctx) }()
	o.stop = sync.OnceFunc(func() {
		cancel()
		o.e.ok(<-stopped)
	})
	o.e.Cleanup(o.stop)
	return o
}

// address waits for one of the operator's servers, named as in its log.
func (o *operator) address(server string) (address string) {
	o.e.Helper()
	testenv.Eventually(o.e, func() error {
		match := regexp.MustCompile(`Serving ` + server + `" address=(\S+)`).FindStringSubmatch(o.log.String())
		if match == nil {
			return errors.New("it does not serve " + server)
		}
		address = match[1]
		return nil
	})
	return address
}

func (o *operator) get(server, path string) string {
	o.e.Helper()
	resp, err := http.Get("http://" + o.address(server) + path)
	o.e.ok(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	o.e.ok(err)
	return resp.Status + "\n" + string(body)
}

func (o *operator) awaitReady() *operator {
	o.e.Helper()
	testenv.Eventually(o.e, func() error { return says(o.get("probes", "/readyz"), "200 OK", "[+]webhooks ok") })
	return o
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func (e *env) parse(text string) *unstructured.Unstructured {
	e.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	e.ok(err)
	obj := &unstructured.Unstructured{}
	e.ok(obj.UnmarshalJSON(data))
	return obj
}

// A transcript collects a log, or the server's warnings.
type transcript struct{ testenv.Transcript }

func (t *transcript) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	fmt.Fprintln(t, text)
}
