package ctrlcache

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A signal is raised once, and for good. It is a context so that others can wait for it with no goroutine.
type signal struct {
	context.Context
	raise context.CancelFunc
}

func newSignal() signal {
	ctx, cancel := context.WithCancel(context.Background())
	return signal{ctx, cancel}
}

func (s signal) raised() bool { return s.Err() != nil }

// A syncCheck is done when all of its signals are raised.
type syncCheck struct {
	name    string
	signals []signal
	// joined is made once, since each waits on every signal for as long as that is not raised.
	joined func() <-chan struct{}
}

func newSyncCheck(name string, signals []signal) syncCheck {
	return syncCheck{name, signals, sync.OnceValue(func() <-chan struct{} { return join(signals) })}
}

func (c syncCheck) HasSynced() bool {
	return !slices.ContainsFunc(c.signals, func(s signal) bool { return !s.raised() })
}

func (c syncCheck) Name() string { return c.name }

func (c syncCheck) Done() <-chan struct{} {
	if len(c.signals) == 1 || c.HasSynced() {
		return c.signals[0].Done()
	}
	return c.joined()
}

// join returns a channel that is closed once all the signals are raised.
func join(signals []signal) <-chan struct{} {
	done := make(chan struct{})
	var raised atomic.Int64
	for _, s := range signals {
		context.AfterFunc(s, func() {
			if raised.Add(1) == int64(len(signals)) {
				close(done)
			}
		})
	}
	return done
}
