// Package wait lets code that blocks on a cluster say so through its context, so that
// whoever runs that code can give its turn to other work meanwhile.
package wait

import (
	"context"
	"errors"
	"time"
)

// ErrPostponed is the cause with which an Observer ends work that it will start again later.
var ErrPostponed = errors.New("it was waiting for a cache, and makes way for other keys")

// An Observer hears of the waits under a context. Each method is called when a wait begins. The
// function that it returns is called once, when the wait is over, and may block until the work may go on.
type Observer interface {
	// ForCache is a wait for a store that has been unreadable since the given time.
	// Any number of reads may share it, and it goes on if they give up.
	ForCache(ctx context.Context, since time.Time) (done func())
	// ForReply is a wait for the answer to a request.
	ForReply(ctx context.Context) (done func())
}

type observerKey struct{}

// With returns a context whose waits o hears of. If o is nil, nobody does.
func With(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

// ForCache calls that method of ctx's Observer, if it has one.
func ForCache(ctx context.Context, since time.Time) (done func()) {
	if o, ok := ctx.Value(observerKey{}).(Observer); ok {
		return o.ForCache(ctx, since)
	}
	return func() {}
}

// ForReply calls that method of ctx's Observer, if it has one.
func ForReply(ctx context.Context) (done func()) {
	if o, ok := ctx.Value(observerKey{}).(Observer); ok {
		return o.ForReply(ctx)
	}
	return func() {}
}
