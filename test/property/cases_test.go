// Package property tests the rules for children on random stories, through the public API.
//
// TestReadyMeansRight checks what Ensure leaves in a child, on a real API server.
// TestChildrenAreNeitherLostNorLeaked checks what is deleted, on the simulator.
// Each runs a few cases by default. For more:
//
//	go test ./test/property -property.seed=1000 -property.cases=2000 -timeout 1h
package property

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/settle-k8s/settle/test/harness"
)

var (
	seedFlag  = flag.Uint64("property.seed", 1, "the seed of the first case; each further case takes the next number")
	casesFlag = flag.Int("property.cases", 0, "how many cases each property test plays; 0 means a quick few")
)

// workers is how many cases are played at once.
const workers = 4

// A trial is one case. All that it does follows from its seed.
type trial struct {
	*testing.T
	dice
	seed   uint64
	worker int // no other case has it at the same time
	test   string
	tally  *tally
}

// playCases plays each case as a subtest that is named after its seed.
func playCases(t *testing.T, quick int, play func(*trial)) {
	seeds, counts := make(chan uint64), &tally{counts: map[string]int{}}
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for seed := range seeds {
				t.Run(strconv.FormatUint(seed, 10), func(sub *testing.T) {
					play(&trial{sub, dice{rand.New(rand.NewPCG(seed, 0))}, seed, worker, t.Name(), counts})
				})
			}
		})
	}
	for i := range cmp.Or(*casesFlag, quick) {
		seeds <- *seedFlag + uint64(i)
	}
	close(seeds)
	running.Wait()
	t.Logf("what the cases covered:\n%s", counts)
}

func (t *trial) ok(err error) {
	t.Helper()
	harness.Must(t, err)
}

// fail ends the case with what is wrong, how it came about, and how to see it again.
func (t *trial) fail(problem string, story []string) {
	t.Helper()
	t.Fatalf("%s\n\nWhat happened:\n  %s\n\nTo replay it: go test ./test/property -run '^%s$' -property.seed=%d -property.cases=1",
		problem, strings.Join(story, "\n  "), t.test, t.seed)
}

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func pick[V any](d dice, values ...V) V { return values[d.IntN(len(values))] }

// A tally counts what happened, to show that the cases reach what they are meant to.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "%6d  %s\n", t.counts[what], what)
	}
	return text.String()
}
