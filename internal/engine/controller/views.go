package controller

import (
	"context"
	"errors"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// viewTimeout bounds the views of one update, which should only pick fields.
const viewTimeout = time.Second

// newViewMapper returns the mapper that decides whether an update shows in what keys
// have read of it with Only. Whenever that cannot be told, it does.
func (r *Runner) newViewMapper() *eventMapper {
	confirmAll := func(e event) {
		for _, candidate := range e.candidates {
			r.wake(r.tracker.Confirm(candidate, e.Change))
		}
	}
	m := newEventMapper(r, explain.WhyRead, confirmAll, func(ctx context.Context, e event, _ *redact.Values) ([]object.Key, error) {
		v := viewing{runner: r, event: e}
		for _, candidate := range e.candidates {
			if v.shows(ctx, candidate) {
				r.wake(r.tracker.Confirm(candidate, e.Change))
			}
		}
		return nil, nil
	})
	m.timeout = viewTimeout
	return m
}

// A viewing is one update, which is decoded once for all views of one Go type.
type viewing struct {
	event
	runner        *Runner
	before, after runtime.Object
}

func (v *viewing) shows(ctx context.Context, candidate track.Candidate) bool {
	for _, view := range candidate.Views {
		if v.differs(ctx, view) {
			return true
		}
	}
	return false
}

func (v *viewing) differs(ctx context.Context, view *cache.View) bool {
	if reflect.TypeOf(v.after) != reflect.TypeOf(view.Like) {
		before, after, err := v.update.Decode(ctx, view.Like)
		if err != nil { // the pass will meet the same error, or get past it
			return true
		}
		v.before, v.after = before, after
	}
	same := false
	err := outcome.Recover(func() error { same = reflect.DeepEqual(view.Of(v.before), view.Of(v.after)); return nil })
	if panicked, ok := errors.AsType[*outcome.Panic](err); ok { // its value may hold any secret that the pass knew
		v.runner.Log.Error("The view in Only panicked, so the change counts", "kind", v.Kind.Kind, "object", object.KeyText(v.New.Key()), "stack", string(panicked.Stack))
	}
	return !same
}
