package main

import (
	"context"
	"math/rand/v2"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/bench/internal/usage"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/track"
)

// partsScenario measures parts of settle that its public API does not show alone.
func partsScenario() scenario {
	return scenario{name: "parts", needs: []kind{pods()}, settleOnly: true, prepare: onRealServer, measure: measureParts}
}

func measureParts(ctx context.Context, t *trial) error {
	c, err := wire.New(t.server, nil)
	if err != nil {
		return err
	}
	all := wire.Selection{Format: wire.Format{Protobuf: true}}
	if all.Resource, err = c.Resolve(ctx, pods().gvk); err != nil {
		return err
	}
	if err := measureFloor(ctx, t, c, all); err != nil {
		return err
	}
	hot := store.NewHotSet(0)
	s := store.New(store.Config{Kind: pods().gvk, New: func() kruntime.Object { return &corev1.Pod{} }, Hot: hot})
	if _, err := c.List(ctx, all, s.BeginList().Put); err != nil {
		return err
	}
	entries, _, err := s.List(store.Query{})
	if err != nil {
		return err
	}
	if err := measureHotSet(t, s, hot, entries); err != nil {
		return err
	}
	return measureTracking(t, s, entries)
}

// measureFloor reads a list, and then changes, and keeps nothing. No cache can cost less.
func measureFloor(ctx context.Context, t *trial, c *wire.Client, all wire.Selection) error {
	var w *wire.Watch
	receive := func(eventType watch.EventType, count int) error {
		for count > 0 {
			event, err := w.Next()
			if err != nil {
				return err
			}
			if event.Type == eventType {
				count--
			}
		}
		return nil
	}
	err := t.recordCPU("sync floor", 1, func() (err error) {
		if w, err = c.Watch(ctx, all, wire.WatchOptions{}); err == nil {
			return receive(watch.Added, t.seeded())
		}
		version, err := c.List(ctx, all, func(wire.Object) error { return nil }) // Kubernetes 1.33 refuses to stream
		if err == nil {
			w, err = c.Watch(ctx, all, wire.WatchOptions{After: version})
		}
		return err
	})
	if w != nil {
		defer w.Close()
	}
	if err != nil {
		return err
	}
	return t.recordCPU("event floor", t.changeCount(), func() error {
		received := make(chan error, 1)
		go func() { received <- receive(watch.Modified, t.changeCount()) }()
		if err := t.cue(changePods); err != nil {
			return err
		}
		return <-received
	})
}

func measureHotSet(t *trial, s *store.Store, hot *store.HotSet, entries []*store.Entry) error {
	order := shuffled(len(entries))
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, uint64(len(entries)-1))
	for _, pattern := range []struct {
		metric string
		choose func(i int) int
	}{
		{"hits cold", func(i int) int { return i % len(entries) }},
		{"hits hot", func(i int) int { return i % hotKeys }},
		{"hits skewed", func(int) int { return int(zipf.Uint64()) }},
	} {
		before, reads := hot.Stats(), 2*len(entries)
		for i := range reads {
			if _, err := s.Decode(entries[order[pattern.choose(i)]], (*corev1.Pod)(nil)); err != nil {
				return err
			}
		}
		t.record(pattern.metric, 100*float64(hot.Stats().Hits-before.Hits)/float64(reads))
	}
	t.record("hot bytes", float64(hot.Stats().Bytes))
	t.record("hot objects", float64(hot.Stats().Objects))
	return nil
}

// measureTracking gives each key a pass that reads its own object, three others and one list.
func measureTracking(t *trial, s *store.Store, entries []*store.Entry) error {
	// The cache is never started: it only names the cluster, and the reads go straight to s.
	objects, kind := cache.New(cache.Config{}), pods().gvk
	get := func(run *track.Run, key types.NamespacedName, self bool) *store.Entry {
		receipt := run.Depend(cache.Dependency{Cache: objects, Kind: kind, Key: key, Self: self})
		e, seq := s.Get(key)
		receipt.Saw(cache.Position{Store: s, Seq: seq})
		return e
	}
	tracker, heap := track.New(), usage.LiveHeap()
	err := t.recordCPU("tracking cpu", len(entries), func() error {
		for i, e := range entries {
			run := tracker.Begin(e.Key())
			run.SetUID(get(run, e.Key(), true).UID())
			for offset := range 3 {
				get(run, entries[(i+1+offset)%len(entries)].Key(), false)
			}
			workload, _ := e.Label(dataset.WorkloadLabel)
			query := store.Query{Labels: labels.SelectorFromSet(labels.Set{dataset.WorkloadLabel: workload})}
			run.Depend(cache.Dependency{Cache: objects, Kind: kind, Query: &query}).Saw(cache.Position{Store: s})
			run.End()
		}
		return nil
	})
	t.record("tracking heap", (usage.LiveHeap()-heap)/float64(len(entries)))
	runtime.KeepAlive(tracker)
	runtime.KeepAlive(entries)
	runtime.KeepAlive(s) // or freeing the store would count against the tracker
	return err
}
