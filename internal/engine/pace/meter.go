package pace

import (
	"sync/atomic"
	"time"
)

// A Meter estimates the CPU of passes. Go does not account for it by goroutine, so the
// process's is shared out among the passes that run, and none gets more than its duration.
// A pass that waits then costs little. The zero value is ready, and safe for concurrent use.
type Meter struct {
	running atomic.Int32
}

// Usage is what one pass took.
type Usage struct {
	Began time.Time
	CPU   time.Duration
}

// Start begins to measure a pass, and returns the function that ends it.
func (m *Meter) Start() (stop func() Usage) {
	began, before, beside := time.Now(), processCPU(), m.running.Add(1)
	return func() Usage {
		beside = max(beside, m.running.Add(-1)+1)
		elapsed := time.Since(began)
		if elapsed < minCost {
			return Usage{Began: began}
		}
		return Usage{began, min(elapsed, (processCPU()-before)/time.Duration(beside))}
	}
}
