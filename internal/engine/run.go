package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/engine/controller"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/events"
)

// cancelGrace is how long Run waits for work that it had to cancel.
const cancelGrace = 3 * time.Second

// Run runs everything that was registered until ctx ends, and can be called once.
func (e *Engine) Run(ctx context.Context) error {
	if err := e.BeforeRun("Run", func() error { e.started = time.Now(); return nil }); err != nil {
		return errors.New("this manager has run before; make a new one with NewManager")
	}
	home := e.Cluster
	defer home.Wire.Close()
	stopWebhooks, err := e.startWebhooks(ctx)
	if err != nil {
		return err
	}
	defer stopWebhooks()
	stopServers, err := e.startServers()
	if err != nil {
		return err
	}
	defer stopServers()
	if err := home.Connect(ctx); err != nil || ctx.Err() != nil {
		return err
	}

	// Work outlives ctx by the grace period, and the cache outlives work.
	work, cancelWork := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelWork(nil)
	ctx, shutDown := context.WithCancelCause(ctx)
	defer shutDown(nil)
	if !e.DryRun {
		e.Events = events.Start(work, home.Wire, e.Name, e.Log)
	}
	defer e.recorder.Close()
	home.Cache.Start()
	defer home.Cache.Stop()
	defer e.Remotes.Close()
	for _, kind := range e.config.Warm {
		home.Cache.Watch(kind)
	}
	if e.leadership != nil {
		defer e.leadership.Campaign()()
	}

	var group controller.WorkerGroup
	for _, r := range e.runners {
		r.Start(work, &group)
	}
	failures := make(chan error, len(e.background))
	for _, f := range e.background {
		group.Go(f.name, func() {
			if err := outcome.Recover(func() error { return f.run(ctx) }); err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
				failures <- fmt.Errorf("%s: %w", f.name, e.Secrets.NewValues().Error(err))
				shutDown(nil)
			}
		})
	}

	<-ctx.Done()
	errs := []error{e.drain(&group, cancelWork)}
	for len(failures) > 0 {
		errs = append(errs, <-failures)
	}
	return errors.Join(errs...)
}

// drain starts no more passes, waits for the grace period, and then cancels what still runs.
func (e *Engine) drain(group *controller.WorkerGroup, cancelWork context.CancelCauseFunc) error {
	for _, r := range e.runners {
		r.Stop()
	}
	if e.leadership != nil {
		e.leadership.Resign()
	}
	if group.Wait(e.config.ShutdownGrace) {
		return nil
	}
	unfinished := group.Names()
	for _, r := range e.runners {
		unfinished = append(unfinished, r.Running()...)
	}
	slices.Sort(unfinished)
	cancelWork(errors.New("the manager is shutting down"))
	group.Wait(cancelGrace)
	return fmt.Errorf("cancelled what still ran %v after shutdown began: %s", e.config.ShutdownGrace, strings.Join(unfinished, ", "))
}
