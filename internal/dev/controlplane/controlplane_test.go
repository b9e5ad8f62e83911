package controlplane

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func start(t *testing.T, opts Options) (*ControlPlane, *kubernetes.Clientset) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	c, err := Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	return c, kubernetes.NewForConfigOrDie(c.Config())
}

// create makes a ConfigMap and returns its resourceVersion.
func create(t *testing.T, client kubernetes.Interface, name string) int {
	t.Helper()
	made, err := client.CoreV1().ConfigMaps("default").Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	must(t, err)
	version, err := strconv.Atoi(made.ResourceVersion)
	must(t, err)
	return version
}

func get(t *testing.T, client kubernetes.Interface, name string) error {
	_, err := client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
	return err
}

func webhookFor(resource string, client admissionv1.WebhookClientConfig) admissionv1.ValidatingWebhook {
	return admissionv1.ValidatingWebhook{
		Name:                    resource + ".example.com",
		ClientConfig:            client,
		SideEffects:             new(admissionv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}},
	}
}

func TestBareControlPlane(t *testing.T) {
	c, admin := start(t, Options{Bare: true})
	ctx := t.Context()
	create(t, admin, "early")

	t.Run("RBAC decides what others may do", func(t *testing.T) {
		userConfig, err := c.UserConfig("someone", "readers")
		must(t, err)
		accountConfig, err := c.ServiceAccountConfig("default", "operator")
		must(t, err)
		for _, test := range []struct {
			cfg     *rest.Config
			subject rbacv1.Subject
		}{
			{userConfig, rbacv1.Subject{Kind: "Group", Name: "readers"}},
			{accountConfig, rbacv1.Subject{Kind: "ServiceAccount", Namespace: "default", Name: "operator"}},
		} {
			client := kubernetes.NewForConfigOrDie(test.cfg)
			if err := get(t, client, "early"); !apierrors.IsForbidden(err) {
				t.Fatalf("%s with no role: got %v, want Forbidden", test.subject.Name, err)
			}
			_, err := admin.RbacV1().RoleBindings("default").Create(ctx, &rbacv1.RoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: test.subject.Name},
				Subjects:   []rbacv1.Subject{test.subject},
				RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
			}, metav1.CreateOptions{})
			must(t, err)
			eventually(t, "the role is granted", func() bool { return get(t, client, "early") == nil })
		}
	})

	t.Run("etcd refuses the cluster's users", func(t *testing.T) {
		health := func(credentials rest.TLSClientConfig) error {
			client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: credentials})
			must(t, err)
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, loopbackURL(c.etcd.port)+"/health", nil)
			must(t, err)
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}
		must(t, health(c.etcd.tls))
		user := c.Config().TLSClientConfig
		user.CAData = c.keys.etcdCA.certPEM
		if health(user) == nil {
			t.Error("etcd accepted a certificate meant for the API server")
		}
	})

	t.Run("Pods need no ServiceAccount", func(t *testing.T) {
		_, err := admin.CoreV1().Pods("default").Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "pod"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "image"}}},
		}, metav1.CreateOptions{})
		must(t, err)
	})

	t.Run("webhooks are called by URL but not by Service", func(t *testing.T) {
		var called atomic.Bool
		server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { called.Store(true) }))
		defer server.Close()
		ca, err := cert.EncodeCertificates(server.Certificate())
		must(t, err)
		// The Service stands for the same server, so a failure of this test dials nothing else.
		_, err = admin.CoreV1().Services("default").Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "hook"},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
		}, metav1.CreateOptions{})
		must(t, err)
		service := &admissionv1.ServiceReference{Namespace: "default", Name: "hook", Port: new(int32(server.Listener.Addr().(*net.TCPAddr).Port))}
		_, err = admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, &admissionv1.ValidatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "hooks"},
			Webhooks: []admissionv1.ValidatingWebhook{
				webhookFor("secrets", admissionv1.WebhookClientConfig{Service: service, CABundle: ca}),
				webhookFor("serviceaccounts", admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: ca}),
			},
		}, metav1.CreateOptions{})
		must(t, err)

		anyName := metav1.ObjectMeta{GenerateName: "x"}
		eventually(t, "the Service's webhook fails for want of a network", func() bool {
			_, err := admin.CoreV1().Secrets("default").Create(ctx, &corev1.Secret{ObjectMeta: anyName}, metav1.CreateOptions{})
			return err != nil && strings.Contains(err.Error(), "has-no-pod-or-service-network")
		})
		_, err = admin.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: anyName}, metav1.CreateOptions{})
		if !called.Load() {
			t.Errorf("the webhook with a URL was not called: %v", err)
		}
	})

	t.Run("the API server restarts on its port", func(t *testing.T) {
		c.StopAPIServer()
		if get(t, admin, "early") == nil {
			t.Fatal("a stopped API server answered")
		}
		must(t, c.RestartAPIServer(ctx))
		must(t, get(t, admin, "early"))
	})

	t.Run("a restore takes resourceVersions back", func(t *testing.T) {
		create(t, admin, "just-before")
		snapshot, err := c.Snapshot(ctx)
		must(t, err)
		var newest int
		for i := range 30 {
			newest = create(t, admin, "late-"+strconv.Itoa(i))
		}
		must(t, c.Restore(ctx, snapshot))
		must(t, get(t, admin, "just-before"))
		if err := get(t, admin, "late-0"); !apierrors.IsNotFound(err) {
			t.Errorf("an object made after the snapshot: got %v, want NotFound", err)
		}
		if version := create(t, admin, "restored"); version >= newest {
			t.Errorf("got resourceVersion %d after the restore, want less than %d", version, newest)
		}
	})

	t.Run("only an exit that was not asked for is a failure", func(t *testing.T) {
		if len(c.Failed()) > 0 {
			t.Fatal(<-c.Failed())
		}
		c.apiServer.process.kill()
		eventually(t, "the failure is reported", func() bool { return len(c.Failed()) > 0 })
		wantError(t, <-c.Failed(), "kube-apiserver stopped", "its log ends")
	})

	t.Run("Stop leaves nothing", func(t *testing.T) {
		etcd := c.etcd.process
		must(t, c.Stop())
		select {
		case <-etcd.exited:
		default:
			t.Error("etcd is still running")
		}
		if _, err := os.Stat(c.Dir()); !os.IsNotExist(err) {
			t.Errorf("the directory is still there: %v", err)
		}
		wantError(t, c.RestartAPIServer(ctx), "has been stopped")
	})
}

func TestUnknownControllerIsNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	_, err := Start(t.Context(), Options{WithoutControllers: []string{"jbo-controller"}})
	wantError(t, err, "kube-controller-manager stopped", "jbo-controller", "is not in the list of known controllers")
}

func TestSavedClusterMovesOffATakenPort(t *testing.T) {
	squatter, err := net.Listen("tcp", loopbackAddress(0))
	must(t, err)
	defer squatter.Close()
	path := t.TempDir()
	dir, err := openDirectory(path)
	must(t, err)
	dir.Port = squatter.Addr().(*net.TCPAddr).Port
	must(t, dir.saveRecord())
	must(t, dir.close())

	_, admin := start(t, Options{Bare: true, Dir: path})
	create(t, admin, "works")
}

func TestBareHasNoControllersToLeaveOut(t *testing.T) {
	_, err := Start(t.Context(), Options{Bare: true, WithoutControllers: []string{"job-controller"}})
	wantError(t, err, "bare cluster has no controllers")
}
