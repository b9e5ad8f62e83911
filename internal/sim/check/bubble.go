package check

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const defaultStall = time.Minute

// After logging an error, client-go sleeps until a millisecond past the last one,
// by a time that the whole process shares. Each bubble has a clock of its own, in
// which that can be decades away, so keep the logging and drop the sleep.
func init() {
	if len(utilruntime.ErrorHandlers) == 2 {
		utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:1]
	}
}

// playInBubble plays r on a fake clock, and watches it by the real one. Nothing
// outside a bubble may wake what is inside, so one that is stuck is left behind.
func (c *checker) playInBubble(r *Run) error {
	var err error
	ended := make(chan string, 1) // with what synctest had to say
	go func() {
		defer func() { ended <- fmt.Sprint(cmp.Or[any](recover(), "")) }()
		synctest.Test(c.t, func(*testing.T) {
			// Clocks differ, so that whatever is made from the time shows as random.
			const year = 365 * 24 * time.Hour
			time.Sleep(draw(r.trial.randomSeed(), 20*year, "epoch", 0))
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
				return r.blame("The scenario waits for something that never happens.")
			case complaint != "":
				return fmt.Errorf("each run makes a synctest bubble of its own, so do not start from within one: %s", complaint)
			}
			return err
		case <-time.After(stall):
			now := r.progress.Load()
			if now == seen {
				return r.abandon(stall)
			}
			seen = now
		}
	}
}

// abandon fails a run from outside its bubble.
func (r *Run) abandon(stall time.Duration) error {
	failure := r.blame(fmt.Sprintf(`The run is stuck: it got no further in %v of real time.
Simulated time passes only while every goroutine waits on a timer, a channel or the cluster.
Look for a loop that never waits, a real socket, a sync.Mutex that is held across a write,
or an invariant that does more than read.`, stall))
	r.abandoned.Store(true)
	return failure
}
