// Package metrics defines a manager's Prometheus metrics. Those that
// controller-runtime has too keep its names, labels and buckets, so that
// dashboards and alerts carry over. No label holds an object's name.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// A Set is the metrics of one manager.
type Set struct {
	Registry *prometheus.Registry

	passes, errors, terminal, panics, timeouts, retries, skipped *prometheus.CounterVec
	requests                                                     *prometheus.CounterVec
	passTime, queueTime, workTime                                *prometheus.HistogramVec
}

// New returns a set whose gauges are read from snapshot at each scrape.
func New(snapshot func() explain.Overview) *Set {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), gauges(snapshot))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	passBuckets := []float64{
		0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1,
		1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60,
	}
	queueBuckets := prometheus.ExponentialBuckets(10e-9, 10, 12)
	return &Set{
		Registry:  registry,
		passes:    counter("controller_runtime_reconcile_total", "Passes, by result.", "controller", "result"),
		errors:    counter("controller_runtime_reconcile_errors_total", "Passes that ended Degraded, Stalled, or Blocked with a retry.", "controller"),
		terminal:  counter("controller_runtime_terminal_reconcile_errors_total", "Passes that ended Stalled.", "controller"),
		panics:    counter("controller_runtime_reconcile_panics_total", "Passes that panicked.", "controller"),
		timeouts:  counter("controller_runtime_reconcile_timeouts_total", "Passes that ran out of time.", "controller"),
		retries:   counter("workqueue_retries_total", "Passes that scheduled another.", "name", "controller"),
		skipped:   counter("settle_skipped_writes_total", "Calls of Ensure that had nothing to send.", "controller"),
		requests:  counter("rest_client_requests_total", "Requests to the API server.", "code", "method", "host"),
		passTime:  histogram("controller_runtime_reconcile_time_seconds", "How long passes take.", passBuckets, "controller"),
		queueTime: histogram("workqueue_queue_duration_seconds", "How long keys wait for a worker.", queueBuckets, "name", "controller"),
		workTime:  histogram("workqueue_work_duration_seconds", "How long workers spend on a key.", queueBuckets, "name", "controller"),
	}
}

// A Controller counts for one controller or task.
type Controller struct {
	SkippedWrites prometheus.Counter

	success, requeue, requeueAfter, failure     prometheus.Counter
	errors, terminal, panics, timeouts, retries prometheus.Counter
	passTime, queueTime, workTime               prometheus.Observer
}

// Controller returns the counters for name. Each series exists from then on, so that a first failure shows as a rise.
func (s *Set) Controller(name string) *Controller {
	return &Controller{
		SkippedWrites: s.skipped.WithLabelValues(name),
		success:       s.passes.WithLabelValues(name, "success"),
		requeue:       s.passes.WithLabelValues(name, "requeue"),
		requeueAfter:  s.passes.WithLabelValues(name, "requeue_after"),
		failure:       s.passes.WithLabelValues(name, "error"),
		errors:        s.errors.WithLabelValues(name),
		terminal:      s.terminal.WithLabelValues(name),
		panics:        s.panics.WithLabelValues(name),
		timeouts:      s.timeouts.WithLabelValues(name),
		retries:       s.retries.WithLabelValues(name, name),
		passTime:      s.passTime.WithLabelValues(name),
		queueTime:     s.queueTime.WithLabelValues(name, name),
		workTime:      s.workTime.WithLabelValues(name, name),
	}
}

// Pass counts a pass that waited, took, ended in v, and runs again after next.
func (c *Controller) Pass(waited, took time.Duration, v outcome.Verdict, next time.Duration) {
	c.queueTime.Observe(waited.Seconds())
	c.passTime.Observe(took.Seconds())
	c.workTime.Observe(took.Seconds())
	switch {
	case v.State == outcome.Conflict:
		c.requeue.Inc()
	case v.State == outcome.Stalled || v.History.Failures > 0:
		c.failure.Inc()
		c.errors.Inc()
	case next != queue.Never:
		c.requeueAfter.Inc()
	default:
		c.success.Inc()
	}
	switch {
	case v.State == outcome.Stalled:
		c.terminal.Inc()
	case v.State == outcome.Degraded && v.Reason == "Panic":
		c.panics.Inc()
	case v.State == outcome.Degraded && v.Reason == "Timeout":
		c.timeouts.Inc()
	}
	if next != queue.Never {
		c.retries.Inc()
	}
}
