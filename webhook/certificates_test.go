package webhook_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/server/endpoint"
	"github.com/settle-k8s/settle/internal/server/hooks"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
	"github.com/settle-k8s/settle/webhook"
)

// defaultConfigMaps installs a webhook for the ConfigMaps that traffic sends.
func (e *env) defaultConfigMaps(config registrationv1.WebhookClientConfig) *registrationv1.MutatingWebhookConfiguration {
	configuration := &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "configmaps-"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "configmaps.example.com", ClientConfig: config, SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"test": e.label()}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}
	e.OK(e.User.Create(e.Context(), configuration))
	return configuration
}

func (e *env) label() string { return fmt.Sprintf("%p", e) }

// admit returns what the webhook put in a new ConfigMap.
func (e *env) admit() (string, error) {
	cm := &corev1.ConfigMap{ObjectMeta: e.Meta("probe")}
	cm.Labels = map[string]string{"test": e.label()}
	err := e.User.Create(e.Context(), cm, settle.DryRun())
	return cm.Data["by"], err
}

// traffic waits until admission works. From then until the test ends, it must never fail.
// more returns after the next few admissions.
func (e *env) traffic() (more func()) {
	admitted := func() error {
		by, err := e.admit()
		return errors.Join(err, harness.Equal("admitted by", by, "webhook"))
	}
	e.Eventually(admitted)
	var count atomic.Int64
	var sender sync.WaitGroup
	sender.Go(func() {
		for range time.Tick(10 * time.Millisecond) {
			if err := admitted(); e.Context().Err() != nil {
				return
			} else if err != nil {
				e.Errorf("admission %d failed: %v", count.Load(), err)
			}
			count.Add(1)
		}
	})
	e.Cleanup(sender.Wait)
	return func() {
		want := count.Load() + 20
		e.Eventually(func() error { return harness.Equal("enough admissions", count.Load() >= want, true) })
	}
}

// handshake makes a new connection, as an API server that has just started would.
func handshake(address string, bundle []byte) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots})
	if err != nil {
		return err
	}
	return conn.Close()
}

func testMountedRotation(e *env) {
	dir := e.TempDir()
	issue := func() (chain []byte, mount func()) {
		chain, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil) // with a CA of its own
		e.OK(err)
		return chain, func() { // as the kubelet does
			version, err := os.MkdirTemp(dir, "..version")
			e.OK(errors.Join(err, os.WriteFile(filepath.Join(version, "tls.crt"), chain, 0o600), os.WriteFile(filepath.Join(version, "tls.key"), key, 0o600)))
			e.OK(errors.Join(os.Symlink(version, filepath.Join(dir, "..next")), os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data"))))
		}
	}
	current, mount := issue()
	mount()
	e.OK(errors.Join(os.Symlink("..data/tls.crt", filepath.Join(dir, "tls.crt")), os.Symlink("..data/tls.key", filepath.Join(dir, "tls.key"))))

	o := e.operator(settle.Options{WebhookAddress: "127.0.0.1:0", WebhookCertDir: dir}, allowing())
	e.OK(webhook.Register(o.Manager, webhook.Admission[*corev1.ConfigMap]{Default: func(_ context.Context, _ *webhook.Request, cm *corev1.ConfigMap) error {
		cm.Data = map[string]string{"by": "webhook"}
		return nil
	}}))
	address := o.start().awaitReady().Address("webhooks")
	e.OK(harness.Says(o.get("metrics", "/metrics"), "\nsettle_webhook_certificate_expiry_timestamp_seconds ")) // before any handshake
	configuration := e.defaultConfigMaps(registrationv1.WebhookClientConfig{URL: new("https://" + address + "/mutate--v1-configmap"), CABundle: current})
	more := e.traffic()
	trust := func(bundle []byte) { // each bundle makes the API server connect anew
		e.OK(e.User.Edit(e.Context(), configuration, func() error { configuration.Webhooks[0].ClientConfig.CABundle = bundle; return nil }))
		more()
	}
	for range 2 {
		next, mount := issue()
		trust(slices.Concat(current, next))
		mount()
		e.OK(errors.Join(handshake(address, next), harness.Says(handshake(address, current), "unknown authority")))
		more()
		trust(next)
		current = next
	}
}

func testSelfMadeRotation(e *env) {
	service, path := settle.Key{Namespace: "default", Name: "rotating"}, "/mutate--v1-configmap"
	configuration := e.defaultConfigMaps(registrationv1.WebhookClientConfig{URL: new(endpoint.Endpoint{Service: service, Path: path}.LocalURL(endpoint.Unserved))})
	var replicas []*testenv.Transcript // their logs
	for range 3 {
		replica := &testenv.Transcript{}
		log := slog.New(slog.NewTextHandler(replica, nil))
		client, err := wire.New(e.Config, log)
		e.OK(err)
		server := hooks.New(hooks.Config{Client: client, Log: log, Registry: prometheus.NewRegistry(), FieldManager: "replica", Overlap: 3 * time.Second})
		e.OK(server.AddAdmission(hooks.Mutate, schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, func(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
			return &admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(`[{"op": "add", "path": "/data", "value": {"by": "webhook"}}]`)}
		}))
		stop, err := server.Start()
		e.OK(err)
		e.Cleanup(stop)
		replicas = append(replicas, replica)
	}
	// trusted reports whether the configuration has the Secret's bundle alone, and every replica passes it.
	var secret *corev1.Secret
	trusted := func() (err error) {
		if secret, err = settle.Get[*corev1.Secret](e.Context(), e.User, settle.Key{Namespace: "default", Name: "rotating-certificate"}); err != nil {
			return err
		}
		configuration, err = settle.Get[*registrationv1.MutatingWebhookConfiguration](e.Context(), e.User, settle.KeyOf(configuration))
		e.OK(err)
		bundle := configuration.Webhooks[0].ClientConfig.CABundle
		err = errors.Join(harness.Equal("bundle", string(bundle), string(secret.Data["ca.crt"])), harness.Equal("certificates in the bundle", strings.Count(string(bundle), "BEGIN CERTIFICATE"), 1))
		for _, replica := range replicas {
			err = errors.Join(err, handshake(harness.Address(e, replica, "webhooks"), bundle))
		}
		return err
	}
	e.Eventually(trusted)
	more := e.traffic()
	for range 2 {
		old := secret
		e.OK(e.User.Delete(e.Context(), old))
		e.Eventually(func() error {
			err := trusted()
			return errors.Join(err, harness.Equal("the key is the old one", err == nil && slices.Equal(secret.Data["tls.key"], old.Data["tls.key"]), false))
		})
		more()
	}
	var logs string
	for _, replica := range replicas {
		logs += replica.String()
	}
	// One creation, and three steps for each replacement, however many replicas tried.
	e.OK(errors.Join(harness.Equal("certificates stored", strings.Count(logs, "Stored the webhooks' certificate"), 7), harness.Equal("warnings", strings.Count(logs, "level=WARN"), 0)))
}

func (e *env) endpoints(kind schema.GroupVersionKind, name string) []endpoint.Endpoint {
	e.Helper()
	obj, err := settle.Get[*unstructured.Unstructured](e.Context(), e.User, settle.Key{Name: name}, settle.OfKind(kind))
	e.OK(err)
	return endpoint.In(obj)
}

func testInjection(e *env) {
	o := e.operator(settle.Options{}, allowing()).start().awaitReady()
	validating := endpoint.ConfigurationKinds()[1]
	served := func(by *operator) func() error {
		return func() (err error) {
			for _, at := range slices.Concat(e.endpoints(validating, "gadgets")[1:], e.endpoints(endpoint.CRDKind(), gadgetCRD().GetName())) {
				address := by.Address("webhooks")
				err = errors.Join(err, harness.Equal("address", fmt.Sprint("127.0.0.1:", at.Port), address), handshake(address, at.CABundle))
			}
			return err
		}
	}
	e.OK(served(o)())
	if other := e.endpoints(validating, "gadgets")[0]; other.Port != endpoint.Unserved || len(other.CABundle) > 0 {
		e.Errorf("another Service's webhook was changed: %+v", other)
	}

	e.OK(e.User.Patch(e.Context(), &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "gadgets"}},
		types.JSONPatchType, []byte(`[{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]`)))
	e.Eventually(served(o))

	later := e.operator(settle.Options{}, allowing()).start().awaitReady()
	e.OK(served(later)())
	e.OK(later.Stop())
	e.Eventually(served(o))

	e.Eventually(func() error { // as cert-manager's injector would
		return errors.Join(e.User.Patch(e.Context(), &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "gadgets"}},
			types.JSONPatchType, []byte(`[{"op": "add", "path": "/webhooks/1/clientConfig/caBundle", "value": "dGhlaXJz"}]`)), harness.Says(o.Log, "Something else keeps writing"))
	})
	e.OK(o.Stop())
	e.OK(harness.Equal("port", e.endpoints(validating, "gadgets")[1].Port, endpoint.Unserved))
}

func testForeignSecret(e *env) {
	secret := &corev1.Secret{ObjectMeta: e.Meta("foreign-certificate"), StringData: map[string]string{"tls.crt": "theirs"}}
	e.OK(e.User.Create(e.Context(), secret))
	o := e.operator(settle.Options{WebhookAddress: "127.0.0.1:0", WebhookService: "default/foreign"}, allowing()).start()
	for _, step := range []struct{ says, then string }{
		{"made by something else", `{"metadata": {"labels": {"settle-k8s.github.io/webhook-certificate": "2"}}}`},
		{"of a later settle", `{}`},
	} {
		e.Eventually(func() error { return harness.Says(o.get("probes", "/readyz"), "500", step.says) })
		e.OK(errors.Join(e.TryPatch(secret, step.then), harness.Equal("certificate", string(secret.Data["tls.crt"]), "theirs")))
	}
	e.OK(e.User.Delete(e.Context(), secret))
	e.OK(harness.Says(o.awaitReady().Log, "another Service", "gadget-system/hooks"))
}

func testLaterInstalls(e *env) {
	policies := schema.GroupVersionKind{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "MutatingAdmissionPolicy"}
	if _, err := settle.List[*unstructured.Unstructured](e.Context(), e.User, settle.OfKind(policies)); err != nil {
		e.Skipf("this takes a MutatingAdmissionPolicy: %v", err)
	}
	text, err := os.ReadFile("testdata/gadgets.yaml")
	e.OK(err)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	e.OK(err)
	defer taken.Close()
	port := taken.Addr().(*net.TCPAddr).Port
	for _, install := range []struct { // after the first, the Service meets a URL that an operator has taken
		path string
		port int
	}{{"path: /", endpoint.Unserved}, {"path: /", port}, {"path: /moved-", endpoint.Unserved}} {
		for _, document := range strings.Split(strings.NewReplacer("gadgets", "gizmos", "Gadget", "Gizmo", "path: /", install.path).Replace(string(text)), "---") {
			obj := e.parse(document)
			e.OK(e.User.Apply(e.Context(), obj))
			for _, at := range endpoint.In(obj) {
				e.OK(errors.Join(harness.Equal("is local", at.Local, true), harness.Equal("port", at.Port, install.port), harness.Equal("namespace", at.Service.Namespace, "gadget-system"), harness.Says(document, "path: "+at.Path+"}")))
				e.OK(e.User.Patch(e.Context(), obj.DeepCopy(), types.JSONPatchType, fmt.Appendf(nil, `[{"op": "add", "path": "%s/url", "value": %q}]`, at.Pointer, at.LocalURL(port))))
			}
			e.OK(harness.Equal("endpoints", len(endpoint.In(obj)), strings.Count(document, "clientConfig")))
		}
	}
}
