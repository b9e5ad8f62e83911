package controller

import (
	"context"
	"time"

	"github.com/settle-k8s/settle/internal/backoff"
)

// searchForStrays looks for objects that hold the finalizer outside the cache's selectors, each time
// that this replica comes to be in charge of keys. It returns when the runner stops.
func (o objectsJob) searchForStrays(ctx context.Context) {
	r := o.runner
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.stopped, cancel)()
	for failures := 0; ctx.Err() == nil; {
		var retry <-chan time.Time
		select {
		case <-r.moved: // this search covers it
		default:
		}
		if r.elector == nil || len(r.elector.Held()) > 0 {
			if err := o.lifecycle.FindStrays(ctx, r.home.Cache, r.Log); err == nil || ctx.Err() != nil {
				failures = 0
			} else {
				if failures == 0 {
					r.Log.Warn("Cannot look for objects that hold the finalizer outside the cache's selectors; will keep trying", "error", err)
				}
				retry = time.After(backoff.Delay(failures, maxSearchBackoff))
				failures++
			}
		}
		select {
		case <-retry:
		case <-r.moved:
		case <-ctx.Done():
		}
	}
}

// maxSearchBackoff is long, since each search lists the metadata of the whole kind.
const maxSearchBackoff = 5 * time.Minute
