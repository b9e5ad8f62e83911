// Package lease decides which replica may write for which keys.
//
// With one shard there is one Lease, NAME, which client-go's elector can contend for too.
//
// With N shards, each has a Lease, NAME-shard-I, and each replica announces
// itself with one, NAME-member-ID, so that all can work out an even share. They
// hold NAME together, under an identity that says N, and work only while they
// keep renewing it. So replicas that disagree on N, or know nothing of shards,
// exclude each other as two plain candidates would.
//
// These names, the labels and the hash in ShardOf are shared between releases,
// and must never change.
package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	groupLabel  = "settle-k8s.github.io/lease"
	groupPrefix = "settle-k8s.github.io/shards="
	// maxPoll bounds how long a released Lease goes unnoticed.
	maxPoll = time.Second
)

// Config is what an Elector needs.
type Config struct {
	Client    *wire.Client // without a rate limit, so that renewals wait for nothing
	Log       *slog.Logger
	Namespace string
	Name      string
	Identity  string // of this process; a DNS subdomain that no other ever has
	Shards    int
	Duration  time.Duration // in whole seconds
	// DrainLimit is how long a shard that is to move waits for its work. After that
	// the work is cancelled, and the Lease left to expire.
	DrainLimit time.Duration
	// Before is called when a Lease has been taken, before any work can enter. Moved
	// is called once it can, and when shards have been lost. Both must be quick.
	Before func()
	Moved  func(shards []int)
}

// An Elector campaigns for this replica.
type Elector struct {
	Config
	client   client
	main     *record
	shards   []*shard
	members  map[string]*record // by Lease name, this replica's included
	resigned atomic.Bool
	waiting  atomic.Pointer[string]
	kick     chan struct{}
}

type shard struct {
	*record
	term     atomic.Pointer[Term]
	seen     atomic.Pointer[sighting]
	working  atomic.Int64
	draining time.Time // since when; zero unless it is to be given up
}

func newShard(r *record) *shard {
	r.unanswered = newUnanswered()
	return &shard{record: r}
}

// New returns an elector that holds nothing.
func New(cfg Config) *Elector {
	e := &Elector{Config: cfg, client: client{cfg.Client, cfg.Namespace}, main: &record{name: cfg.Name}, kick: make(chan struct{}, 1)}
	e.Log = cfg.Log.With("identity", cfg.Identity)
	if cfg.Shards == 1 {
		e.shards = []*shard{newShard(e.main)}
		return e
	}
	for i := range cfg.Shards {
		e.shards = append(e.shards, newShard(e.labelled(fmt.Sprintf("%s-shard-%d", cfg.Name, i))))
	}
	e.members = map[string]*record{e.memberName(): e.labelled(e.memberName())}
	return e
}

// ShardOf returns the shard that key belongs to.
func (e *Elector) ShardOf(key types.NamespacedName) int {
	if e.Shards == 1 {
		return 0
	}
	return int(xxhash.Sum64String(key.Namespace+"/"+key.Name) % uint64(e.Shards))
}

// Enter begins work on a shard, which is not handed over until Term.Leave. It
// returns nil if this replica does not hold the shard, or is giving it up.
func (e *Elector) Enter(shard int) *Term {
	if t := e.shards[shard].term.Load(); t != nil && t.enter() {
		return t
	}
	return nil
}

// Held returns the shards that this replica may write for now.
func (e *Elector) Held() (held []int) {
	for i, s := range e.shards {
		if t := s.term.Load(); t != nil && t.Check() == nil {
			held = append(held, i)
		}
	}
	return held
}

// Resign makes Run take nothing more, release each shard once its work has left, and return.
func (e *Elector) Resign() {
	e.resigned.Store(true)
	e.poke()
}

func (e *Elector) poke() {
	select {
	case e.kick <- struct{}{}:
	default:
	}
}

// Run campaigns until it has resigned everything. If ctx ends first, it leaves what it holds to expire.
func (e *Elector) Run(ctx context.Context) {
	defer e.endTerms("the manager has stopped")
	ticker := time.NewTicker(min(e.Duration/8, maxPoll))
	defer ticker.Stop()
	for {
		resigned := e.resigned.Load()
		round, cancel := context.WithTimeout(ctx, e.Duration/3)
		err := e.round(round, resigned)
		done := resigned && len(e.Held()) == 0
		if done && err == nil {
			err = e.leaveGroup(round)
		}
		cancel()
		if ctx.Err() == nil {
			e.publish()
			e.explain(err)
		}
		if done {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-e.kick:
		}
	}
}

// round reads the Leases, and then renews, releases and takes as they demand.
func (e *Elector) round(ctx context.Context, resigned bool) error {
	defer e.reapTerms()
	if e.Shards == 1 {
		return e.roundAlone(ctx, resigned)
	}
	return e.roundInGroup(ctx, resigned)
}

func (e *Elector) roundAlone(ctx context.Context, resigned bool) error {
	// A leader need not read: its renewal fails if anything has changed.
	if len(e.Held()) > 0 && e.settleShards(ctx, shareOf(1, resigned), 0) == nil {
		return nil
	}
	lease, err := e.client.get(ctx, e.Name)
	if err != nil {
		return err
	}
	e.main.observe(lease)
	return e.settleShards(ctx, shareOf(1, resigned), 0)
}

func shareOf(share int, resigned bool) int {
	if resigned {
		return 0
	}
	return share
}

// settleShards moves toward holding share shards. It looks for free ones from start on.
func (e *Elector) settleShards(ctx context.Context, share, start int) error {
	e.reapTerms()
	steps := make([]func(context.Context, *shard) error, len(e.shards))
	kept := 0
	for i, s := range e.shards {
		switch t := s.term.Load(); {
		case t == nil:
		case s.draining.IsZero() && kept < share:
			kept++
			steps[i] = e.renew
		default:
			steps[i] = e.giveUp
		}
	}
	var taking []int
	for n := range e.shards {
		i := (start + n) % len(e.shards)
		s := e.shards[i]
		// Nobody else can have worked on a shard whose Lease still names this replica.
		if kept < share && s.term.Load() == nil && (s.free() || s.heldBy(e.Identity)) {
			kept++
			taking, steps[i] = append(taking, i), e.take
		}
	}

	errs := make([]error, len(e.shards))
	var writes sync.WaitGroup
	for i, step := range steps {
		if step != nil {
			writes.Go(func() { errs[i] = step(ctx, e.shards[i]) })
		}
	}
	writes.Wait()
	e.beginTerms(slices.DeleteFunc(taking, func(i int) bool { return errs[i] != nil }))
	return errors.Join(errs...)
}

func (e *Elector) take(ctx context.Context, s *shard) error {
	return s.claim(ctx, e.client, e.Identity, e.Duration)
}

func (e *Elector) renew(ctx context.Context, s *shard) (err error) {
	if s.renewalDue() {
		err = e.take(ctx, s)
	}
	s.term.Load().extend(e.deadline(s))
	return err
}

// giveUp releases a shard that has drained, and until then keeps it.
func (e *Elector) giveUp(ctx context.Context, s *shard) error {
	t := s.term.Load()
	if s.draining.IsZero() {
		s.draining = time.Now()
	}
	switch {
	case t.drain():
		if err := s.release(ctx, e.client); err != nil {
			return err
		}
		t.end("it was released")
		return nil
	case time.Since(s.draining) > e.DrainLimit && !e.resigned.Load():
		t.end("its work did not finish in time for a handover")
		return nil
	}
	return e.renew(ctx, s)
}

func (e *Elector) deadline(s *shard) time.Time {
	if shared := e.main.deadline(); shared.Before(s.deadline()) {
		return shared
	}
	return s.deadline()
}

func (e *Elector) beginTerms(shards []int) {
	if len(shards) == 0 {
		return
	}
	e.Before()
	for _, i := range shards {
		s := e.shards[i]
		s.draining = time.Time{}
		s.term.Store(newTerm(e.deadline(s), &s.working, e.poke))
		e.Log.Info("Took the Lease", "lease", e.Namespace+"/"+s.name)
	}
	e.Moved(shards)
}

// reapTerms forgets the terms that are over, or that the Leases as last seen contradict.
func (e *Elector) reapTerms() {
	var lost []int
	for i, s := range e.shards {
		t := s.term.Load()
		if t == nil {
			continue
		}
		if !s.heldBy(e.Identity) {
			t.end("it was deleted, or taken by another replica")
		}
		if err := t.Check(); err != nil {
			s.term.Store(nil)
			lost = append(lost, i)
			level := slog.LevelWarn
			if s.heldBy("") {
				level = slog.LevelInfo
			}
			e.Log.Log(context.Background(), level, "Gave up the Lease", "lease", e.Namespace+"/"+s.name, "cause", err)
		}
	}
	if len(lost) > 0 {
		e.Moved(lost)
	}
}

func (e *Elector) endTerms(why string) {
	for _, s := range e.shards {
		if t := s.term.Load(); t != nil {
			t.end(why)
		}
	}
}
