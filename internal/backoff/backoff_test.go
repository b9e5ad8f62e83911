package backoff

import (
	"math"
	"testing"
	"time"
)

func TestDelayDoublesUpToItsLimit(t *testing.T) {
	for _, c := range []struct {
		failures    int
		limit, want time.Duration
	}{
		{0, time.Minute, 100 * time.Millisecond},
		{3, time.Minute, 800 * time.Millisecond},
		{20, time.Minute, time.Minute},
		{1000, time.Minute, time.Minute},
		{0, time.Millisecond, time.Millisecond},
		{1000, math.MaxInt64, Initial << maxDoublings},
	} {
		if got := Delay(c.failures, c.limit); got > c.want || got < c.want-c.want/10 {
			t.Errorf("Delay(%d, %v) = %v, want up to a tenth under %v", c.failures, c.limit, got, c.want)
		}
	}
}

func TestNextStartsAtInitialAndStopsAtTheLimit(t *testing.T) {
	var d time.Duration
	for _, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
		if d = Next(d, time.Second, 5*time.Second); d != want {
			t.Fatalf("got %v, want %v", d, want)
		}
	}
}

func TestJitterLeavesZeroAndNeverUnchanged(t *testing.T) {
	for _, d := range []time.Duration{0, math.MaxInt64} {
		if got := Jitter(d); got != d {
			t.Errorf("Jitter(%v) = %v", d, got)
		}
	}
}
