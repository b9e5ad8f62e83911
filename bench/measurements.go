package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/dataset"
)

// A measurement gives one number, of which less is better. It is taken in a fresh process whose
// library runs but has not yet read the kind, of which the server holds that many test objects.
type measurement struct {
	name, unit string
	take       func(ctx context.Context, s *subject, k kind, objects int) (float64, error)
}

func measurements() []measurement {
	return []measurement{
		{"live heap per object", "B", heapPerObject},
	}
}

// heapPerObject counts all that reading a kind leaves behind: its watch, objects, keys, indexes and,
// since each object is read several times in a row, a full hot set.
func heapPerObject(ctx context.Context, s *subject, k kind, objects int) (float64, error) {
	before := liveHeap()
	if err := readEverything(ctx, s, k, objects); err != nil {
		return 0, err
	}
	return (liveHeap() - before) / float64(objects), nil
}

func readEverything(ctx context.Context, s *subject, k kind, objects int) error {
	keys, err := s.list(ctx, k)
	if err != nil {
		return err
	}
	ours := dataset.Namespaces()
	keys = slices.DeleteFunc(keys, func(key settle.Key) bool { return !slices.Contains(ours, key.Namespace) })
	if len(keys) != objects {
		return fmt.Errorf("it listed %d objects of %d", len(keys), objects)
	}
	const reads = 3
	before := s.requests.Load()
	for _, key := range keys {
		for range reads {
			if err := s.get(ctx, k, key); err != nil {
				return err
			}
		}
	}
	// A few requests may be watches that are renewed meanwhile.
	if requests := s.requests.Load() - before; requests > 10 {
		return fmt.Errorf("its reads took %d requests, so they did not come from memory", requests)
	}
	return nil
}

// liveHeap collects twice, since pools give up their content in the second cycle.
func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
