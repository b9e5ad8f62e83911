package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/settle-k8s/settle/internal/server/serve"
)

// maxStuckPasses is how many passes of one controller may hang before the health check asks for a restart.
const maxStuckPasses = 100

// webhookCheck is among the ready checks only while webhooks are served, but its name is always taken.
const webhookCheck = "webhooks"

// AddHealthCheck makes /healthz fail while check does.
func (e *Engine) AddHealthCheck(check serve.Check) error { return e.addCheck(&e.healthChecks, check) }

// AddReadyCheck makes /readyz fail while check does.
func (e *Engine) AddReadyCheck(check serve.Check) error { return e.addCheck(&e.readyChecks, check) }

func (e *Engine) addCheck(checks *[]serve.Check, check serve.Check) error {
	if check.Run == nil {
		return fmt.Errorf("check %q is nil; pass a function", check.Name)
	}
	return e.BeforeRun("check "+check.Name, func() error {
		if check.Name == webhookCheck || slices.ContainsFunc(*checks, func(c serve.Check) bool { return c.Name == check.Name }) {
			return fmt.Errorf("there is already a check named %q; give this one another name", check.Name)
		}
		*checks = append(*checks, check)
		return nil
	})
}

// checkWorkers fails for a process that is wedged or leaking. It never asks the
// API server, whose outage no restart would cure.
func (e *Engine) checkWorkers(context.Context) error {
	e.Cluster.Cache.Stats() // takes the cache's locks, and so hangs if they are stuck
	for _, r := range e.runners {
		if stuck := r.Stuck(); stuck >= maxStuckPasses {
			return fmt.Errorf("at least %d passes of controller %s ignore their context and have not returned", stuck, r.Name)
		}
	}
	return nil
}

// checkCaches fails until each controller can read its own kind in some namespace. A standby is
// ready too, or a rolling update would wait for ever. So is a replica that cannot read
// a kind which it converts, or its Service would never bring it the conversions.
func (e *Engine) checkCaches(context.Context) error {
	var errs []error
	for _, l := range e.lifecycles.All() {
		if err := e.Cluster.Cache.Usable(l.Kind); err != nil && !e.Webhooks.Converts(l.Kind.GroupKind()) {
			errs = append(errs, fmt.Errorf("controller %s cannot read %s: %w", l.Parent.Controller, l.Kind.Kind, err))
		}
	}
	return errors.Join(errs...)
}
