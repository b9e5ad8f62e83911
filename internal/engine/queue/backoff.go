package queue

import (
	"math/rand/v2"
	"time"
)

const firstBackoff = 100 * time.Millisecond

// Backoff is the delay after the given number of earlier failures in a row. It
// doubles from 100 ms up to limit, less jitter.
func Backoff(failures int, limit time.Duration) time.Duration {
	return Jitter(min(firstBackoff<<min(failures, 30), limit))
}

// Jitter shortens d by up to a tenth, so that keys which started together drift
// apart and none runs later than it asked to.
func Jitter(d time.Duration) time.Duration {
	if d < 10 || d == Never {
		return d
	}
	return d - rand.N(d/10)
}
