package ctrlcache

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// An informer is a cache.Informer over all the feeds of a kind.
type informer struct {
	feeds feeds
	check syncCheck
}

func newInformer(feeds feeds) *informer {
	var names []string
	var signals []signal
	for _, f := range feeds {
		names, signals = append(names, f.name), append(signals, f.events.synced)
	}
	return &informer{feeds, newSyncCheck(strings.Join(names, ", "), signals)}
}

// A registration is one handler on an informer.
type registration struct {
	syncCheck
	listeners []*listener
}

func (r *registration) HasSyncedChecker() toolscache.DoneChecker { return r.syncCheck }

func (r *registration) remove() {
	for _, l := range r.listeners {
		l.remove()
	}
}

func (i *informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, errors.New("the event handler is nil")
	}
	r, calling := &registration{}, new(sync.Mutex)
	var signals []signal
	for _, f := range i.feeds {
		l, err := f.listen(handler, opts, calling)
		if err != nil {
			r.remove()
			return nil, err
		}
		r.listeners, signals = append(r.listeners, l), append(signals, l.synced)
	}
	r.syncCheck = newSyncCheck(fmt.Sprintf("%s + event handler %T", i.check.name, handler), signals)
	return r, nil
}

func (i *informer) RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error {
	r, ok := handle.(*registration)
	if !ok || r == nil {
		return fmt.Errorf("%T is not a registration with this cache: pass what AddEventHandler returned", handle)
	}
	if r.listeners[0].feed == i.feeds[0] { // otherwise it is not registered here, and that is no error
		r.remove()
	}
	return nil
}

func (i *informer) AddIndexers(indexers toolscache.Indexers) error {
	for _, name := range slices.Sorted(maps.Keys(indexers)) {
		indexer := indexers[name]
		if indexer == nil {
			return fmt.Errorf("the index %q needs a function", name)
		}
		values := func(obj client.Object) ([]string, error) { return indexer(obj) }
		if err := i.feeds.each(func(f *feed) error { return f.addIndex(name, namespacedValues, values) }); err != nil {
			return err
		}
	}
	return nil
}

func (i *informer) HasSynced() bool { return i.check.HasSynced() }

func (i *informer) HasSyncedChecker() toolscache.DoneChecker { return i.check }

func (i *informer) IsStopped() bool {
	return !slices.ContainsFunc(i.feeds, func(f *feed) bool { return !f.stopped.raised() })
}
