// Package backoff computes the delays between retries.
package backoff

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	// Initial is the delay after a first failure.
	Initial = 100 * time.Millisecond

	// maxDoublings keeps a delay from overflowing, whatever its limit.
	maxDoublings = 30
)

// Delay returns the wait after the given number of earlier failures in a row.
// It doubles from [Initial] up to limit, less [Jitter].
func Delay(failures int, limit time.Duration) time.Duration {
	d := min(Initial, limit)
	for range min(failures, maxDoublings) {
		d = Next(d, Initial, limit)
	}
	return Jitter(d)
}

// Next returns the delay that follows previous, without jitter: initial if
// previous is zero, and from there twice as long, up to limit.
func Next(previous, initial, limit time.Duration) time.Duration {
	return min(max(2*previous, initial), limit)
}

// Jitter shortens d by up to a tenth, so that timers which started together
// drift apart and none fires later than it asked to. The largest Duration
// stands for "never", and is returned unchanged.
func Jitter(d time.Duration) time.Duration {
	if d < 10 || d == math.MaxInt64 {
		return d
	}
	return d - rand.N(d/10)
}
