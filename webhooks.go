package settle

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle-k8s/settle/internal/server/hooks"
	"github.com/settle-k8s/settle/internal/server/serve"
)

// webhookHost is embedded in a Manager, under this unexported name, for package webhook to find.
type webhookHost = hooks.Host

func (m *Manager) hostWebhooks() error {
	o := &m.opts
	if o.WebhookCertDir != "" && o.WebhookAddress == "" {
		return errors.New("a certificate for webhooks is given, but no address; set Options.WebhookAddress or --webhook-bind-address")
	}
	service, err := o.webhookService()
	if err != nil {
		return err
	}
	m.webhooks = hooks.New(hooks.Config{
		Client: m.wire, Log: o.Logger, Registry: m.metrics.Registry, FieldManager: o.Name,
		Address: o.WebhookAddress, CertDir: o.WebhookCertDir, Service: service,
	})
	m.webhookHost = hooks.NewHost(hooks.Parts{Server: m.webhooks, KindOf: m.kinds.ofType, BeforeRun: m.beforeRun})
	return nil
}

// webhookService returns the zero Key if only a local cluster can name it. That
// holds without an address even in a Pod, which may be where tests run.
func (o *Options) webhookService() (Key, error) {
	namespace, inPod := podNamespace()
	if o.WebhookService == "" {
		if !inPod || o.WebhookAddress == "" {
			return Key{}, nil
		}
		return Key{Namespace: namespace, Name: hooks.ServiceName(o.Name)}, nil
	}
	service := Key{Namespace: namespace, Name: o.WebhookService}
	if namespace, name, qualified := strings.Cut(o.WebhookService, "/"); qualified {
		service = Key{Namespace: namespace, Name: name}
	}
	if len(validation.IsDNS1123Label(service.Namespace))+len(validation.IsDNS1123Label(service.Name)) > 0 {
		return Key{}, fmt.Errorf("Options.WebhookService is %q; write it as NAMESPACE/NAME, or in a Pod as NAME", o.WebhookService)
	}
	return service, nil
}

// startWebhooks comes before the cache, whose first list may need them.
func (m *Manager) startWebhooks() (stop func(), err error) {
	if m.webhooks.Empty() || m.opts.DryRun || m.opts.WebhookAddress != "" && serve.Off(m.opts.WebhookAddress) {
		return func() {}, nil
	}
	m.readyChecks = append(m.readyChecks, serve.Check{Name: webhookCheck, Run: m.webhooks.Ready})
	return m.webhooks.Start()
}
