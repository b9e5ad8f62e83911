//go:build unix

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// The growth that still counts as flat: connections come and go, and maps keep their largest size.
const (
	spareGoroutines = 10
	heapGrowth      = 1.3
)

// A write is one call that a pass made.
type write struct {
	Process                 int
	Key                     string
	PassBegan, Began, Ended time.Time
	Fenced                  bool // it was refused, since the Lease was lost
}

type footprint struct {
	Goroutines int
	Heap       uint64 // less the hot set, which takes minutes to fill its fixed budget
}

type result struct {
	plan
	faults        map[string]int
	changes       int
	writes        []write
	children      int
	duplicated    []string // an object's name, for each round in which it had several children
	before, after footprint
}

// overlaps returns the writes of a pass that another process's pass for the same key had overtaken:
// those that began after that, and those that were under way, which no Lease can stop.
func overlaps(writes []write) (begun, underWay []write) {
	byKey := map[string][]write{}
	for _, w := range writes {
		byKey[w.Key] = append(byKey[w.Key], w)
	}
	for _, w := range writes {
		overtakenBy := func(t time.Time) bool {
			return slices.ContainsFunc(byKey[w.Key], func(other write) bool {
				return other.Process != w.Process && other.PassBegan.After(w.PassBegan) && other.PassBegan.Before(t)
			})
		}
		switch {
		case w.Fenced:
		case overtakenBy(w.Began):
			begun = append(begun, w)
		case overtakenBy(w.Ended):
			underWay = append(underWay, w)
		}
	}
	return begun, underWay
}

func (r result) verdict() error {
	var errs []error
	begun, underWay := overlaps(r.writes)
	for _, w := range begun {
		errs = append(errs, fmt.Errorf("process %d wrote for %s at %s, after another had taken over", w.Process, w.Key, w.Began.Format(time.RFC3339Nano)))
	}
	for _, key := range r.duplicated {
		if at := slices.IndexFunc(underWay, func(w write) bool { return w.Key == key }); at >= 0 {
			underWay = slices.Delete(underWay, at, at+1)
		} else {
			errs = append(errs, fmt.Errorf("%s got a child twice, and no write was under way during a handover", key))
		}
	}
	if r.after.Goroutines > r.before.Goroutines+spareGoroutines || float64(r.after.Heap) > heapGrowth*float64(r.before.Heap) {
		errs = append(errs, fmt.Errorf("the first replica grew from %+v to %+v", r.before, r.after))
	}
	return errors.Join(errs...)
}

func (r result) String() string {
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(r.faults)) {
		faults = append(faults, fmt.Sprintf("%s %d", name, r.faults[name]))
	}
	begun, underWay := overlaps(r.writes)
	fenced := slices.DeleteFunc(slices.Clone(r.writes), func(w write) bool { return !w.Fenced })
	return fmt.Sprintf(`%d replicas, %d shards, %d objects, %d changes in %v. All converged.
Faults: %s
Writes: %d; refused after a lost Lease %d, under way during a handover %d, begun after one %d
Children seen: %d; made twice %d
The first replica at rest, after the first faults and after the last: %d and %d goroutines, %.1f and %.1f MB of heap beside the hot set
`, replicas, shards, r.objects, r.changes, r.duration, strings.Join(faults, ", "),
		len(r.writes), len(fenced), len(underWay), len(begun), r.children, len(r.duplicated),
		r.before.Goroutines, r.after.Goroutines, float64(r.before.Heap)/1e6, float64(r.after.Heap)/1e6)
}
