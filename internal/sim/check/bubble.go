package check

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const defaultStall = time.Minute

// playInBubble plays r on a fake clock, and watches it by the real one. Nothing
// outside a bubble may wake what is inside, so one that is stuck is left behind.
func (c *checker) playInBubble(r *Run) error {
	var err error
	ended := make(chan string, 1) // with what synctest had to say
	go func() {
		defer func() { ended <- fmt.Sprint(cmp.Or[any](recover(), "")) }()
		synctest.Test(c.t, func(*testing.T) {
			bubble := bubbleOf(debug.Stack())
			bubbles.Store(bubble, r)
			defer bubbles.Delete(bubble)
			time.Sleep(time.Until(r.trial.epoch()))
			err = r.play(context.Background())
			time.Sleep(time.Minute) // for stragglers; the clock stops when this returns
		})
	}()

	stall := cmp.Or(c.opts.Stall, defaultStall)
	for seen := r.progress.Load(); ; {
		select {
		case complaint := <-ended:
			switch {
			case strings.Contains(complaint, "main bubble goroutine has exited"):
				c.report.Leaky++
			case strings.Contains(complaint, "all goroutines in bubble are blocked"):
				r.blame(worded("The scenario waits for something that never happens."))
			case complaint != "":
				return fmt.Errorf("each run makes a synctest bubble of its own, so do not start from within one: %s", complaint)
			}
			return err
		case <-time.After(stall):
			now := r.progress.Load()
			if now == seen {
				r.abandon(stall)
				return nil
			}
			seen = now
		}
	}
}

// abandon fails a run from outside its bubble.
func (r *Run) abandon(stall time.Duration) {
	r.blame(worded(`The run is stuck: it got no further in %v of real time.
Simulated time passes only while every goroutine waits on a timer, a channel or the cluster.
Look for a loop that never waits, a real socket, a sync.Mutex that is held across a write,
or an invariant that does more than read.`, stall))
	r.abandoned.Store(true)
}
