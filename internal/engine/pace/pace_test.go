package pace

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// changes returns a function that makes the next version of an object with these fields, and returns that change.
func changes(t *testing.T) func(metadata, rest string) cache.Change {
	var last store.Change
	s, version := store.New(store.Config{Observe: func(c store.Change) { last = c }}), 0
	return func(metadata, rest string) cache.Change {
		version++
		text := fmt.Sprintf(`{"metadata":{"name":"x","uid":"u","resourceVersion":"%d"%s},%s}`, version, metadata, rest)
		if err := s.Saw(wire.Object{Encoding: wire.JSON, Data: []byte(text)}); err != nil {
			t.Fatal(err)
		}
		return cache.Change{Change: last, Store: s}
	}
}

func (p *Pacer) run(key object.Key, cost time.Duration) {
	began := time.Now()
	p.Begin(key)
	time.Sleep(cost)
	p.End(key, Usage{began, cost})
}

func TestChurnGetsItsShareOfACore(t *testing.T) {
	for _, cost := range []time.Duration{2 * time.Millisecond, 50 * time.Millisecond, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var p Pacer
			var spent time.Duration
			change, began := changes(t), time.Now()
			change("", `"spec":{}`)
			churn := change("", `"spec":{},"status":{"n":1}`)
			for time.Since(began) < time.Minute {
				time.Sleep(p.Woken(object.Key{}, churn, false))
				p.run(object.Key{}, cost)
				spent += cost
			}
			if fair := time.Minute / share; spent < fair || spent > fair+allowance+2*cost {
				t.Errorf("passes of %v took %v of a minute; want about %v", cost, spent, fair)
			}
		})
	}
}

func TestOnlyChurnWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pacer
		key, change := object.Key{}, changes(t)
		expect := func(what string, c cache.Change, own bool, want time.Duration) {
			t.Helper()
			if got := p.Woken(key, c, own); got != want {
				t.Errorf("%s waits %v; want %v", what, got, want)
			}
		}
		change("", `"spec":{}`)
		for range 3 {
			p.run(key, time.Minute)
		}
		expect("the key's own status", change("", `"spec":{},"status":{"n":1}`), true, maxPause)
		expect("a wake without a change", cache.Change{}, false, 0)

		const owned = `,"ownerReferences":[{"uid":"o"}]`
		for i := range 2 * maxEdits {
			c, want := change(owned, fmt.Sprintf(`"spec":{"n":%d}`, i)), time.Duration(i/maxEdits)*maxPause
			expect(fmt.Sprint("edit ", i, " of a child"), c, false, want)
			expect("the same again", c, false, want)
			expect("an edit of the key's own object", c, true, 0)
		}
		expect("an edit of an object without an owner", change("", `"spec":{}`), false, 0)

		p.run(key, time.Minute)
		expect("an edit of a child after a rest", change(owned, `"spec":{}`), false, 0)
	})
}

func TestPaidDebtsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pacer
		for i := range 100 {
			p.run(object.Key{Name: fmt.Sprint(i)}, minCost)
		}
		time.Sleep(2 * sweepPeriod)
		if p.run(object.Key{}, 0); len(p.debts) > 0 {
			t.Errorf("%d debts are left", len(p.debts))
		}
	})
}
