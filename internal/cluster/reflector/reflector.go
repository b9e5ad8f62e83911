// Package reflector keeps a store equal to a selection of objects on the API
// server, by listing them and then following their changes.
package reflector

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	maxPause = 10 * time.Second
	// maxRetryAfter keeps one mistaken header from stopping a watch for good.
	maxRetryAfter = 5 * time.Minute
)

// Config says what to reflect, and where to.
type Config struct {
	Client *wire.Client
	Store  *store.Store
	Log    *slog.Logger

	Kind           schema.GroupVersionKind // need not exist yet
	Namespace      string                  // empty: all. Ignored for a cluster-scoped kind.
	Labels, Fields string                  // selectors
	Format         wire.Format

	// Resource, if set, stands in for discovery. If the server lacks it, the failure is a NotFound.
	Resource *wire.Resource
	// NoBookmarks asks for none. Lists are then paged, since a streaming one ends with a bookmark.
	NoBookmarks bool
	// PollIfForbidden treats a watch that RBAC forbids like one that the server does not support: the kind is polled.
	PollIfForbidden bool

	// Resolved, if set, is called with each answer of discovery, before it is used.
	Resolved func(wire.Resource)
	// Polling, if set, is called with the reason each time that a list has to stand in for a watch. That is no failure.
	Polling func(error)

	// Transform, if set, is applied to each object before it is stored. Its
	// error fails the attempt: to skip the object would be to call it deleted.
	Transform func(wire.Object) (wire.Object, error)

	// Listed, if set, is called after each list has been committed, before any later change is stored.
	Listed func()

	// Health, if set, is called with nil when the first list has been stored and
	// after each recovery, and with the error of each failed attempt. Watches that
	// end or expire, the fallback to paging and a moment's throttling are not
	// failures. A missing kind is a *meta.NoKindMatchError, never a NotFound.
	Health func(error)
}

// Stats describes a Reflector's work so far.
type Stats struct {
	Lists       uint64    // completed
	LastContact time.Time // of the last list, event, bookmark or new watch; zero before the first
}

// A Reflector feeds one store.
type Reflector struct {
	cfg Config
	log *slog.Logger

	lists       atomic.Uint64
	lastContact atomic.Int64 // Unix nanoseconds

	// The rest belongs to Run's goroutine.
	selection    wire.Selection
	health       health
	jitter       *rand.Rand
	backoff      time.Duration // the last pause before jitter; zero once a watch has worked
	pageUntil    time.Time     // streaming lists are not tried before this
	brokenLists  int           // in a row: cut short or expired
	warnedOfList bool
	shrunkUntil  time.Time     // pages are of the default size again after this
	pollPause    time.Duration // the last; zero unless the kind is being polled
	audits       audits
}

// New returns a Reflector that does nothing until it is run.
func New(cfg Config) *Reflector { return newSeeded(cfg, rand.Uint64()) }

func newSeeded(cfg Config, seed uint64) *Reflector {
	log := cmp.Or(cfg.Log, slog.Default()).With("kind", cfg.Kind.GroupKind().String())
	if cfg.Namespace != "" {
		log = log.With("namespace", cfg.Namespace)
	}
	return &Reflector{
		cfg:       cfg,
		log:       log,
		selection: wire.Selection{Namespace: cfg.Namespace, Labels: cfg.Labels, Fields: cfg.Fields, Format: cfg.Format, FailFast: true},
		health:    health{log: log, report: cfg.Health},
		jitter:    rand.New(rand.NewPCG(seed, 0)),
	}
}

// Run feeds the store until ctx ends, through any failure. Call it once.
func (r *Reflector) Run(ctx context.Context) {
	for current := resolving; ; {
		step := r.attempt(ctx, current)
		if ctx.Err() != nil {
			return
		}
		if step.failure != nil {
			r.health.failed(step.failure, step.midWatch)
		}
		if step.pause {
			step.sleep = r.nextPause(wire.RetryAfter(step.failure))
		}
		if step.sleep > 0 {
			select {
			case <-time.After(step.sleep):
			case <-ctx.Done():
				return
			}
		}
		current = step.next
	}
}

// nextPause returns the wait before the next attempt, which is no shorter than the server asked for.
// Its jitter is wide, up to half, because every watch of every client loses the server at the same moment.
func (r *Reflector) nextPause(retryAfter time.Duration) time.Duration {
	r.backoff = backoff.Next(r.backoff, backoff.Initial, maxPause)
	pause := r.backoff - time.Duration(r.jitter.Int64N(int64(r.backoff/2)))
	return max(pause, min(retryAfter, maxRetryAfter))
}

// Stats may be called from any goroutine.
func (r *Reflector) Stats() Stats {
	stats := Stats{Lists: r.lists.Load()}
	if nanos := r.lastContact.Load(); nanos != 0 {
		stats.LastContact = time.Unix(0, nanos)
	}
	return stats
}

func (r *Reflector) noteContact() { r.lastContact.Store(time.Now().UnixNano()) }
