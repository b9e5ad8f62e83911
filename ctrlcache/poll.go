package ctrlcache

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/reflector"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	firstPollPause = time.Second
	maxPollPause   = 30 * time.Second
)

// A poller lists a kind for as long as it cannot be watched. client-go lists after each failed watch,
// so there are operators that work with a role that lacks the verb, or on an API such as metrics.k8s.io.
//
// It runs on the reflector's goroutine, between its attempts, so the two never write at once.
type poller struct {
	feed  *feed
	pause time.Duration
	due   time.Time
}

// noteHealth takes each of the reflector's reports.
func (p *poller) noteHealth(ctx context.Context, failure error) {
	if failure == nil {
		p.pause, p.due = 0, time.Time{}
		return
	}
	if !rulesOutWatching(failure) || time.Now().Before(p.due) || p.feed.stopped.raised() {
		return
	}
	// A role that lacks both verbs has been reported already.
	if err := p.list(ctx); err != nil && ctx.Err() == nil && !apierrors.IsForbidden(err) {
		p.feed.log.Error(err, "Cannot list in place of watching")
	}
	p.pause = backoff.Next(p.pause, firstPollPause, maxPollPause)
	p.due = time.Now().Add(p.pause)
}

func rulesOutWatching(failure error) bool {
	return apierrors.IsForbidden(failure) || apierrors.IsMethodNotSupported(failure) || errors.Is(failure, reflector.ErrUnversioned)
}

func (p *poller) list(ctx context.Context) error {
	of := p.feed.reflection
	listing := of.Store.BeginList()
	version, err := of.Client.List(ctx, wire.Selection{
		Resource: *of.Resource, Namespace: of.Namespace, Labels: of.Labels, Fields: of.Fields, Format: of.Format,
	}, listing.Put)
	if err != nil {
		return err
	}
	listing.Commit(version)
	of.Listed()
	return nil
}
