package controlplane

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The flags in this file must suit every supported Kubernetes, and etcd from 3.5 on.

func (c *ControlPlane) newServer(name string) *server {
	return &server{name: name, binary: c.binaries[name], dir: c.dir, tls: c.keys.admin, failed: c.reportFailure}
}

func (c *ControlPlane) newEtcd() *server {
	s := c.newServer(etcd)
	ca, pair := c.keys.etcdCA.file, c.keys.etcd
	s.tls = rest.TLSClientConfig{CAFile: ca, CertFile: pair.cert, KeyFile: pair.key}
	s.flags = func(port int) []string {
		peerURL := loopbackURL(0) // etcd insists on listening for peers, but has none
		return []string{
			"--data-dir=" + c.dir.path(etcdDir),
			"--listen-client-urls=" + loopbackURL(port),
			"--advertise-client-urls=" + loopbackURL(port),
			"--client-cert-auth",
			"--trusted-ca-file=" + ca,
			"--cert-file=" + pair.cert,
			"--key-file=" + pair.key,
			"--listen-peer-urls=" + peerURL,
			"--initial-advertise-peer-urls=" + peerURL,
			"--initial-cluster=default=" + peerURL,
			"--peer-client-cert-auth",
			"--peer-trusted-ca-file=" + ca,
			"--peer-cert-file=" + pair.cert,
			"--peer-key-file=" + pair.key,
			"--enable-grpc-gateway=false",
			"--log-level=warn",
			"--unsafe-no-fsync=" + strconv.FormatBool(c.dir.Temporary),
		}
	}
	s.ready = allServed("/health")
	return s
}

// noClusterNetwork sends what the API server would dial inside the cluster
// (Services, Pods and kubelets) to a socket that does not exist. Their addresses
// are made up, and may be someone's real ones. The socket's name ends up in the
// error. Webhooks that are given by URL are not affected.
const noClusterNetwork = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport:
      uds:
        udsName: this-local-cluster-has-no-pod-or-service-network
`

func (c *ControlPlane) newAPIServer(opts Options) (*server, error) {
	egressFile := c.dir.path(runDir, "egress.yaml")
	if err := os.WriteFile(egressFile, []byte(noClusterNetwork), 0o600); err != nil {
		return nil, err
	}
	s := c.newServer(apiServer)
	s.port = c.dir.Port
	s.flags = func(port int) []string {
		return []string{
			"--bind-address=" + loopback,
			"--secure-port=" + strconv.Itoa(port),
			"--advertise-address=" + loopback,
			"--endpoint-reconciler-type=none", // an endpoint may not be on loopback
			"--egress-selector-config-file=" + egressFile,
			"--service-cluster-ip-range=10.96.0.0/16",
			"--tls-cert-file=" + c.keys.serving.cert,
			"--tls-private-key-file=" + c.keys.serving.key,
			"--client-ca-file=" + c.keys.clusterCA.file,
			"--authorization-mode=RBAC",
			"--etcd-servers=" + loopbackURL(c.etcd.port),
			"--etcd-cafile=" + c.keys.etcdCA.file,
			"--etcd-certfile=" + c.keys.etcd.cert,
			"--etcd-keyfile=" + c.keys.etcd.key,
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=" + c.keys.serviceAccountKey,
			"--service-account-signing-key-file=" + c.keys.serviceAccountKey,
			"--disable-admission-plugins=" + strings.Join(opts.strandedAdmissionPlugins(), ","),
			"--allow-privileged",
		}
	}
	s.ready = allServed("/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default")
	return s, nil
}

func (c *ControlPlane) newControllerManager(opts Options) (*server, error) {
	kubeconfigFile := c.dir.path(keyDir, "controller-manager.kubeconfig")
	// system:masters spares each controller the cost of a token of its own.
	cfg, err := c.UserConfig("system:kube-controller-manager", "system:masters")
	if err != nil {
		return nil, err
	}
	if err := clientcmd.WriteToFile(*Kubeconfig(cfg), kubeconfigFile); err != nil {
		return nil, err
	}
	controllers := "*"
	for _, name := range opts.WithoutControllers {
		controllers = "-" + name + "," + controllers
	}
	s := c.newServer(controllerManager)
	s.flags = func(port int) []string {
		return []string{
			"--bind-address=" + loopback,
			"--secure-port=" + strconv.Itoa(port),
			"--tls-cert-file=" + c.keys.serving.cert,
			"--tls-private-key-file=" + c.keys.serving.key,
			"--kubeconfig=" + kubeconfigFile,
			"--controllers=" + controllers,
			"--leader-elect=false",
			"--kube-api-qps=1000",
			"--kube-api-burst=2000",
			"--root-ca-file=" + c.keys.clusterCA.file,
			"--service-account-private-key-file=" + c.keys.serviceAccountKey,
			"--flex-volume-plugin-dir=" + c.dir.path(runDir, "volume-plugins"), // or it creates one under /usr
		}
	}
	s.ready = func(ctx context.Context, get getter) error {
		// It is healthy from the start, and lists its controllers once it has made them.
		checks, err := get(ctx, "/healthz?verbose")
		if err == nil && !strings.Contains(checks, "-controller ok") {
			return errors.New("no controller has started")
		}
		return err
	}
	return s, nil
}

func allServed(paths ...string) probe {
	return func(ctx context.Context, get getter) error {
		for _, path := range paths {
			if _, err := get(ctx, path); err != nil {
				return err
			}
		}
		return nil
	}
}

// runs reports whether an upstream controller runs. It takes all of the controller's names.
func (o Options) runs(names ...string) bool {
	return !o.Bare && !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(o.WithoutControllers, name) })
}

func (o Options) makesServiceAccounts() bool {
	return o.runs("serviceaccount-controller", "serviceaccount")
}

// strandedAdmissionPlugins lists the plugins that would leave objects waiting
// for a controller that does not run.
func (o Options) strandedAdmissionPlugins() []string {
	var plugins []string
	if !o.makesServiceAccounts() {
		plugins = append(plugins, "ServiceAccount")
	}
	if !o.runs("node-lifecycle-controller", "nodelifecycle") {
		plugins = append(plugins, "TaintNodesByCondition")
	}
	if !o.runs("persistentvolumeclaim-protection-controller", "pvc-protection") ||
		!o.runs("persistentvolume-protection-controller", "pv-protection") {
		plugins = append(plugins, "StorageObjectInUseProtection")
	}
	return plugins
}
