package settle

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/cache"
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

func (w writer) create(ctx context.Context, obj Object, opts []WriteOption) error {
	wr, err := w.plan(ctx, "Create", obj, opts)
	if err != nil {
		return err
	}
	wr.Method = http.MethodPost
	if wr.Subresource == "" {
		wr.Name = ""
		if err := w.pass.confirmOwnerIfInDoubt(ctx); err != nil {
			return err
		}
	}
	if wr.Key.Name != "" || obj.GetGenerateName() == "" {
		if err := wr.encodeWhole(); err != nil {
			return err
		}
		return w.send(ctx, wr)
	}
	prefix := obj.GetGenerateName()
	for range maxGeneratedName {
		wr.Key.Name = prefix[:min(len(prefix), maxNamePrefix)] + rand.String(nameSuffixLength)
		if err = wr.encodeWhole(); err != nil {
			break
		}
		if err = w.send(ctx, wr); wire.OutcomeUnknown(err) && !wr.DryRun {
			return w.resend(ctx, wr, err)
		}
		if !apierrors.IsAlreadyExists(err) {
			break
		}
	}
	return err
}

// resend repeats a create of unknown outcome under the same generated name, so
// that however the requests interleave there is one object.
func (w writer) resend(ctx context.Context, wr *write, err error) error {
	inFlight := !wasAnswered(err)
	for attempt := 0; attempt < maxResends && ctx.Err() == nil && !isRefusal(err); attempt++ {
		select {
		case <-ctx.Done():
			continue
		case <-time.After(backoff.Delay(attempt, time.Second)):
		}
		if err = w.send(ctx, wr); err == nil {
			return nil
		}
		if apierrors.IsAlreadyExists(err) {
			created, err := w.readLive(ctx, wr)
			if err != nil {
				return err
			}
			return w.fill(wr, created)
		}
		inFlight = inFlight || wire.OutcomeUnknown(err) && !wasAnswered(err)
	}
	wr.obj.SetName(wr.Key.Name) // for a caller who tries again
	if w.pass != nil && inFlight {
		w.pass.runner.remember(w.pass.key, unansweredCreate{wr.Write, time.Now().Add(commitWindow)})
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

// An unansweredCreate may yet be committed. Until that is settled its key must
// not run, or the pass would count one child too few and make another.
type unansweredCreate struct {
	write cache.Write
	until time.Time
}

// settle resends the create, or once it is too old to be committed has the next read look.
func (u unansweredCreate) settle(ctx context.Context, p *Pass) error {
	if time.Now().Before(u.until) {
		u.write.Tracker, u.write.Guard = nil, p.writable
		if _, err := p.m.cache.Write(ctx, u.write); err != nil && !isRefusal(err) {
			return err
		}
	}
	p.m.cache.Doubt(u.write.Resource.Kind.GroupKind(), u.write.Key)
	return nil
}
