package store

import (
	"runtime/debug"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func TestTheHotSetKeepsWhatIsReadAgainWithinItsBudget(t *testing.T) {
	const budget = 64 << 10
	config := configMaps()
	config.Hot = NewHotSet(budget)
	s := New(config)
	for i := range 200 {
		must(t, s.Put(encode(t, wire.Protobuf, configMap(strconv.Itoa(i), "u", strconv.Itoa(i+1), noise(i, 2000)))))
	}
	entries, _, err := s.List(Query{})
	must(t, err)

	for _, e := range entries {
		for range 3 {
			_, err := s.DecodeCold(e, &corev1.ConfigMap{})
			must(t, err)
		}
		textOf(t, s, e)
	}
	if stats := config.Hot.Stats(); stats.Objects != 0 {
		t.Fatalf("scans and single reads got in: %+v", stats)
	}

	favourite := entries[0]
	textOf(t, s, favourite)
	textOf(t, s, favourite)
	for _, e := range entries[1:] {
		textOf(t, s, e)
		textOf(t, s, e)
		hits := config.Hot.Stats().Hits
		if textOf(t, s, favourite); config.Hot.Stats().Hits != hits+1 {
			t.Fatal("the most read object was pushed out")
		}
	}
	if stats := config.Hot.Stats(); stats.Bytes > budget || stats.Bytes < budget*9/10 || stats.Objects > budget/2000 {
		t.Errorf("%+v, want nearly %d bytes", stats, budget)
	}

	s.BeginList().Commit("1000")
	if stats := config.Hot.Stats(); stats.Objects != 0 || stats.Bytes != 0 {
		t.Errorf("deleted objects stay hot: %+v", stats)
	}
}

func TestRoundsOfReadsDoNotTurnTheHotSetOver(t *testing.T) {
	config := configMaps()
	config.Hot = NewHotSet(256 << 10)
	s := New(config)
	for i := range 24 {
		must(t, s.Put(encode(t, wire.Protobuf, configMap(strconv.Itoa(i), "u", strconv.Itoa(i+1), noise(i, 20_000)))))
	}
	entries, _, err := s.List(Query{})
	must(t, err)
	hitsOfFourthRound := func(round []*Entry) (hits int) {
		for range 4 {
			before := config.Hot.Stats().Hits
			for _, e := range round {
				textOf(t, s, e)
			}
			hits = int(config.Hot.Stats().Hits - before)
		}
		return hits
	}

	if hits, fit := hitsOfFourthRound(entries[:20]), config.Hot.Stats().Objects; fit >= 20 || hits < fit {
		t.Errorf("a round of 20 had %d hits, though %d objects fit", hits, fit)
	}
	if hits := hitsOfFourthRound(entries[20:]); hits != 4 {
		t.Errorf("after the reads moved on to 4 other objects, %d were hits", hits)
	}
}

// rounds reads the same objects again and again, through a hot set. Each takes about 3 kB there.
type rounds struct {
	t       *testing.T
	store   *Store
	hot     *HotSet
	entries []*Entry
}

func newRounds(t *testing.T, hot *HotSet, objects int) rounds {
	config := configMaps()
	config.Hot = hot
	s := New(config)
	for i := range objects {
		must(t, s.Put(encode(t, wire.Protobuf, configMap(strconv.Itoa(i), "u", strconv.Itoa(i+1), noise(i, 2000)))))
	}
	entries, _, err := s.List(Query{})
	must(t, err)
	return rounds{t, s, hot, entries}
}

// run returns the hits of the last round.
func (r rounds) run(count int, pause time.Duration) (hits int) {
	for range count {
		time.Sleep(pause)
		before := r.hot.Stats().Hits
		for _, e := range r.entries {
			textOf(r.t, r.store, e)
		}
		hits = int(r.hot.Stats().Hits - before)
	}
	return hits
}

func TestTheDefaultHotSetGrowsWhileReadsRepeatAndShrinksAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRounds(t, NewHotSet(0), 300)
		if r.run(2*frequentStreak, 2*streakPeriod); r.hot.Stats().Bytes > recentBytes {
			t.Errorf("rare reads made it grow: %+v", r.hot.Stats())
		}
		if hits := r.run(frequentStreak, streakPeriod); hits != 300 {
			t.Errorf("frequent reads of 300 objects had %d hits", hits)
		}
		if hits := r.run(1, sweepInterval-time.Second); hits != 300 {
			t.Errorf("after a pause, they had %d hits", hits)
		}

		all := r.hot.Stats().Objects
		r.entries = r.entries[200:]
		if hits, kept := r.run(5, sweepInterval/2), r.hot.Stats().Objects; hits != 100 || kept > all-100 {
			t.Errorf("reads of the last 100 had %d hits, and kept %d objects of %d", hits, kept, all)
		}
		time.Sleep(2 * sweepInterval)
		synctest.Wait()
		if stats := r.hot.Stats(); stats.Bytes > recentBytes {
			t.Errorf("it stayed large without reads: %+v", stats)
		}
	})
}

func TestFrequentReadsStayWithinTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const quarter = 256 << 10
		previous := debug.SetMemoryLimit(4 * quarter)
		limited := NewHotSet(0)
		debug.SetMemoryLimit(previous)
		for hot, limit := range map[*HotSet]int{limited: recentBytes + quarter, NewHotSet(100 << 10): 100 << 10} {
			hits := newRounds(t, hot, 300).run(frequentStreak+2, 0)
			if stats := hot.Stats(); stats.Bytes > limit || stats.Bytes < limit*9/10 || hits != stats.Objects {
				t.Errorf("%d hits with %+v, want one for each object, and nearly %d bytes", hits, stats, limit)
			}
		}
	})
}
