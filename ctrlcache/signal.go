package ctrlcache

import (
	"context"
	"slices"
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
}

func (c syncCheck) HasSynced() bool {
	return !slices.ContainsFunc(c.signals, func(s signal) bool { return !s.raised() })
}

func (c syncCheck) Name() string { return c.name }

func (c syncCheck) Done() <-chan struct{} {
	if len(c.signals) == 1 || c.HasSynced() {
		return c.signals[0].Done()
	}
	done := make(chan struct{})
	var raised atomic.Int64
	for _, s := range c.signals {
		context.AfterFunc(s, func() {
			if raised.Add(1) == int64(len(c.signals)) {
				close(done)
			}
		})
	}
	return done
}
