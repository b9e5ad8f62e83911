package settle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/events"
)

const (
	// connectAttempts and connectTimeout bound Run's first contact with the server.
	connectAttempts = 6
	connectTimeout  = 20 * time.Second
	// cancelGrace is how long Run waits for work that it had to cancel.
	cancelGrace = 3 * time.Second
)

// Run runs everything that was registered until ctx ends, and can be called once.
//
// It fails if it cannot reach the server at first, but rides out later outages.
// When ctx ends it starts no more passes and gives those under way
// Options.ShutdownGrace to finish. It then cancels them, and names any that
// still run in its error. Each Lease is released as soon as its passes have
// ended, and never before. After a clean shutdown it returns nil.
func (m *Manager) Run(ctx context.Context) error {
	if err := m.beforeRun("Run", func() error { m.started = time.Now(); return nil }); err != nil {
		return errors.New("this manager has run before; make a new one with NewManager")
	}
	defer m.wire.Close()
	stopWebhooks, err := m.startWebhooks()
	if err != nil {
		return err
	}
	defer stopWebhooks()
	stopServers, err := m.startServers()
	if err != nil {
		return err
	}
	defer stopServers()
	if err := m.connect(ctx); err != nil || ctx.Err() != nil {
		return err
	}

	// Work outlives ctx by the grace period, and the cache outlives work.
	work, cancelWork := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelWork(nil)
	ctx, shutDown := context.WithCancelCause(ctx)
	defer shutDown(nil)
	if !m.opts.DryRun {
		m.events = events.Start(work, m.wire, m.opts.Name, m.opts.Logger)
	}
	defer m.recorder.Close()
	m.cache.Start()
	defer m.cache.Stop()
	for _, options := range m.opts.Kinds {
		kind, _ := m.kinds.of(options.Kind) // NewManager has checked it
		m.cache.Watch(kind)
	}
	if m.leadership != nil {
		defer m.leadership.campaign()()
	}

	var running crew
	for _, r := range m.runners {
		r.start(work, &running)
	}
	failures := make(chan error, len(m.background))
	for _, f := range m.background {
		running.start(f.name, func() {
			if err := outcome.Recover(func() error { return f.run(ctx) }); err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
				failures <- fmt.Errorf("%s: %w", f.name, err)
				shutDown(nil)
			}
		})
	}

	<-ctx.Done()
	for _, r := range m.runners {
		r.stop()
	}
	if m.leadership != nil {
		m.leadership.Resign()
	}
	var errs []error
	if !running.wait(m.opts.ShutdownGrace) {
		errs = append(errs, fmt.Errorf("cancelled what still ran %v after shutdown began: %s", m.opts.ShutdownGrace, strings.Join(m.unfinished(&running), ", ")))
		cancelWork(errors.New("the manager is shutting down"))
		running.wait(cancelGrace)
	}
	for len(failures) > 0 {
		errs = append(errs, <-failures)
	}
	return errors.Join(errs...)
}

// connect turns a wrong address or credential into an error at start, not a log that repeats.
func (m *Manager) connect(ctx context.Context) error {
	attempts, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for failures := 0; ; failures++ {
		_, err := m.wire.Resolve(attempts, schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case apierrors.IsUnauthorized(err):
			return fmt.Errorf("the API server does not accept these credentials; check the kubeconfig or the ServiceAccount's token: %w", err)
		case failures+1 == connectAttempts || attempts.Err() != nil:
			return fmt.Errorf("cannot start without the API server: %w", err)
		}
		select {
		case <-attempts.Done():
		case <-time.After(backoff.Delay(failures, connectTimeout)):
		}
	}
}

// unfinished names the passes and background functions that are running.
func (m *Manager) unfinished(running *crew) []string {
	names := running.names()
	for _, r := range m.runners {
		for key := range r.queue.Stats().Running {
			names = append(names, r.describe(key))
		}
	}
	slices.Sort(names)
	return names
}
