// Package ctrlcache gives a controller-runtime operator settle's cache, which keeps objects
// compressed and indexes their labels. Nothing else in the operator changes:
//
//	mgr, err := ctrl.NewManager(cfg, ctrl.Options{NewCache: ctrlcache.New})
//
// It follows the minor version of controller-runtime that matches settle's client-go.
package ctrlcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// New is a [cache.NewCacheFunc] that takes the place of [cache.New]. The options mean what they mean
// there, but for NewInformer, which is refused.
//
// Since objects are held encoded:
//
//   - Each read gets an object of its own, even with UnsafeDisableDeepCopy. Handlers share
//     theirs with one another, as in client-go, and must not change them.
//   - A transform must return the type that it was given, and only what that type encodes is kept.
//   - An informer is a [cache.Informer] and no more. It has no client-go store to hand out.
//
// The page docs/migrating.md lists every difference.
func New(cfg *rest.Config, opts cache.Options) (cache.Cache, error) {
	settings, err := newSettings(cfg, opts)
	if err != nil {
		return nil, fmt.Errorf("ctrlcache: %w", err)
	}
	log := ctrllog.Log.WithName("cache")
	server, err := wire.NewOver(settings.HTTPClient, cfg, slog.New(logr.ToSlogHandler(log)))
	if err != nil {
		return nil, fmt.Errorf("ctrlcache: %w", err)
	}
	return &adapter{
		settings: settings,
		server:   server,
		hot:      store.NewHotSet(0),
		versions: newVersionTable(),
		log:      log,
		started:  newSignal(),
		kinds:    map[kindID]*kind{},
	}, nil
}

// An adapter is a cache.Cache. It has a kind for each way in which objects are asked for, and each
// kind has a feed for each of its namespaces that is in use.
type adapter struct {
	settings *settings
	server   *wire.Client
	hot      *store.HotSet
	versions *versionTable
	log      logr.Logger
	started  signal
	running  sync.WaitGroup

	mu    sync.RWMutex    // guards each kind's feeds too
	ctx   context.Context // of Start; nil before
	kinds map[kindID]*kind
}

// Start runs the informers, present and future, until ctx ends and their handlers have returned.
func (a *adapter) Start(ctx context.Context) error {
	a.mu.Lock()
	if a.ctx != nil {
		a.mu.Unlock()
		return errors.New("the cache was already started; make a new one to start again")
	}
	a.ctx = ctx
	for _, f := range a.feedsLocked() {
		a.startLocked(f)
	}
	a.started.raise()
	a.mu.Unlock()

	<-ctx.Done()
	a.mu.Lock()
	feeds := a.feedsLocked() // any later one sees that ctx has ended
	a.mu.Unlock()
	for _, f := range feeds {
		f.stop()
	}
	a.running.Wait()
	return nil
}

func (a *adapter) startLocked(f *feed) {
	if a.ctx.Err() != nil {
		f.stop()
		return
	}
	f.start(a.ctx)
	a.running.Go(f.wait)
}

func (a *adapter) feedsLocked() (feeds []*feed) {
	for _, k := range a.kinds {
		feeds = slices.AppendSeq(feeds, maps.Values(k.feeds))
	}
	return feeds
}

// NeedLeaderElection has a manager run the cache on every replica.
func (a *adapter) NeedLeaderElection() bool { return false }

// WaitForCacheSync waits for Start, and then for the informers that exist and are not removed meanwhile.
func (a *adapter) WaitForCacheSync(ctx context.Context) bool {
	if !a.started.raised() {
		select {
		case <-a.started.Done():
		case <-ctx.Done():
			return false
		}
	}
	a.mu.RLock()
	feeds, running := a.feedsLocked(), a.ctx
	a.mu.RUnlock()
	for _, f := range feeds {
		if f.awaitSync(ctx) != nil && (ctx.Err() != nil || running.Err() != nil) {
			return false
		}
	}
	return true
}

func (a *adapter) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	id, err := a.identify(obj)
	if err != nil {
		return nil, err
	}
	return a.informer(ctx, id, opts)
}

func (a *adapter) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	obj, err := a.settings.Scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	return a.informer(ctx, kindID{gvk, formOf(obj)}, opts)
}

func (a *adapter) informer(ctx context.Context, id kindID, opts []cache.InformerGetOption) (cache.Informer, error) {
	var options cache.InformerGetOptions
	for _, opt := range opts {
		opt(&options)
	}
	feeds, err := a.open(id, allNamespaces, true)
	if err != nil {
		return nil, err
	}
	if a.started.raised() && (options.BlockUntilSynced == nil || *options.BlockUntilSynced) {
		if err := feeds.awaitSync(ctx); err != nil {
			return nil, err
		}
	}
	return newInformer(feeds), nil
}

// RemoveInformer asks the server nothing, so it works for a kind that is gone. Nor does it wait, so a
// handler may call it.
func (a *adapter) RemoveInformer(_ context.Context, obj client.Object) error {
	id, err := a.identify(obj)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if k := a.kinds[id]; k != nil {
		for _, f := range k.feeds {
			f.stop()
		}
		delete(a.kinds, id)
	}
	return nil
}

func (a *adapter) IndexField(_ context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	id, err := a.identify(obj)
	if err != nil {
		return err
	}
	if extract == nil {
		return fmt.Errorf("the index %q of %s needs a function", field, id.gvk.Kind)
	}
	feeds, err := a.open(id, allNamespaces, true)
	if err != nil {
		return err
	}
	return feeds.each(func(f *feed) error {
		return f.addIndex(fieldPrefix+field, plainValues, func(obj client.Object) ([]string, error) { return extract(obj), nil })
	})
}

// A scope picks some of a kind's namespaces, as they are configured.
type scope func(*kind) ([]string, error)

func allNamespaces(k *kind) ([]string, error) { return k.namespaces, nil }

// open returns the feeds of a kind within a scope. It makes and starts the missing ones, if it may.
func (a *adapter) open(id kindID, within scope, mayAdd bool) (feeds, error) {
	a.mu.RLock()
	k := a.kinds[id]
	found, complete := k.find(within)
	a.mu.RUnlock()
	if complete {
		return found, nil
	}
	var err error
	if k == nil {
		if !mayAdd {
			return nil, &cache.ErrResourceNotCached{GVK: id.gvk}
		}
		if k, err = newKind(id, a.settings); err != nil { // may ask the server, so no lock is held
			return nil, err
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.kinds[id] == nil {
		k.feeds = map[string]*feed{}
		a.kinds[id] = k
	}
	k = a.kinds[id]
	namespaces, err := within(k)
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		if k.feeds[namespace] != nil {
			continue
		}
		if !mayAdd {
			return nil, &cache.ErrResourceNotCached{GVK: id.gvk}
		}
		k.feeds[namespace] = newFeed(a, k, namespace)
		if a.ctx != nil {
			a.startLocked(k.feeds[namespace])
		}
	}
	found, _ = k.find(within)
	return found, nil
}

func (a *adapter) identify(obj runtime.Object) (kindID, error) {
	gvk, err := gvkOf(obj, a.settings.Scheme)
	return kindID{gvk, formOf(obj)}, err
}
