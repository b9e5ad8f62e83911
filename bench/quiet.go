package main

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/settle-k8s/settle/bench/internal/usage"
)

// cpuWithoutWrites returns the CPU time of the process from one quiet moment before work to the
// next after it, so what a library does once a pass has returned counts too. That time has a
// profile of its own. It is an error if the contender sends a write, even as a dry run.
func (t *trial) cpuWithoutWrites(ctx context.Context, profile string, work func() error) (time.Duration, error) {
	if err := awaitQuiet(ctx); err != nil {
		return 0, err
	}
	if err := t.startProfile(profile); err != nil {
		return 0, err
	}
	writes, before := t.requests.writes.Load(), usage.CPU()
	if err := work(); err != nil {
		return 0, err
	}
	if err := awaitQuiet(ctx); err != nil {
		return 0, err
	}
	if writes = t.requests.writes.Load() - writes; writes > 0 {
		return 0, fmt.Errorf("it sent %d writes, where none was needed", writes)
	}
	return usage.CPU() - before, nil
}

// awaitQuiet returns once the process has used under a tenth of a core for a moment.
func awaitQuiet(ctx context.Context) error {
	const moment = 50 * time.Millisecond
	now := usage.CPU()
	return wait.PollUntilContextCancel(ctx, moment, false, func(context.Context) (bool, error) {
		before := now
		now = usage.CPU()
		return now-before < moment/10, nil
	})
}
