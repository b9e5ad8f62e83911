package controller

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// run makes one pass for a key that waited in the queue, and schedules the next.
//
// A key never runs twice at once, here or on another replica: it stays taken in
// the queue, and its Lease stays held, until the user's function has returned.
func (r *Runner) run(ctx context.Context, key object.Key, waited time.Duration, group *WorkerGroup) {
	var term *lease.Term
	if r.elector != nil {
		if term = r.elector.Enter(r.job.shardOf(key)); term == nil {
			r.leaveToAnother(ctx, key, group)
			return
		}
		if delay := r.elector.HoldBack(r.job.shardOf(key), r.workName(key)); delay > 0 {
			r.Log.Info("The last holder of the Lease sent a create that may yet be committed; waiting for that", "key", object.KeyText(key), "for", delay.Round(time.Second))
			r.queue.AddAfter(key, delay)
			r.queue.Done(key)
			term.Leave()
			return
		}
		var cancel context.CancelFunc
		ctx, cancel = term.Bound(ctx)
		defer cancel()
	}

	r.pacer.Begin(key)
	start, id, stopMeter := time.Now(), r.passes.Add(1), r.meter.Start()
	turn := pass.Turn{Key: key, ID: id, Term: term, Run: r.tracker.Begin(key), Brake: r.brake.Begin(key), Memory: r.takeMemory(key)}
	turn.Trace = r.Journal.Begin(key, id, turn.Brake.Wakes, turn.Brake.MoreWakes)
	p := r.Begin(ctx, turn)
	ctx, span := r.startSpan(p.Context(ctx), p)
	var v outcome.Verdict
	// The runtime's part calls the user's code too, such as a type's own MarshalJSON.
	if err := outcome.Recover(func() error { v = r.job.run(ctx, p); return nil }); err != nil {
		v = p.Judge(err)
	}
	p.End()
	v = p.RetryReads(v)
	p.Review(ctx, v)
	endSpan(span, v)

	ending := p.Ending(v)
	r.metrics.Pass(waited, time.Since(start), v, ending.Next)
	r.resetIgnored(key, ending.Counted)
	p.Finish(ending)
	p.Memory.History = v.History
	p.ReleaseUnused()
	r.queue.AddAfter(key, r.pacer.End(key, stopMeter()))
	if !ending.Counted {
		r.pacer.Forget(key)
	}
	r.wake(p.Run.End())
	if v.State == outcome.Conflict && v.Retry == 0 {
		r.queue.Add(key, queue.Fresh)
	} else {
		r.queue.AddAfter(key, ending.Next)
	}

	afterReturn(p.Stuck(), group, func() {
		if p.Stuck() != nil {
			p.Logger().Info("The stuck pass has returned")
			r.Journal.Resolve(key, explain.StuckPass, explain.Ref{})
		}
		if term != nil {
			r.elector.SetUnanswered(r.job.shardOf(key), r.workName(key), p.Memory.UnansweredUntil())
		}
		r.keepMemory(key, p.Memory)
		if r.queue.Done(key); term != nil {
			term.Leave()
		}
	})
}

// workName names a key to other replicas, which may be of another release.
func (r *Runner) workName(key object.Key) string {
	return r.Name + "/" + key.Namespace + "/" + key.Name
}

// afterReturn calls done once the user's function has returned. If that is stuck, the worker moves on meanwhile.
func afterReturn(stuck <-chan struct{}, group *WorkerGroup, done func()) {
	if stuck == nil {
		done()
		return
	}
	group.Go("", func() {
		<-stuck
		done()
	})
}

// leaveToAnother drops what is known of a key that this replica may not run.
func (r *Runner) leaveToAnother(ctx context.Context, key object.Key, group *WorkerGroup) {
	r.tracker.Forget(key)
	r.brake.Forget(key)
	r.pacer.Forget(key)
	r.resetIgnored(key, false)
	r.Journal.Forget(key)
	memory := r.takeMemory(key)
	memory.Forget()
	r.keepMemory(key, memory)
	r.diagnoseVacancy(key)

	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	var stuck <-chan struct{}
	err := r.job.leave(ctx, key, func(ctx context.Context, f func() error) (err error) {
		stuck, err = outcome.Guard(ctx, f)
		return err
	})
	if err != nil {
		r.Log.Error("Gone failed; will try again", "key", object.KeyText(key), outcome.LogAttr(err, r.Operator.Secrets.NewValues().Text))
		r.queue.AddAfter(key, backoff.Jitter(r.MaxBackoff))
	}
	afterReturn(stuck, group, func() { r.queue.Done(key) })
}

func (r *Runner) takeMemory(key object.Key) *pass.Memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	memory := r.memory[key]
	delete(r.memory, key)
	return cmp.Or(memory, &pass.Memory{})
}

func (r *Runner) keepMemory(key object.Key, memory *pass.Memory) {
	if memory.Empty() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory[key] = memory
}

// startSpan returns a nil span unless there is a tracer.
func (r *Runner) startSpan(ctx context.Context, p *pass.Pass) (context.Context, trace.Span) {
	if r.tracer == nil {
		return ctx, nil
	}
	return r.tracer.Start(ctx, "pass "+r.Name, trace.WithNewRoot(), trace.WithAttributes(
		attribute.String("settle.controller", r.Name),
		attribute.String("settle.key", object.KeyText(p.Key)),
		attribute.Int64("settle.pass", int64(p.ID)),
	))
}

func endSpan(span trace.Span, v outcome.Verdict) {
	if span == nil {
		return
	}
	span.SetAttributes(attribute.String("settle.outcome", string(v.State)), attribute.String("settle.reason", v.Reason))
	if v.State == outcome.Degraded {
		span.SetStatus(codes.Error, v.Message)
	}
	span.End()
}
