package outcome

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

// patience is how long a function may go on after its context has ended.
const patience = 2 * time.Second

// Recover calls f, and returns a panic in it as a *Panic.
func Recover(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{Value: fmt.Sprint(value), Stack: debug.Stack()}
		}
	}()
	if err = f(); err != nil {
		_ = err.Error() // a nil pointer in an error panics here, and not in whoever reports it
	}
	return err
}

// Guard calls f like Recover, but stops waiting for an f that ignores the end of
// ctx. It then returns an error and stuck, which is closed if f ever returns.
func Guard(ctx context.Context, f func() error) (stuck <-chan struct{}, err error) {
	done := make(chan struct{})
	result := errors.New("the function ended its goroutine without returning")
	go func() {
		defer close(done)
		growStack(0)
		result = Recover(f)
	}()
	select {
	case <-done:
		return nil, result
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil, result
	case <-time.After(patience):
		return done, Declare(Degraded, "Timeout", "still running %v after its context ended (%w); pass ctx to whatever blocks", patience, context.Cause(ctx))
	}
}

// growStack gives a new goroutine at once the stack that a pass needs. Left to itself, it would
// get there by doubling several times, with ever more frames to move.
//
//go:noinline
func growStack(at int) byte {
	var frame [12 << 10]byte
	return frame[at]
}

// LogAttr logs err with its secrets masked, and a panic with its stack.
func LogAttr(err error, mask func(string) string) slog.Attr {
	message := slog.String("error", mask(err.Error()))
	if panicked, ok := errors.AsType[*Panic](err); ok {
		return slog.Group("", message, slog.String("stack", string(panicked.Stack)))
	}
	return message
}
