package ctrlcache

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/settle-k8s/settle/internal/cluster/reflector"
	"github.com/settle-k8s/settle/internal/cluster/store"
)

const namespaceField = "metadata.namespace"

// A feed is one watch, with its store and the handlers that follow it.
type feed struct {
	*codec
	name        string
	log         logr.Logger
	store       *store.Store
	reflection  reflector.Config
	onFailure   toolscache.WatchErrorHandlerWithContext // may be nil
	events      *broadcast
	versions    *versionTable
	indexes     indexes
	skipsCopies bool          // UnsafeDisableDeepCopy
	syncPeriod  time.Duration // of handlers that ask for none

	stopped signal
	running sync.WaitGroup

	mu        sync.Mutex
	started   bool
	minResync time.Duration // the shortest period that a handler can have; 0: no resyncs
	failure   error         // why the watch does not work, or nil
}

func newFeed(a *adapter, k *kind, namespace string) *feed {
	config := k.configs[namespace]
	f := &feed{
		name:        fmt.Sprintf("%s (%T)", k.gvk.Kind, k.blank),
		log:         a.log.WithValues("kind", k.gvk.GroupKind().String()),
		onFailure:   a.settings.DefaultWatchErrorHandler,
		versions:    a.versions,
		skipsCopies: *config.UnsafeDisableDeepCopy,
		// The jitter keeps the kinds from resyncing all at once.
		syncPeriod: max(time.Duration(float64(*config.SyncPeriod)*(0.9+0.2*rand.Float64())), 0),
		stopped:    newSignal(),
	}
	f.minResync = f.syncPeriod
	f.codec = &codec{kind: k, transform: config.Transform, log: f.log}
	if namespace == cache.AllNamespaces {
		// A role in that one namespace is then enough.
		namespace, _ = config.FieldSelector.RequiresExactMatch(namespaceField)
	}
	if namespace != cache.AllNamespaces {
		f.name += " in " + namespace
	}

	f.events = &broadcast{synced: newSignal()}
	storage := store.Config{
		Kind: k.gvk, New: func() runtime.Object { return k.newObject() }, Hot: a.hot,
		Observe: f.events.observe, ReportFinal: true,
	}
	if config.Transform != nil {
		storage.Transform = f.transformEncoded
	}
	f.store = store.New(storage)
	f.events.store = f.store
	f.reflection = reflector.Config{
		Client: a.server, Store: f.store, Log: slog.New(logr.ToSlogHandler(a.log)),
		Kind: k.gvk, Resource: &k.resource, Format: k.format,
		Namespace: namespace, Labels: config.LabelSelector.String(), Fields: config.FieldSelector.String(),
		NoBookmarks: !*config.EnableWatchBookmarks,
		// client-go lists after each failed watch, so there are operators that work with a role that lacks the verb.
		PollIfForbidden: true,
		Listed:          f.events.listed,
	}
	return f
}

// start watches until ctx ends or f is stopped.
func (f *feed) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, f.log))
	context.AfterFunc(f.stopped, cancel)
	reflection := f.reflection
	reflection.Health = func(err error) { f.noteHealth(ctx, err) }
	reflection.Polling = reflection.Health

	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = true
	f.running.Go(func() { reflector.New(reflection).Run(ctx) })
	for _, l := range f.events.followers() {
		f.running.Go(l.run)
	}
}

// stop does not wait.
func (f *feed) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped.raise()
}

// wait returns once f has been stopped and nothing of it runs.
func (f *feed) wait() {
	<-f.stopped.Done()
	f.running.Wait()
}

func (f *feed) noteHealth(ctx context.Context, err error) {
	f.mu.Lock()
	f.failure = err
	f.mu.Unlock()
	if err == nil || f.onFailure == nil {
		return
	}
	// The handler takes one of client-go's reflectors. This one is never run: it only says what failed.
	like := f.kind.newObject()
	like.GetObjectKind().SetGroupVersionKind(f.kind.gvk)
	stand := toolscache.NewReflectorWithOptions(&toolscache.ListWatch{}, like, nil, toolscache.ReflectorOptions{Name: f.name})
	f.onFailure(ctx, stand, err)
}

// awaitSync returns nil once the first list is in, or else a Timeout that says what is wrong.
func (f *feed) awaitSync(ctx context.Context) error {
	if f.events.synced.raised() {
		return nil
	}
	message := "failed waiting for the informer of " + f.name + " to sync"
	select {
	case <-f.events.synced.Done():
		return nil
	case <-f.stopped.Done():
		message += ": it was stopped"
	case <-ctx.Done():
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure != nil {
		message += ": " + f.failure.Error()
	}
	return apierrors.NewTimeoutError(message, 0)
}

// feeds are some of one kind's, by namespace.
type feeds []*feed

func (all feeds) each(do func(*feed) error) error {
	for _, f := range all {
		if err := do(f); err != nil {
			return err
		}
	}
	return nil
}

func (all feeds) awaitSync(ctx context.Context) error {
	return all.each(func(f *feed) error { return f.awaitSync(ctx) })
}
