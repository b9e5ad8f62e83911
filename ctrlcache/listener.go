package ctrlcache

import (
	"context"
	"fmt"
	goruntime "runtime"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/settle-k8s/settle/internal/cluster/store"
)

// shortestResync is client-go's floor.
const shortestResync = time.Second

// yieldEvery is how many events a listener delivers before it lets others run. In a burst
// that keeps them close enough together to share what they decode.
const yieldEvery = 16

// A listener is one handler on one feed. It has a queue and a goroutine of its own, and decodes there,
// so it holds up neither the watch nor another handler.
type listener struct {
	feed    *feed
	handler toolscache.ResourceEventHandler
	calling *sync.Mutex // shared by the handler's listeners, so that it gets one call at a time
	log     logr.Logger
	resync  time.Duration // 0: never
	synced  signal
	ended   signal        // it was removed, or its feed stopped
	wake    chan struct{} // holds a token if the queue may not be empty

	mu    sync.Mutex
	queue []event
}

// listen adds a handler, which runs from when f does.
func (f *feed) listen(handler toolscache.ResourceEventHandler, opts toolscache.HandlerOptions, calling *sync.Mutex) (*listener, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped.raised() {
		return nil, fmt.Errorf("no handler can be added to the informer of %s, because it has stopped already", f.name)
	}
	l := &listener{feed: f, handler: handler, calling: calling, log: ptr.Deref(opts.Logger, f.log), synced: newSignal(), wake: make(chan struct{}, 1)}
	l.ended.Context, l.ended.raise = context.WithCancel(f.stopped)
	l.resync = f.grantResyncLocked(ptr.Deref(opts.ResyncPeriod, f.syncPeriod))
	f.events.add(l)
	if f.started {
		f.running.Go(l.run)
	}
	return l, nil
}

// grantResyncLocked applies client-go's rules: a sync period of zero turns all resyncs off, and only a
// handler that comes before the start can lower the shortest period.
func (f *feed) grantResyncLocked(wanted time.Duration) time.Duration {
	if wanted <= 0 || f.minResync == 0 {
		return 0
	}
	wanted = max(wanted, shortestResync)
	if !f.started {
		f.minResync = min(f.minResync, wanted)
	}
	return max(wanted, f.minResync)
}

// remove drops what is queued. A call that is under way runs to its end.
func (l *listener) remove() {
	l.ended.raise()
	l.feed.events.remove(l)
	l.take()
}

func (l *listener) enqueue(events []event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, events...)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *listener) take() (events []event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	events, l.queue = l.queue, nil
	return events
}

func (l *listener) run() {
	var resyncs <-chan time.Time
	if l.resync > 0 {
		resyncs = time.Tick(l.resync)
	}
	for {
		select {
		case <-l.ended.Done():
			return
		case <-resyncs:
			l.feed.events.resync(l)
		case <-l.wake:
			events := l.take()
			for i := 0; i < len(events) && !l.ended.raised(); i++ {
				l.deliver(events[i])
				events[i] = event{} // lets go of its entries
				if (i+1)%yieldEvery == 0 {
					goruntime.Gosched()
				}
			}
		}
	}
}

// deliver calls the handler. To it, a version that cannot be decoded was never there.
func (l *listener) deliver(e event) {
	defer utilruntime.HandleCrashWithLogger(l.log)
	current := l.decode(e.new)
	old := current
	if e.old != e.new {
		old = l.decode(e.old)
	}
	l.calling.Lock()
	defer l.calling.Unlock()
	switch {
	case l.ended.raised():
	case e.what == caughtUp:
		l.synced.raise()
	case e.what == deleted && old != nil:
		l.handler.OnDelete(old)
	case e.what == deleted || e.what == vanished:
		l.handler.OnDelete(l.tombstone(e.old, old))
	case current == nil:
	case old == nil:
		l.handler.OnAdd(current, e.what == addedInitially)
	default:
		l.handler.OnUpdate(old, current)
	}
}

// decode returns nil for a nil entry, or one that does not fit the Go type.
func (l *listener) decode(e *store.Entry) runtime.Object {
	if e == nil {
		return nil
	}
	v := l.feed.versions.of(e)
	v.decoding.Do(func() {
		if v.object, v.err = l.feed.store.DecodeCold(e, l.feed.kind.blank); v.err == nil {
			l.feed.asHeld(v.object)
		}
	})
	if v.err != nil {
		l.log.Error(v.err, "A handler misses a version that cannot be decoded")
		return nil
	}
	return v.object
}

// tombstone stands for a deleted object. With no last state to show, it shows the identity.
func (l *listener) tombstone(e *store.Entry, last runtime.Object) toolscache.DeletedFinalStateUnknown {
	if last == nil {
		obj := l.feed.kind.newObject()
		obj.GetObjectKind().SetGroupVersionKind(l.feed.kind.gvk)
		obj.SetNamespace(e.Key().Namespace)
		obj.SetName(e.Key().Name)
		obj.SetUID(e.UID())
		obj.SetResourceVersion(e.ResourceVersion())
		last = l.feed.asHeld(obj)
	}
	return toolscache.DeletedFinalStateUnknown{Key: toolscache.NamespacedNameAsObjectName(e.Key()).String(), Obj: last}
}
