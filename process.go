package settle

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster"
)

// BindFlags defines on fs the flags that operators usually have, which set
// fields of o. What o holds now is each flag's default.
func (o *Options) BindFlags(fs *flag.FlagSet) {
	fs.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "the kubeconfig `file`; by default $KUBECONFIG, the Pod's ServiceAccount, then ~/.kube/config")
	fs.StringVar(&o.LogLevel, "log-level", o.LogLevel, "the least `level` to log: debug, info, warn or error")
	fs.StringVar(&o.LogFormat, "log-format", o.LogFormat, "the log's `format`: text or json")
	fs.Var((*commaList)(&o.Namespaces), "namespaces", "see only these `namespaces`, separated by commas; by default all")
	fs.Func("namespace-selector", "see only the namespaces whose labels match this `selector`, such as team=shop", func(text string) (err error) {
		o.NamespaceSelector, err = labels.Parse(text)
		return err
	})
	fs.Var((*commaList)(&o.AllowInKubeconfigs), "allow-in-kubeconfigs", "let the kubeconfigs of other clusters use these `features`: exec, auth-provider, files, proxy, insecure")
	fs.BoolVar(&o.DryRun, "dry-run", o.DryRun, "report what would change, and change nothing")

	fs.BoolVar(&o.LeaderElection, "leader-elect", o.LeaderElection, "work only while holding a Lease, so that several replicas can run")
	fs.IntVar(&o.Shards, "shards", o.Shards, "spread keys over this `number` of Leases, which the replicas share")
	fs.StringVar(&o.LeaseName, "leader-election-id", o.LeaseName, "the Lease's `name`; by default the operator's")
	fs.StringVar(&o.LeaseNamespace, "leader-election-namespace", o.LeaseNamespace, "the Lease's `namespace`; by default the Pod's")
	fs.DurationVar(&o.LeaseDuration, "leader-elect-lease-duration", o.LeaseDuration, "how long to wait for a silent replica; by default 15s")

	fs.StringVar(&o.MetricsAddress, "metrics-bind-address", o.MetricsAddress, "serve /metrics at this `address`, such as :8080")
	fs.BoolVar(&o.MetricsSecure, "metrics-secure", o.MetricsSecure, "serve metrics over TLS, to tokens that may get /metrics")
	fs.StringVar(&o.MetricsCertDir, "metrics-cert-path", o.MetricsCertDir, "the `directory` with tls.crt and tls.key for --metrics-secure; by default self-signed")
	fs.StringVar(&o.HealthAddress, "health-probe-bind-address", o.HealthAddress, "serve /healthz and /readyz at this `address`, such as :8081")
	fs.StringVar(&o.DebugAddress, "debug-bind-address", o.DebugAddress, "serve the debug page and settle explain at this `address`; :8082 means loopback, and any other host needs TLS and a token")
	fs.StringVar(&o.PprofAddress, "pprof-bind-address", o.PprofAddress, "serve Go's profiles at this `address`; :8083 means loopback")

	fs.StringVar(&o.WebhookAddress, "webhook-bind-address", o.WebhookAddress, "serve webhooks at this `address`, such as :9443; by default only to a local cluster")
	fs.StringVar(&o.WebhookCertDir, "webhook-cert-path", o.WebhookCertDir, "the `directory` with the webhooks' tls.crt and tls.key; by default the operator makes its own")
	fs.StringVar(&o.WebhookService, "webhook-service", o.WebhookService, "the Service that leads to the webhooks, as `[NAMESPACE/]NAME`; by default the operator's name and -webhook")
}

// A commaList is a flag whose value replaces the whole list.
type commaList []string

func (l *commaList) String() string { return strings.Join(*l, ",") }

func (l *commaList) Set(text string) error {
	if *l = nil; text != "" {
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item == "" {
				return errors.New("a name is empty; remove the spare comma")
			}
			*l = append(*l, item)
		}
	}
	return nil
}

// LoadConfig finds the cluster: in o.Kubeconfig if it is set, or else in
// $KUBECONFIG, the Pod's ServiceAccount or ~/.kube/config, in that order.
func (o *Options) LoadConfig() (*rest.Config, error) {
	return cluster.LoadConfig(o.Kubeconfig)
}

// SignalContext returns a context for [Manager.Run] that ends at SIGINT or
// SIGTERM. A second signal ends the process at once.
func SignalContext() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}
