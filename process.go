package settle

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// BindFlags defines on fs the flags that operators usually have, which set
// fields of o. What o holds now is each flag's default.
func (o *Options) BindFlags(fs *flag.FlagSet) {
	fs.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "the kubeconfig `file`; by default $KUBECONFIG, the Pod's ServiceAccount, then ~/.kube/config")
}

// LoadConfig finds the cluster: in o.Kubeconfig if it is set, or else in
// $KUBECONFIG, the Pod's ServiceAccount or ~/.kube/config, in that order.
func (o *Options) LoadConfig() (*rest.Config, error) {
	if o.Kubeconfig == "" && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		if cfg, err := rest.InClusterConfig(); err == nil {
			return cfg, nil
		}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.Kubeconfig, nil
	// Not the deferred loader, which turns to the Pod's own cluster when the named file is empty.
	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("found no cluster in %q; pass --kubeconfig, set $KUBECONFIG, or run in a Pod with a ServiceAccount", rules.GetLoadingPrecedence())
	}
	return cfg, err
}

// SignalContext returns a context for [Manager.Run] that ends at SIGINT or
// SIGTERM. A second signal ends the process at once.
func SignalContext() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}
