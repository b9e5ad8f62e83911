package reflector

import (
	"math/rand/v2"
	"time"
)

const (
	firstPause = 100 * time.Millisecond
	maxPause   = 10 * time.Second
	// maxRetryAfter keeps one mistaken header from stopping a watch for good.
	maxRetryAfter = 5 * time.Minute
)

// A backoff yields pauses that double up to maxPause, each shortened by up to half.
type backoff struct {
	jitter  *rand.Rand
	ceiling time.Duration
}

func (b *backoff) reset() { b.ceiling = 0 }

// next returns a pause that is no shorter than the server asked for.
func (b *backoff) next(retryAfter time.Duration) time.Duration {
	b.ceiling = min(max(2*b.ceiling, firstPause), maxPause)
	pause := b.ceiling - time.Duration(b.jitter.Int64N(int64(b.ceiling/2)))
	return max(pause, min(retryAfter, maxRetryAfter))
}
