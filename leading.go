package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

const (
	defaultLeaseDuration = 15 * time.Second
	maxShards            = 256
	// releaseGrace is how long a shutdown waits for its Leases to be released.
	releaseGrace = 3 * time.Second
)

// A leadership is a manager's part in leader election and sharding.
type leadership struct {
	*lease.Elector

	mu      sync.Mutex
	leading chan struct{} // closed when the first shard next moves
}

// newLeadership returns nil if the manager needs no Lease.
func newLeadership(m *Manager, cfg *rest.Config) (*leadership, error) {
	o := &m.opts
	if o.Shards < 0 || o.Shards > maxShards {
		return nil, fmt.Errorf("Options.Shards is %d; set it between 1 and %d", o.Shards, maxShards)
	}
	if o.DryRun || !o.LeaderElection && o.Shards <= 1 {
		return nil, nil
	}
	config := lease.Config{
		Log: o.Logger, Namespace: o.LeaseNamespace, Name: cmp.Or(o.LeaseName, o.Name), Identity: newIdentity(),
		Shards: max(o.Shards, 1), Duration: cmp.Or(o.LeaseDuration, defaultLeaseDuration), DrainLimit: o.ShutdownGrace,
		Before: m.cache.CatchUp, Moved: m.moved,
	}
	if config.Namespace == "" {
		var inPod bool
		if config.Namespace, inPod = podNamespace(); !inPod {
			return nil, errors.New("outside a Pod, the Lease needs a namespace; set Options.LeaseNamespace or --leader-election-namespace")
		}
	}
	switch {
	case config.Duration < 3*time.Second || config.Duration%time.Second != 0:
		return nil, fmt.Errorf("Options.LeaseDuration is %v; set it to whole seconds, at least 3", config.Duration)
	case len(validation.IsDNS1123Label(config.Namespace)) > 0:
		return nil, fmt.Errorf("Options.LeaseNamespace is %q, which cannot be a namespace; use lower-case letters, digits and dashes", config.Namespace)
	case len(validation.IsDNS1123Subdomain(config.Name)) > 0 || config.Shards > 1 && len(validation.IsValidLabelValue(config.Name)) > 0:
		return nil, fmt.Errorf("Options.LeaseName is %q; use lower-case letters, digits, dashes and dots, and with shards at most 63", config.Name)
	}

	// Renewals must not queue behind the controllers' writes.
	unlimited := rest.CopyConfig(cfg)
	unlimited.RateLimiter, unlimited.QPS = nil, -1
	var err error
	if config.Client, err = wire.New(unlimited, o.Logger); err != nil {
		return nil, err
	}
	return &leadership{Elector: lease.New(config), leading: make(chan struct{})}, nil
}

// newIdentity returns the host's name, which in a cluster is the Pod's, and a suffix for this process.
func newIdentity() string {
	host, _ := os.Hostname()
	host = regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(host), "-")
	return strings.TrimLeft(host[:min(len(host), 63)]+"-"+rand.String(10), "-")
}

// campaign starts the elector. Call Resign, and once work has ended, stop.
func (l *leadership) campaign() (stop func()) {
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

// moved queues each key of shards that were taken or lost. The first are run,
// since nothing is known of what happened to them, and the second forgotten.
func (m *Manager) moved(shards []int) {
	l := m.leadership
	for _, r := range m.runners {
		r.journal.Resolve(Key{}, explain.ChangeIgnored, vacancy())
		switch {
		case !r.isTask():
			m.cache.Keys(r.kind, store.Query{}, func(key Key) {
				if slices.Contains(shards, l.ShardOf(key)) {
					r.addAtStart(key)
				}
			})
		case !r.readOnly && slices.Contains(shards, 0):
			r.addAtStart(Key{})
		}
	}
	if slices.Contains(shards, 0) {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.leading)
		l.leading = make(chan struct{})
	}
}

// whileLeading calls f each time that this replica becomes the leader, until ctx ends or f fails.
func (l *leadership) whileLeading(ctx context.Context, f func(context.Context) error) error {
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

func during(ctx context.Context, term *lease.Term, f func(context.Context) error) error {
	defer term.Leave()
	ctx, cancel := endingWith(ctx, term.Wanted())
	defer cancel()
	if err := f(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// shardOf returns the shard whose holder runs key. Tasks run on the leader.
func (r *runner) shardOf(key Key) int {
	if r.isTask() {
		return 0
	}
	return r.m.leadership.ShardOf(key)
}

// enter says whether this replica may run key, and under which term if it needs one.
func (r *runner) enter(key Key) (term *lease.Term, ok bool) {
	if r.m.leadership == nil || r.readOnly {
		return nil, true
	}
	term = r.m.leadership.Enter(r.shardOf(key))
	return term, term != nil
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
