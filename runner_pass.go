package settle

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// run makes one pass for a key that waited in the queue, and schedules the next.
func (r *runner) run(ctx context.Context, key Key, waited time.Duration, running *crew) {
	term, ours := r.enter(key)
	if !ours {
		r.leaveToAnother(ctx, key, running)
		return
	}
	done := func() { r.queue.Done(key) }
	if term != nil {
		var cancel context.CancelFunc
		ctx, cancel = endingWith(ctx, term.Context())
		defer cancel()
		done = func() {
			r.queue.Done(key)
			term.Leave()
		}
	}

	start, id := time.Now(), r.passes.Add(1)
	p := &Pass{
		m: r.m, runner: r, key: key, id: id, term: term, outer: ctx,
		run: r.tracker.Begin(key), trace: r.journal.Begin(key, id), secrets: &redact.Values{}, named: map[objectID]sighting{},
	}
	ctx, span := p.startSpan(ctx)
	var v outcome.Verdict
	// The runtime's part calls the user's code too, such as a type's own MarshalJSON.
	if err := outcome.Recover(func() error { v = r.job(ctx, p); return nil }); err != nil {
		v = p.judge(err)
	}
	p.end()
	p.diagnose(ctx, v)
	endSpan(span, v)

	recheck, _ := p.requests()
	next := min(v.Retry, recheck)
	r.metrics.Pass(waited, time.Since(start), v, next)
	p.trace.End(explain.Ending{Verdict: v, Next: next, Counted: p.counts(v), UID: p.asSubject().UID, Secrets: p.secrets})
	r.setHistory(key, v.History)
	r.wake(p.run.End())
	if v.State == outcome.Conflict && v.Retry == 0 {
		r.queue.Add(key, queue.Fresh)
	} else {
		r.queue.AddAfter(key, next)
	}

	if p.stuck == nil {
		done()
		return
	}
	// The worker moves on. The key and its Lease stay taken, so that it never runs twice at once.
	running.start("", func() {
		<-p.stuck
		p.Logger().Info("The stuck pass has returned")
		r.journal.Resolve(key, explain.StuckPass, explain.Ref{})
		done()
	})
}

// leaveToAnother takes the place of a pass for a key that this replica may not run.
// It may have run it earlier, so Gone is still due.
func (r *runner) leaveToAnother(ctx context.Context, key Key, running *crew) {
	r.forget(key)
	r.diagnoseVacancy(key)
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	var stuck <-chan struct{}
	err := r.callGone(ctx, key, func(ctx context.Context, gone func() error) (err error) {
		stuck, err = outcome.Guard(ctx, gone)
		return err
	})
	if err != nil {
		r.log.Error("Gone failed; will try again", "key", keyText(key), errorAttr(err))
		r.queue.AddAfter(key, backoff.Jitter(r.maxBackoff))
	}
	if stuck == nil {
		r.queue.Done(key)
		return
	}
	running.start("", func() {
		<-stuck
		r.queue.Done(key)
	})
}

// callGone calls Gone through guard, if an object has left key since Gone last succeeded.
func (r *runner) callGone(ctx context.Context, key Key, guard func(context.Context, func() error) error) error {
	if !r.takeDeparture(key) {
		return nil
	}
	if err := guard(ctx, func() error { return r.gone(ctx, key) }); err != nil {
		r.noteDeparture(key)
		return fmt.Errorf("in Gone: %w", err)
	}
	return nil
}

// counts reports whether the key of a pass that ended in v still stands for something.
func (p *Pass) counts(v outcome.Verdict) bool {
	if s := p.subject; s != nil && s.released {
		return false
	}
	return v.State != outcome.Skipped || v.Reason == string(outcome.Skipped)
}

// judge returns the verdict on a result of p, and logs it.
func (p *Pass) judge(result error) outcome.Verdict {
	r := p.runner
	if cause := p.interruption(); result != nil && cause != nil { // no failure of the object's, and not ours to retry
		p.Logger().Info("The pass was interrupted", "cause", cause)
		result = outcome.Declare(outcome.Skipped, "Interrupted", "%v", cause)
	}
	v := outcome.Judge(result, r.historyOf(p.key), r.maxBackoff)
	v.Reason, v.Message = p.hideInReason(v.Reason), p.secrets.Text(v.Message)
	level := slog.LevelDebug
	switch {
	case v.State == outcome.Degraded:
		level = slog.LevelError
	case v.History.Failures > 0 && !v.Quiet():
		level = slog.LevelWarn
	}
	if result != nil && r.log.Enabled(p.outer, level) {
		p.Logger().Log(p.outer, level, "The pass did not end Ready", "state", v.State, "reason", v.Reason, redactedError(result, p.secrets))
	}
	return v
}

// interruption returns why the pass has no right to go on, if it has none.
func (p *Pass) interruption() error {
	if p.term != nil {
		if err := p.term.Check(); err != nil {
			return err
		}
	}
	return context.Cause(p.outer)
}

// startSpan returns a nil span unless there is a tracer.
func (p *Pass) startSpan(ctx context.Context) (context.Context, trace.Span) {
	if p.m.tracer == nil {
		return ctx, nil
	}
	return p.m.tracer.Start(ctx, "pass "+p.runner.name, trace.WithNewRoot(), trace.WithAttributes(
		attribute.String("settle.controller", p.runner.name),
		attribute.String("settle.key", keyText(p.key)),
		attribute.Int64("settle.pass", int64(p.id)),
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
