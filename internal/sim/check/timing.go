package check

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// timing holds every wait of a run, on the clock of its cluster.
type timing struct {
	quiet    time.Duration // with no change, after which a run has settled
	brief    time.Duration // the same, once it is where the clean run was
	patience time.Duration // the same, before it is blamed for not being there
	limit    time.Duration // for settling
	lag      time.Duration // the most that events are late, or a controller is down; under brief
	latency  time.Duration // the most that a write takes each way
	stop     time.Duration // for a controller to return
	startup  time.Duration // for its caches to fill
	poll     time.Duration // the longest between two looks at a child that it does not watch
}

func timingFor(opts Options, program bool) timing {
	if program {
		quiet := cmp.Or(opts.Quiet, 5*time.Second)
		return timing{quiet: quiet, brief: quiet / 5, patience: 3 * quiet, limit: 24 * quiet, lag: quiet / 10, stop: time.Minute}
	}
	if opts.Real {
		quiet := cmp.Or(opts.Quiet, 10*time.Second)
		return timing{quiet: quiet, brief: quiet / 5, limit: 30 * quiet, lag: quiet / 10, stop: time.Minute}
	}
	quiet := cmp.Or(opts.Quiet, 15*time.Minute)
	return timing{
		quiet: quiet, brief: quiet / 15, limit: 100 * quiet, lag: min(quiet/30, 10*time.Second),
		latency: 5 * time.Millisecond, stop: 10 * time.Minute, startup: time.Second, poll: 61 * time.Minute,
	}
}

// draw returns a duration between a fifth of most and most. It depends only on
// the seed and the occasion, and so not on which goroutine asks first.
func draw(seed uint64, most time.Duration, occasion string, n int) time.Duration {
	if most <= 0 {
		return 0
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, occasion, n)
	return most - time.Duration(rand.New(rand.NewPCG(seed, hash.Sum64())).Float64()*0.8*float64(most))
}
