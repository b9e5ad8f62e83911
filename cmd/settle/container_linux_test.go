package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

// TestTheImageRunsAsItsDeploymentSays builds a new project, for which settle is a replace, and plays the kubelet for it.
func TestTheImageRunsAsItsDeploymentSays(t *testing.T) {
	if testing.Short() {
		t.Skip("builds an operator")
	}
	if os.Geteuid() != 0 {
		t.Skip("only root can give a container another user and a network of its own")
	}
	testenv.Program(t, "runc")
	testenv.Program(t, "umoci")
	t.Parallel()
	dir := t.TempDir()
	for _, args := range []string{
		"init --module example.com/shop --domain example.com", "add api --group shop --version v1 --kind Widget", "add webhook --kind Widget",
		"build image --output image", "build installer --output install.yaml",
	} {
		command(t, dir, "settle", strings.Fields(args)...)
	}

	// Unlike a local cluster, this leaves the webhooks their Service, which the operator has to find by itself.
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Bare: true})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	objects, err := manifest.Read(filepath.Join(dir, "install.yaml"))
	must(t, err)
	must(t, manifest.Apply(t.Context(), cluster.Config(), objects))
	e := harness.New(t, cluster.Config(), harness.Options{Namespace: "shop-system"})
	key := e.Key("shop")
	spec := harness.Get[*appsv1.Deployment](e, key).Spec.Template.Spec
	holder := func() (identity string) {
		if lease, err := settle.Get[*coordinationv1.Lease](t.Context(), e.User, key); err == nil && lease.Spec.HolderIdentity != nil {
			identity = *lease.Spec.HolderIdentity
		}
		return identity
	}

	token, revoke := issueToken(e, spec.ServiceAccountName)
	node := newKubelet(e, filepath.Join(dir, "image")+":latest", token)
	first := node.run("shop-first", spec)
	e.Eventually(func() error { return harness.Says(holder(), first.name) })
	e.Eventually(first.probe)
	route := routeWebhooks(e, first)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", first.pid))
	e.OK(err)
	e.OK(harness.Says(string(status), "Uid:\t65532\t65532", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"))
	harness.Fails(t, os.WriteFile(fmt.Sprintf("/proc/%d/root/file", first.pid), nil, 0o600), "read-only")
	e.OK(os.WriteFile(fmt.Sprintf("/proc/%d/root/tmp/file", first.pid), nil, 0o600))
	makeReady(e, dir, "sample")

	rotated, _ := issueToken(e, spec.ServiceAccountName)
	node.project(rotated)
	revoke()
	makeReady(e, dir, "after-rotation")

	second := node.run("shop-second", spec)
	e.Eventually(second.probe)
	e.Eventually(func() error { return harness.Says(holder(), first.name) })
	route.Store(second)
	e.OK(first.terminate())
	if identity := holder(); strings.Contains(identity, first.name) {
		t.Errorf("it ended without releasing the Lease, which %s holds", identity)
	}
	e.Eventually(func() error { return harness.Says(holder(), second.name) })
	makeReady(e, dir, "after-handover")
}

func command(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// makeReady creates the project's sample under a name, and waits until both the webhook and the controller have done their part.
func makeReady(e *harness.Env, dir, name string) {
	e.Helper()
	samples, err := manifest.Read(filepath.Join(dir, "config/samples"))
	e.OK(err)
	sample := samples[0].Unstructured
	sample.SetNamespace(e.NS)
	sample.SetName(name)
	e.Eventually(func() error { return e.User.Create(e.Context(), sample) })
	e.OK(harness.Says(sample.GetAnnotations(), "created-by"))
	e.Eventually(func() error {
		live, err := settle.Get[*unstructured.Unstructured](e.Context(), e.User, e.Key(name), settle.OfKind(sample.GroupVersionKind()))
		if err != nil {
			return err
		}
		return harness.Says(live.Object["status"], "status:True type:Ready")
	})
}

// issueToken returns a ServiceAccount's token, and a function that returns once the server refuses it.
func issueToken(e *harness.Env, account string) (token string, revoke func()) {
	admin, err := kubernetes.NewForConfig(e.Config)
	e.OK(err)
	anchor := harness.Create(e, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: e.NS, GenerateName: "token-"}})
	request, err := admin.CoreV1().ServiceAccounts(e.NS).CreateToken(e.Context(), account, &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: anchor.Name, UID: anchor.UID},
	}}, metav1.CreateOptions{})
	e.OK(err)
	cfg := rest.AnonymousClientConfig(e.Config)
	cfg.BearerToken = request.Status.Token
	bearer, err := kubernetes.NewForConfig(cfg)
	e.OK(err)
	return cfg.BearerToken, func() {
		e.Delete(anchor)
		e.Eventually(func() error {
			_, err := bearer.CoordinationV1().Leases(e.NS).List(e.Context(), metav1.ListOptions{})
			return harness.Equal("refused", apierrors.IsUnauthorized(err), true)
		})
	}
}

// routeWebhooks stands in for the Service network, which a local cluster lacks. The webhooks keep the caBundle
// that a ready operator has given them, and get URLs on loopback that lead to the Pod in the result.
func routeWebhooks(e *harness.Env, to *pod) *atomic.Pointer[pod] {
	var route atomic.Pointer[pod]
	route.Store(to)
	port := harness.Get[*corev1.Service](e, e.Key("shop-webhook")).Spec.Ports[0].TargetPort
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.OK(err)
	forward(e.T, listener, func() (net.Conn, error) { return route.Load().dial(port) })
	redirect := func(c *registrationv1.WebhookClientConfig) {
		c.URL, c.Service = new("https://"+listener.Addr().String()+*c.Service.Path), nil
	}
	mutating := harness.Get[*registrationv1.MutatingWebhookConfiguration](e, settle.Key{Name: "shop"})
	validating := harness.Get[*registrationv1.ValidatingWebhookConfiguration](e, settle.Key{Name: "shop"})
	redirect(&mutating.Webhooks[0].ClientConfig)
	redirect(&validating.Webhooks[0].ClientConfig)
	e.OK(errors.Join(e.User.Update(e.Context(), mutating), e.User.Update(e.Context(), validating)))
	return &route
}
