package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/bench/internal/usage"
)

// A kindReader is a running library under measurement, and the kind that it is to read.
type kindReader struct {
	*trial
	library
	kind kind
}

func (t *trial) newLibrary() (library, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	return t.contender.newLibrary(t.server, scheme)
}

// withReader returns a measure whose library runs, but has not yet read k.
func withReader(k kind, measure func(context.Context, kindReader) error) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		l, err := t.newLibrary()
		if err != nil {
			return err
		}
		s := kindReader{t, l, k}
		return while(ctx, l.run, func(ctx context.Context) error {
			if err := s.warmUp(ctx); err != nil {
				return fmt.Errorf("waiting for the manager to start: %w", err)
			}
			return measure(ctx, s)
		})
	}
}

// while keeps background going for as long as work takes. A failure of either ends both.
func while(ctx context.Context, background, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() {
		err := background(ctx)
		stop()
		stopped <- err
	}()
	err := work(ctx)
	stop()
	return errors.Join(err, <-stopped)
}

// warmUp reads a Namespace until that takes no request. By then the manager runs, and the costs of
// connecting and of discovery, which belong to no kind, are paid.
func (s kindReader) warmUp(ctx context.Context) error {
	namespaces := typed[corev1.Namespace](nil, &corev1.NamespaceList{}, kind{})
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		before := s.requests.all.Load()
		_, err := s.get(ctx, namespaces, client.ObjectKey{Name: corev1.NamespaceDefault})
		if _, early := errors.AsType[*cache.ErrCacheNotStarted](err); early {
			return false, nil
		}
		return s.requests.all.Load() == before, err
	})
}

// load syncs the kind, of which there are count objects, and records the CPU that this takes. It
// then fills the hot set, and records the heap that it all leaves behind, for each object.
func (s kindReader) load(ctx context.Context, count int) error {
	heap := usage.LiveHeap()
	if err := s.recordCPU("sync", 1, func() error { return s.sync(ctx, s.kind) }); err != nil {
		return err
	}
	if err := s.fillHotSet(ctx, 0); err != nil {
		return err
	}
	s.record("heap", (usage.LiveHeap()-heap)/float64(count))
	return nil
}

// fillHotSet reads more objects than it holds when it has not grown, each several times in a row,
// starting from the first'th.
func (s kindReader) fillHotSet(ctx context.Context, first int) error {
	for i := range min(s.seeded(), 1000) {
		key := client.ObjectKeyFromObject(s.kind.generate(first + i))
		for range 3 {
			if _, err := s.get(ctx, s.kind, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordCPU records the CPU time of the whole process during work, divided by count.
func (t *trial) recordCPU(metric string, count int, work func() error) error {
	before := usage.CPU()
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", metric, err)
	}
	t.record(metric, (usage.CPU()-before).Seconds()/float64(count))
	return nil
}

// recordRead repeats read for a while, and records the CPU time of one call, with its garbage.
func (s kindReader) recordRead(metric string, read func(i int) error) error {
	return s.recordReadsWithin(metric, math.MaxInt, s.spell(), read)
}

// recordReads is recordRead for a number of calls.
func (s kindReader) recordReads(metric string, count int, read func(i int) error) error {
	return s.recordReadsWithin(metric, count, math.MaxInt64, read)
}

func (s kindReader) recordReadsWithin(metric string, limit int, spell time.Duration, read func(i int) error) error {
	requests, began, cpu, calls := s.requests.all.Load(), time.Now(), usage.CPU(), 0
	for batch := 1; usage.CPU()-cpu < spell && calls < limit; batch = min(1+calls/8, 256, limit-calls) {
		for range batch {
			if err := read(calls); err != nil {
				return fmt.Errorf("%s: %w", metric, err)
			}
			calls++
		}
	}
	s.record(metric, (usage.CPU()-cpu).Seconds()/float64(calls))
	s.record(metric+" time", time.Since(began).Seconds()/float64(calls))
	// A few requests may be watches that are renewed meanwhile.
	if requests = s.requests.all.Load() - requests; requests > 4 {
		return fmt.Errorf("%s took %d requests, so it did not come from memory", metric, requests)
	}
	return nil
}

// recordListOfTen measures lists of one workload's Pods, going round the workloads in random order.
func (s kindReader) recordListOfTen(ctx context.Context, metric string, by func(*corev1.Pod) query) error {
	var queries []query
	for _, workload := range shuffled(s.seeded() / dataset.Replicas) {
		queries = append(queries, by(dataset.Pod(workload*dataset.Replicas)))
	}
	// One round at most, or the objects would become hot.
	return s.recordReadsWithin(metric, len(queries), s.spell(), func(i int) error {
		found, err := s.list(ctx, s.kind, queries[i%len(queries)])
		if err == nil && len(found) != dataset.Replicas {
			return fmt.Errorf("it listed %d Pods of %d", len(found), dataset.Replicas)
		}
		return err
	})
}

func byLabel(pod *corev1.Pod) query { return query{workload: pod.Labels[dataset.WorkloadLabel]} }

func byLabelInNamespace(pod *corev1.Pod) query {
	return query{namespace: pod.Namespace, workload: pod.Labels[dataset.WorkloadLabel]}
}

func byOwner(pod *corev1.Pod) query {
	return query{namespace: pod.Namespace, owner: pod.OwnerReferences[0].UID}
}

// shuffled returns the numbers below n, in the same random order for every contender.
func shuffled(n int) []int { return rand.New(rand.NewPCG(1, 1)).Perm(n) }
