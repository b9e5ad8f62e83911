package settle

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/engine/remote"
)

const (
	defaultShutdownGrace = 20 * time.Second
	defaultLeaseDuration = 15 * time.Second
	maxShards            = 256
)

// config checks o, and returns it with its defaults as the engine takes it.
func (o *Options) config() (c engine.Config, err error) {
	if err := o.complete(); err != nil {
		return c, err
	}
	c = engine.Config{Name: o.Name, Kinds: &object.Kinds{Scheme: o.Scheme}, Log: o.Logger, DryRun: o.DryRun, HotSetBytes: o.HotSetBytes, ShutdownGrace: o.ShutdownGrace}
	c.AllowInKubeconfigs = slices.Clone(o.AllowInKubeconfigs)
	if err := remote.CheckAllowed(c.AllowInKubeconfigs); err != nil {
		return c, fmt.Errorf("in Options.AllowInKubeconfigs: %w", err)
	}
	if o.TracerProvider != nil {
		c.Tracer = o.TracerProvider.Tracer("github.com/settle-k8s/settle")
	}
	if c.Scope, c.Warm, err = o.scopes(c.Kinds); err != nil {
		return c, err
	}
	c.NamespaceSelector = o.NamespaceSelector
	c.Servers = engine.Servers{
		Metrics: o.MetricsAddress, MetricsSecure: o.MetricsSecure, MetricsCertDir: o.MetricsCertDir,
		Health: o.HealthAddress, Pprof: o.PprofAddress, Debug: o.DebugAddress, Webhook: o.WebhookAddress, WebhookCertDir: o.WebhookCertDir,
	}
	if c.Servers.WebhookService, err = engine.WebhookService(o.Name, o.WebhookService, o.WebhookAddress); err != nil {
		return c, err
	}
	c.Lease, err = o.lease()
	return c, err
}

func (o *Options) complete() error {
	if err := checkName("Options.Name", o.Name); err != nil {
		return err
	}
	if o.HotSetBytes < 0 || o.ShutdownGrace < 0 {
		return errors.New("Options.HotSetBytes and Options.ShutdownGrace cannot be negative; leave them zero for the defaults")
	}
	o.ShutdownGrace = cmp.Or(o.ShutdownGrace, defaultShutdownGrace)
	if o.MetricsCertDir != "" && !o.MetricsSecure {
		return errors.New("a certificate for metrics is given, but they are not served over TLS; set Options.MetricsSecure or --metrics-secure")
	}
	if o.WebhookCertDir != "" && o.WebhookAddress == "" {
		return errors.New("a certificate for webhooks is given, but no address; set Options.WebhookAddress or --webhook-bind-address")
	}
	if err := o.completeLogger(); err != nil {
		return err
	}
	if o.Scheme == nil {
		o.Scheme = runtime.NewScheme()
		return builtin.AddToScheme(o.Scheme)
	}
	return nil
}

func checkName(setting, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%s is %q; set it to at most 63 lower-case letters, digits and dashes, such as \"database\"", setting, name)
	}
	return nil
}

// scopes returns how each kind is cached, and the kinds that have options of their own.
func (o *Options) scopes(k *object.Kinds) (_ func(schema.GroupKind) cache.Scope, kinds []schema.GroupVersionKind, _ error) {
	namespaces, err := engine.NamespaceSet("Options.Namespaces", o.Namespaces)
	if err != nil {
		return nil, nil, err
	}
	if selector := o.NamespaceSelector; selector != nil {
		switch _, selectable := selector.Requirements(); {
		case !selectable:
			return nil, nil, errors.New("Options.NamespaceSelector matches nothing; remove it, or name a label")
		case selector.Empty():
			o.NamespaceSelector = nil
		case len(namespaces) > 0:
			return nil, nil, errors.New("both namespaces and a namespace selector are given; leave one out, or list a kind's own namespaces in Options.Kinds")
		}
	}
	selected := o.NamespaceSelector != nil
	standard := func(gk schema.GroupKind) cache.Scope {
		return cache.Scope{Namespaces: namespaces, Selected: selected, OnDemand: gk == schema.GroupKind{Kind: "Secret"}}
	}
	special := map[schema.GroupKind]cache.Scope{}
	for i, kind := range o.Kinds {
		gvk, err := k.Of(kind.Kind)
		if _, listed := special[gvk.GroupKind()]; err == nil && listed {
			err = fmt.Errorf("%s is listed twice; merge the entries", gvk.Kind)
		}
		if err == nil {
			special[gvk.GroupKind()], err = kind.narrow(standard(gvk.GroupKind()))
		}
		if err != nil {
			return nil, nil, fmt.Errorf("Options.Kinds[%d]: %w", i, err)
		}
		kinds = append(kinds, gvk)
	}
	return func(gk schema.GroupKind) cache.Scope {
		if scope, ok := special[gk]; ok {
			return scope
		}
		return standard(gk)
	}, kinds, nil
}

func (o KindOptions) narrow(scope cache.Scope) (_ cache.Scope, err error) {
	switch o.Bodies {
	case BodiesAlways, BodiesOnDemand:
		scope.OnDemand = o.Bodies == BodiesOnDemand
	case "":
	default:
		return scope, fmt.Errorf("there is no Bodies %q; use settle.BodiesAlways or settle.BodiesOnDemand", o.Bodies)
	}
	if o.Labels != nil && !o.Labels.Empty() {
		if _, selectable := o.Labels.Requirements(); !selectable {
			return scope, errors.New("the label selector matches nothing; remove it, or the kind's entry")
		}
		scope.Labels = o.Labels
	}
	if o.Fields != nil && !o.Fields.Empty() {
		scope.Fields = o.Fields
	}
	scope.JSON = o.JSON
	if len(o.Namespaces) > 0 {
		scope.Selected = false
		scope.Namespaces, err = engine.NamespaceSet("Namespaces", o.Namespaces)
	}
	return scope, err
}

func (o *Options) completeLogger() (err error) {
	if o.LogLevel == "" && o.LogFormat == "" {
		o.Logger = cmp.Or(o.Logger, slog.Default())
		return nil
	}
	if o.Logger != nil {
		return errors.New("the log level and format do not apply to a program that sets Options.Logger; leave out one or the other")
	}
	o.Logger, err = engine.NewLogger(cmp.Or(o.LogLevel, "info"), o.LogFormat)
	return err
}

// lease returns nil if the manager needs none.
func (o *Options) lease() (*lease.Config, error) {
	if o.Shards < 0 || o.Shards > maxShards {
		return nil, fmt.Errorf("Options.Shards is %d; set it between 1 and %d", o.Shards, maxShards)
	}
	if o.DryRun || !o.LeaderElection && o.Shards <= 1 {
		return nil, nil
	}
	config := lease.Config{
		Log: o.Logger, Namespace: o.LeaseNamespace, Name: cmp.Or(o.LeaseName, o.Name), Identity: lease.NewIdentity(),
		Shards: max(o.Shards, 1), Duration: cmp.Or(o.LeaseDuration, defaultLeaseDuration), DrainLimit: o.ShutdownGrace,
	}
	return engine.CompleteLease(config)
}
