package cache

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/wait"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	// watchWait is how long a large store's watch gets to reach the server's
	// version by itself. A quiet one never does, since bookmarks are a minute apart.
	watchWait = time.Second
	watchPoll = 20 * time.Millisecond
	// smallStore is a size that is quicker to compare than to wait for.
	smallStore        = 500
	catchUpFetchers   = 8
	maxCatchUpBackoff = 5 * time.Second
	// catchUpPatience is how long reads wait for a catch-up whose attempts fail.
	catchUpPatience = 3 * time.Second
)

// CatchUp makes every later read show all that anybody had written before the
// call. It returns at once; a read waits for its own kind, and for no other.
func (c *Cache) CatchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A partition that starts later needs no catch-up: its first list is one.
	for _, k := range c.allKindsLocked() {
		for _, p := range k.partitions {
			p.beginCatchUpLocked()
		}
	}
}

// catchUpKind is CatchUp for the stores of one kind that hold namespace.
func (c *Cache) catchUpKind(gk schema.GroupKind, namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.kinds[gk] {
		for _, p := range k.coveringLocked(namespace) {
			p.beginCatchUpLocked()
		}
	}
}

func (p *partition) beginCatchUpLocked() {
	if p.lag.begin() {
		p.kind.cache.watches.Go(func() { p.catchUp(p.ctx) })
	}
}

// lag is the state of a partition's catch-up.
type lag struct {
	mu      sync.Mutex
	changed chan struct{} // nil unless a catch-up is pending; closed after each attempt
	again   bool          // another was asked for since the current one began
	began   time.Time
	failure error // of the latest attempt
}

// begin asks for a catch-up, and reports whether the caller must start it.
func (l *lag) begin() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.again = l.changed != nil; !l.again {
		l.changed, l.began = make(chan struct{}), time.Now()
	}
	return !l.again
}

// attempted records an attempt's result, and reports whether the catch-up is complete.
func (l *lag) attempted(err error) (done bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.changed)
	done = err == nil && !l.again
	if l.changed, l.again, l.failure = nil, false, err; !done {
		l.changed = make(chan struct{})
	}
	return done
}

func (p *partition) awaitCatchUp(ctx context.Context) error {
	for first := true; ; first = false {
		p.lag.mu.Lock()
		changed, began, failure := p.lag.changed, p.lag.began, p.lag.failure
		p.lag.mu.Unlock()
		if changed == nil {
			return nil
		}
		if failure == nil || time.Since(began) < catchUpPatience && !apierrors.IsForbidden(failure) {
			if first {
				defer wait.ForCache(ctx, began)()
			}
			select {
			case <-changed:
				continue
			case <-p.ctx.Done():
				failure = errStopped
			case <-ctx.Done():
				failure = errors.Join(context.Cause(ctx), failure)
			}
		}
		return unreadable("waiting for %s to catch up after a change of Lease or a DeleteAllOf: %w", p.kind.gvk.Kind, failure)
	}
}

func (p *partition) catchUp(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		err := p.kind.cache.unserved(p.kind.gvk, p.reach(ctx))
		if p.lag.attempted(err) {
			p.kind.cache.Recovered(p.kind.gvk)
			return
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		if failures == 0 {
			p.kind.cache.Log.Warn("Cannot catch up after a change of Lease or a DeleteAllOf; will keep trying", "kind", p.kind.gvk.Kind, "error", err)
		}
		sleep(ctx, backoff.Delay(failures, maxCatchUpBackoff))
		failures++
	}
}

// reach brings the store up to the server's present version.
func (p *partition) reach(ctx context.Context) error {
	target, err := p.kind.cache.Client.Version(ctx, p.Selection)
	if err != nil {
		return err
	}
	if err := p.kind.await(ctx, &p.health); err != nil {
		return err
	}
	for start := time.Now(); ctx.Err() == nil; sleep(ctx, watchPoll) {
		if order, ok := wire.CompareVersions(p.store.Version(), target); ok && order >= 0 {
			return nil
		}
		if time.Since(start) >= watchWait || p.store.Stats().Objects < smallStore {
			break
		}
	}
	return p.compare(ctx)
}

// compare lists metadata, and fetches what the store has in an older version or not at all.
func (p *partition) compare(ctx context.Context) error {
	listed := sets.New[types.NamespacedName]()
	var behind []types.NamespacedName
	metadata := p.Selection
	metadata.Format = wire.Format{Protobuf: true, MetadataOnly: true}
	version, err := p.kind.cache.Client.List(ctx, metadata, func(obj wire.Object) error {
		m, err := obj.Meta()
		key := keyOf(m)
		listed.Insert(key)
		if e, _ := p.store.Get(key); e == nil || !atLeast(e.ResourceVersion(), m.ResourceVersion) {
			behind = append(behind, key)
		}
		return err
	})
	if err != nil {
		return err
	}
	var fetches errgroup.Group
	fetches.SetLimit(catchUpFetchers)
	for _, key := range behind {
		fetches.Go(func() error { return p.refresh(ctx, key) })
	}
	if err := fetches.Wait(); err != nil {
		return err
	}
	p.store.SkipTo(version, listed)
	return nil
}

func atLeast(version, other string) bool {
	order, ok := wire.CompareVersions(version, other)
	return version == other || ok && order > 0
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
