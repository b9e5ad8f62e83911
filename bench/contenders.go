package main

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/settle-k8s/settle"
)

// A library is a manager of either sort, used only through its public API.
type library interface {
	run(context.Context) error
	get(context.Context, kind, settle.Key) error
	list(context.Context, kind) ([]settle.Key, error)
}

// A contender is a library with its settings.
type contender struct {
	name string
	new  func(*rest.Config, *runtime.Scheme) (library, error)
}

// contenders returns settle, and then those that it is compared with.
func contenders() []contender {
	return []contender{
		{"settle", newSettle},
		{"controller-runtime", newPeer(cache.Options{})},
		{"controller-runtime, no managedFields", newPeer(cache.Options{DefaultTransform: cache.TransformStripManagedFields()})},
	}
}

type settleLibrary struct{ manager *settle.Manager }

func newSettle(cfg *rest.Config, scheme *runtime.Scheme) (library, error) {
	m, err := settle.NewManager(cfg, settle.Options{Name: "bench", Scheme: scheme, Logger: slog.New(slog.DiscardHandler)})
	return settleLibrary{m}, err
}

func (l settleLibrary) run(ctx context.Context) error { return l.manager.Run(ctx) }

func (l settleLibrary) get(ctx context.Context, k kind, key settle.Key) error {
	return k.get(ctx, l.manager.Client(), key)
}

func (l settleLibrary) list(ctx context.Context, k kind) ([]settle.Key, error) {
	return k.list(ctx, l.manager.Client())
}

type peerLibrary struct{ manager manager.Manager }

func newPeer(options cache.Options) func(*rest.Config, *runtime.Scheme) (library, error) {
	return func(cfg *rest.Config, scheme *runtime.Scheme) (library, error) {
		ctrllog.SetLogger(logr.Discard())
		m, err := manager.New(cfg, manager.Options{Scheme: scheme, Cache: options, Metrics: metricsserver.Options{BindAddress: "0"}})
		return peerLibrary{m}, err
	}
}

func (l peerLibrary) run(ctx context.Context) error { return l.manager.Start(ctx) }

func (l peerLibrary) get(ctx context.Context, k kind, key settle.Key) error {
	return l.manager.GetClient().Get(ctx, key, k.newObject())
}

func (l peerLibrary) list(ctx context.Context, k kind) (keys []settle.Key, err error) {
	list := k.newList()
	if err := l.manager.GetClient().List(ctx, list); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object, err := meta.Accessor(item)
		if err == nil {
			keys = append(keys, settle.Key{Namespace: object.GetNamespace(), Name: object.GetName()})
		}
		return err
	})
	return keys, err
}
