package lease

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
)

// releaseGrace is how long a shutdown waits for its Leases to be released.
const releaseGrace = 3 * time.Second

// A Leadership is an Elector that can also run functions on the leader, which is the holder of the first shard.
type Leadership struct {
	*Elector

	mu      sync.Mutex
	leading chan struct{} // closed when the first shard next moves
}

// NewLeadership returns one that holds nothing.
func NewLeadership(cfg Config) *Leadership {
	l, moved := &Leadership{leading: make(chan struct{})}, cfg.Moved
	cfg.Moved = func(shards []int) {
		if moved(shards); slices.Contains(shards, 0) {
			l.mu.Lock()
			defer l.mu.Unlock()
			close(l.leading)
			l.leading = make(chan struct{})
		}
	}
	l.Elector = New(cfg)
	return l
}

// NewIdentity returns the host's name, which in a cluster is the Pod's, and a suffix for this process.
func NewIdentity() string {
	host, _ := os.Hostname()
	host = regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(host), "-")
	return strings.TrimLeft(host[:min(len(host), 63)]+"-"+rand.String(10), "-")
}

// Campaign starts the elector. Call Resign, and once work has ended, stop.
func (l *Leadership) Campaign() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.Run(ctx)
	}()
	return func() {
		defer time.AfterFunc(releaseGrace, cancel).Stop()
		<-done
		cancel()
		l.Client.Close()
	}
}

// WhileLeading calls f each time that this replica becomes the leader, until ctx ends or f fails.
func (l *Leadership) WhileLeading(ctx context.Context, f func(context.Context) error) error {
	for ctx.Err() == nil {
		l.mu.Lock()
		next := l.leading
		l.mu.Unlock()
		if term := l.Enter(0); term != nil {
			if err := during(ctx, term, f); err != nil {
				return err
			}
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
	return nil
}

func during(ctx context.Context, term *Term, f func(context.Context) error) error {
	defer term.Leave()
	ctx, cancel := endingWith(ctx, term.Wanted())
	defer cancel()
	if err := f(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// Bound returns a child of ctx that also ends when the term does.
func (t *Term) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return endingWith(ctx, t.ctx)
}

// endingWith returns a child of ctx that also ends when other does, with its cause.
func endingWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
