package queue

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// drain runs every waiting key once and returns them in order.
func drain(q *Queue[string]) []string {
	var order []string
	for s := q.Stats(); s.Fresh+s.Background > 0; s = q.Stats() {
		key, _, _ := q.Get()
		order = append(order, key)
		q.Done(key)
	}
	return order
}

func wantOrder(t *testing.T, q *Queue[string], want ...string) {
	t.Helper()
	if got := drain(q); !slices.Equal(got, want) {
		t.Fatalf("ran %q, want %q", got, want)
	}
}

func TestDuplicatesMergeAndArePromotedButNeverDemoted(t *testing.T) {
	q := New[string]()
	q.Add("a", Background)
	q.Add("b", Background)
	q.Add("b", Fresh)
	q.Add("b", Background)
	q.Add("a", Background)
	wantOrder(t, q, "b", "a")
	if len(q.entries) != 0 {
		t.Errorf("an idle queue holds %d entries", len(q.entries))
	}
}

func TestKeyAddedWhileRunningWaitsForDone(t *testing.T) {
	q := New[string]()
	q.Add("a", Fresh)
	q.Get()
	q.Add("a", Background)
	q.Add("a", Fresh)
	q.Add("b", Fresh)
	wantOrder(t, q, "b")
	q.Done("a")
	wantOrder(t, q, "a")
}

func TestNeitherLaneStarves(t *testing.T) {
	q := New[string]()
	for _, key := range []string{"x", "y", "z"} {
		q.Add(key, Background)
	}
	for _, key := range []string{"1", "2", "3", "4", "5", "6", "7"} {
		q.Add(key, Fresh)
	}
	wantOrder(t, q, "1", "2", "3", "x", "4", "5", "6", "y", "7", "z")
}

func TestEarliestDelayHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := New[string](), time.Now()
		q.AddAfter("a", time.Hour)
		q.AddAfter("a", time.Minute)
		q.AddAfter("a", 2*time.Minute)
		q.Get()
		if got := time.Since(start); got != time.Minute {
			t.Errorf("ran after %v, want 1m", got)
		}
		q.Done("a")
		time.Sleep(2 * time.Hour)
		wantOrder(t, q)
	})
}

func TestRunCancelsTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New[string]()
		q.AddAfter("a", time.Minute)
		q.Add("a", Fresh)
		wantOrder(t, q, "a")
		time.Sleep(time.Hour)
		wantOrder(t, q)
	})
}

func TestCloseReleasesWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New[string]()
		q.AddAfter("a", time.Hour)
		time.AfterFunc(time.Second, q.Close)
		if key, _, ok := q.Get(); ok {
			t.Errorf("got %q from a closed queue", key)
		}
	})
}
