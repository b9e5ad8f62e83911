package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

// The priorities that controller-runtime gives to changes and to start-up work.
const (
	freshPriority      = "0"
	backgroundPriority = "-100"
)

// gauges reports a snapshot at each scrape. It describes nothing in advance,
// which is how a collector says that its series come and go.
type gauges func() explain.Overview

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	type labels = prometheus.Labels
	emit := func(kind prometheus.ValueType) func(name, help string, value float64, l labels) {
		return func(name, help string, value float64, l labels) {
			desc := prometheus.NewDesc(name, help, nil, l)
			metric, err := prometheus.NewConstMetric(desc, kind, value)
			if err != nil {
				metric = prometheus.NewInvalidMetric(desc, err)
			}
			out <- metric
		}
	}
	gauge, counter, s := emit(prometheus.GaugeValue), emit(prometheus.CounterValue), g()

	for _, c := range s.Controllers {
		controller, queue := labels{"controller": c.Name}, labels{"name": c.Name, "controller": c.Name}
		var unfinished, longest float64
		for _, pass := range c.Running {
			unfinished, longest = unfinished+pass.Seconds, max(longest, pass.Seconds)
		}
		gauge("controller_runtime_max_concurrent_reconciles", "Workers.", float64(c.Workers), controller)
		gauge("controller_runtime_active_workers", "Passes under way.", float64(len(c.Running)), controller)
		for priority, depth := range map[string]int{freshPriority: c.Fresh, backgroundPriority: c.Background} {
			gauge("workqueue_depth", "Keys that wait for a worker.", float64(depth), labels{"name": c.Name, "controller": c.Name, "priority": priority})
		}
		counter("workqueue_adds_total", "Keys added, not counting those that were waiting already.", float64(c.Adds), queue)
		gauge("workqueue_unfinished_work_seconds", "How long the passes under way have run, in all.", unfinished, queue)
		gauge("workqueue_longest_running_processor_seconds", "How long the oldest pass under way has run.", longest, queue)
		for condition, objects := range c.Objects {
			gauge("settle_objects", "Objects that this replica reconciles, by how their last pass ended.", float64(objects), labels{"controller": c.Name, "condition": condition})
		}
		for kind, open := range c.Diagnoses {
			gauge("settle_diagnoses", "Objects with an open diagnosis.", float64(open), labels{"controller": c.Name, "diagnosis": string(kind)})
		}
	}
	for _, c := range s.Caches {
		kind := labels{"group": c.Group, "version": c.Version, "kind": c.Kind}
		gauge("settle_cache_objects", "Objects in the cache.", float64(c.Objects), kind)
		gauge("settle_cache_bytes", "Estimated memory of the cached objects.", float64(c.Bytes), kind)
		gauge("settle_watch_up", "Whether the kind is synced and its latest list or watch worked, or is optional and not installed.", truth(c.Problem == "" || c.Optional), kind)
		counter("settle_watch_relists_total", "Lists after the first.", float64(c.Relists), kind)
		if !c.LastContact.IsZero() {
			gauge("settle_watch_age_seconds", "Time since the watch last heard from the server.", time.Since(c.LastContact).Seconds(), kind)
		}
	}
	gauge("settle_hot_set_bytes", "Estimated memory of the objects that are kept decoded.", float64(s.HotSet.Bytes), nil)
	counter("settle_hot_set_hits_total", "Reads that found their object decoded.", float64(s.HotSet.Hits), nil)
	counter("settle_hot_set_misses_total", "Reads that had to decode their object.", float64(s.HotSet.Misses), nil)
	if l := s.Lease; l != nil {
		lease := labels{"name": l.Name}
		gauge("leader_election_master_status", "Whether this replica leads: with shards, whether it holds the first.", truth(len(l.Held) > 0 && l.Held[0] == 0), lease)
		gauge("settle_shards_held", "Shards that this replica holds.", float64(len(l.Held)), lease)
		gauge("settle_shards", "Shards in all.", float64(l.Shards), lease)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
