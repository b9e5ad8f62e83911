package lease_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

const (
	duration   = 15 * time.Second
	drainLimit = 20 * time.Second
	glance     = 250 * time.Millisecond
)

// A world is replicas on a simulated server, in a synctest bubble.
type world struct {
	*testing.T
	server   *simulator.Server
	replicas []*replica
}

type replica struct {
	*lease.Elector
	*faults.Injector
	stopped chan struct{}
}

func inWorld(t *testing.T, play func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		server, err := simulator.New(simulator.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Close)
		play(&world{T: t, server: server})
	})
}

func (w *world) start(shards int) *replica { return w.startWith(shards, duration) }

func (w *world) startWith(shards int, duration time.Duration) *replica {
	r, log := &replica{Injector: faults.New(), stopped: make(chan struct{})}, slog.New(slog.DiscardHandler)
	client, err := wire.New(r.Wrap(w.server.Config()), log)
	if err != nil {
		w.Fatal(err)
	}
	r.Elector = lease.New(lease.Config{
		Client: client, Log: log, Namespace: "default", Name: "operator", Identity: fmt.Sprint("replica-", len(w.replicas)),
		Shards: shards, Duration: duration, DrainLimit: drainLimit, Before: func() {}, Moved: func([]int) {},
	})
	w.replicas = append(w.replicas, r)
	ctx, cancel := context.WithCancel(context.Background())
	go func() { r.Run(ctx); close(r.stopped) }()
	w.Cleanup(func() { cancel(); <-r.stopped })
	return r
}

// pass lets time go by, checking that no two replicas may write for one key.
func (w *world) pass(d time.Duration) {
	w.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(glance)
		synctest.Wait()
		for i, a := range w.replicas {
			for _, b := range w.replicas[:i] {
				if slices.ContainsFunc(a.Held(), func(shard int) bool {
					return slices.Contains(b.Held(), shard) || a.Shards != b.Shards && len(b.Held()) > 0
				}) {
					w.Fatalf("%s holds %v of %d while %s holds %v of %d", a.Identity, a.Held(), a.Shards, b.Identity, b.Held(), b.Shards)
				}
			}
		}
	}
}

// until returns how long it took for the replicas to hold those numbers of shards, in any order.
func (w *world) until(replicas []*replica, want ...int) time.Duration {
	w.Helper()
	for start := time.Now(); ; w.pass(glance) {
		var got []int
		for _, r := range replicas {
			got = append(got, len(r.Held()))
		}
		if slices.Sort(got); slices.Equal(got, want) {
			return time.Since(start)
		}
		if time.Since(start) > 10*duration {
			w.Fatalf("the replicas hold %v shards, want %v", got, want)
		}
	}
}

func TestFailoverTimes(t *testing.T) {
	for _, shards := range []int{1, 8} {
		for name, c := range map[string]struct {
			fail        func(*replica)
			least, most time.Duration
		}{
			"shutdown": {(*replica).Resign, 0, 2 * time.Second},
			"crash":    {(*replica).Sever, duration - 2*time.Second, duration + 2*time.Second},
		} {
			t.Run(fmt.Sprint(name, " with ", shards), func(t *testing.T) {
				inWorld(t, func(w *world) {
					first := w.start(shards)
					w.until([]*replica{first}, shards)
					second := w.start(shards)
					w.until(w.replicas, shards/2, shards-shards/2)
					w.pass(time.Minute)
					c.fail(first)
					if took := w.until([]*replica{second}, shards); took < c.least || took > c.most {
						w.Errorf("the other replica took over in %v, want %v to %v", took, c.least, c.most)
					}
				})
			})
		}
	}
}

func TestWritesStopAtTwoThirdsOfTheLease(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(1)
		w.until(w.replicas, 1)
		term := r.Enter(0)
		outage := r.Always(faults.Match{}, faults.Fail(http.StatusServiceUnavailable))
		w.pass(duration / 3)
		outage.Lift()
		if w.pass(duration); term.Check() != nil {
			w.Fatalf("a short outage ended the term: %v", term.Check())
		}
		outage = r.Always(faults.Match{}, faults.Block())
		if w.pass(duration * 2 / 3); term.Context().Err() == nil {
			w.Fatal("the term outlived its deadline")
		}
		outage.Lift()
		if w.until(w.replicas, 1); term.Check() == nil {
			w.Error("an ended term came back with the Lease")
		}
	})
}

func TestShardMovesOnlyOnceDrainedOrExpired(t *testing.T) {
	for name, finishes := range map[string]bool{"drained": true, "expired": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(2)
				w.until(w.replicas, 2)
				work := first.Enter(1)
				second := w.start(2)
				w.pass(drainLimit - time.Second)
				if work.Wanted().Err() == nil || work.Check() != nil || first.Enter(1) != nil || len(second.Held()) > 0 {
					w.Fatal("a shard that is to move should finish its work, begin no more, and stay where it is")
				}
				least, most := duration-3*time.Second, 2*duration
				if finishes {
					work.Leave()
					least, most = 0, 2*time.Second
				}
				if took := w.until([]*replica{second}, 1); took < least || took > most {
					w.Errorf("the shard moved in %v, want %v to %v", took, least, most)
				}
			})
		})
	}
}

func TestWorkFromAnEarlierTermHoldsTheLeaseToo(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(1)
		w.until(w.replicas, 1)
		work := first.Enter(0)
		outage := first.Always(faults.Match{}, faults.Block())
		w.until(w.replicas, 0)
		outage.Lift()
		w.until(w.replicas, 1)
		second := w.start(1)
		first.Resign()
		if w.pass(2 * duration); len(second.Held()) > 0 {
			w.Fatal("the Lease moved while work was running")
		}
		work.Leave()
		w.until([]*replica{second}, 1)
	})
}

func TestRollingUpdateCanLengthenTheSharedLease(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.start(2)
		w.until(w.replicas, 2)
		updated := w.startWith(2, 4*duration)
		w.until(w.replicas, 1, 1)
		old.Resign()
		w.until([]*replica{updated}, 2)
		updated.Always(faults.Match{}, faults.Block())
		if w.pass(2 * duration); len(updated.Held()) != 2 {
			w.Error("an outage that the new duration allows for ended its terms")
		}
	})
}

func TestReplicasNeverOverlapAndEndUpEven(t *testing.T) {
	troubles := []func() faults.Fault{faults.Block, faults.Refuse, faults.LoseReply, faults.Conflict, func() faults.Fault { return faults.Fail(http.StatusInternalServerError) }}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				var live []*replica
				for range 25 {
					switch i := random.IntN(4); {
					case i >= len(live):
						live = append(live, w.start([]int{5, 5, 5, 2, 1}[random.IntN(5)]))
					case random.IntN(2) == 0:
						match := faults.Match{Verb: []string{"", faults.Write}[random.IntN(2)]}
						time.AfterFunc(time.Duration(random.Int64N(int64(2*duration))), live[i].Always(match, troubles[random.IntN(len(troubles))]()).Lift)
					default:
						[]func(){live[i].Resign, live[i].Sever}[random.IntN(2)]()
						live = slices.Delete(live, i, i+1)
					}
					w.pass(time.Duration(random.Int64N(int64(duration / 2))))
				}
				for _, r := range live {
					r.Resign()
				}
				w.until([]*replica{w.start(5), w.start(5), w.start(5)}, 1, 2, 2)
			})
		})
	}
}

// Replicas of two releases must agree, or each would skip keys that it takes to be the other's.
func TestShardOfNeverChanges(t *testing.T) {
	e := lease.New(lease.Config{Log: slog.Default(), Shards: 256})
	var got []int
	for _, key := range []types.NamespacedName{{Namespace: "default", Name: "a"}, {Namespace: "shop", Name: "my-prod-db"}, {Name: "node-1"}} {
		got = append(got, e.ShardOf(key))
	}
	if want := []int{141, 206, 191}; !slices.Equal(got, want) {
		t.Errorf("got shards %v, want %v", got, want)
	}
}
