package access

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	// A generated name is made as the server would make it.
	maxNamePrefix    = 58
	nameSuffixLength = 5
	maxGeneratedName = 8

	maxResends = 3
	// commitWindow is how long after it was sent a request could still be
	// committed: the server's timeout for requests, and a margin.
	commitWindow = 70 * time.Second
)

// Create creates obj. It expands a generateName itself, so that a request whose
// reply was lost can be resent without making a second object.
func (c *Client) Create(ctx context.Context, obj object.Object, o WriteOptions) error {
	wr, err := c.Plan(ctx, obj, o)
	if err != nil {
		return err
	}
	wr.Method = http.MethodPost
	if wr.Subresource == "" {
		wr.Name = ""
	}
	if wr.Key.Name != "" || obj.GetGenerateName() == "" {
		if err := wr.encodeWhole(); err != nil {
			return err
		}
		return c.send(ctx, wr)
	}
	prefix := obj.GetGenerateName()
	for range maxGeneratedName {
		wr.Key.Name = prefix[:min(len(prefix), maxNamePrefix)] + rand.String(nameSuffixLength)
		if err = wr.encodeWhole(); err != nil {
			break
		}
		if err = c.send(ctx, wr); wire.OutcomeUnknown(err) && !wr.DryRun {
			return c.resend(ctx, wr, err)
		}
		if !apierrors.IsAlreadyExists(err) {
			break
		}
	}
	return err
}

// resend repeats a create of unknown outcome under the same generated name, so
// that however the requests interleave there is one object.
func (c *Client) resend(ctx context.Context, wr *Write, err error) error {
	inFlight := !wasAnswered(err)
	for attempt := 0; attempt < maxResends && ctx.Err() == nil && !isRefusal(err); attempt++ {
		select {
		case <-ctx.Done():
			continue
		case <-time.After(backoff.Delay(attempt, time.Second)):
		}
		if err = c.send(ctx, wr); err == nil {
			return nil
		}
		if apierrors.IsAlreadyExists(err) {
			created, err := c.readLive(ctx, wr)
			if err != nil {
				return err
			}
			return c.fill(wr, created)
		}
		inFlight = inFlight || wire.OutcomeUnknown(err) && !wasAnswered(err)
	}
	wr.Object.SetName(wr.Key.Name) // for a caller who tries again
	if inFlight {
		c.Caller.Unanswered(UnansweredCreate{wr.Write, time.Now().Add(commitWindow)})
	}
	return err
}

// isRefusal reports whether the server turned the request down for what it is, so that it would any copy of it.
func isRefusal(err error) bool {
	return wasAnswered(err) && !wire.OutcomeUnknown(err) && !apierrors.IsTooManyRequests(err)
}

// wasAnswered reports whether err says that the server is done with the request.
// A 5xx without a Status is a proxy's, which cannot know.
func wasAnswered(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && !apierrors.IsTimeout(err) && (refusal.ErrStatus.Code < http.StatusInternalServerError || !apierrors.IsUnexpectedServerError(err))
}

// An UnansweredCreate may yet be committed. Until that is resolved its key must
// not run, or the pass would count one child too few and make another.
type UnansweredCreate struct {
	write cache.Write
	until time.Time
}

// Until returns when the request will be too old to be committed.
func (u UnansweredCreate) Until() time.Time { return u.until }

// Expired reports whether the request is too old to be committed.
func (u UnansweredCreate) Expired() bool { return !time.Now().Before(u.until) }

// Resolve resends the create, unless it has expired, and has the next read ask the server.
func (c *Client) Resolve(ctx context.Context, u UnansweredCreate) error {
	if !u.Expired() {
		u.write.Tracker, u.write.Guard = nil, c.Fence
		if _, err := c.Cluster.Cache.Write(ctx, u.write); err != nil && !isRefusal(err) {
			return err
		}
	}
	c.Cluster.Cache.Doubt(u.write.Resource.Kind.GroupKind(), u.write.Key)
	return nil
}
