package reflector

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	// streamPatience is how long a streaming list may go with neither an item nor its end.
	streamPatience = 10 * time.Second
	// pagingPeriod is how long a fallback to paging holds. Servers get upgraded.
	pagingPeriod = 10 * time.Minute
	// toleratedBreaks is how many lists in a row may be cut short or expire and count as bad luck.
	toleratedBreaks = 2
	// minPageSize is as far as pages shrink when they are cut short.
	minPageSize = 5
)

var errNoEnd = errors.New("the streaming list did not mark its end")

func (r *Reflector) streamList(ctx context.Context) step {
	if r.cfg.NoBookmarks || r.selection.Resource.NoWatch || time.Now().Before(r.pageUntil) {
		return step{next: paging}
	}
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	patience := time.AfterFunc(streamPatience, func() { hangUp(errNoEnd) })
	defer patience.Stop()

	listing := r.cfg.Store.BeginList()
	// No timeout: the server would apply it to a long list too.
	w, err := r.cfg.Client.Watch(ctx, r.selection, wire.WatchOptions{})
	if err != nil {
		return r.afterFailedStream(err)
	}
	defer w.Close()
	version, err := r.readSnapshot(w, listing, patience)
	if err != nil {
		return r.afterFailedStream(err)
	}
	patience.Stop()
	r.commit(listing, version)

	// From here it is a watch, which must end as soon as any other.
	timeout := r.watchTimeout()
	defer time.AfterFunc(timeout, func() { hangUp(nil) }).Stop()
	return r.follow(w, time.Now().Add(timeout))
}

// readSnapshot reads a streaming list up to the bookmark that ends it.
func (r *Reflector) readSnapshot(w *wire.Watch, listing *store.Listing, patience *time.Timer) (version string, err error) {
	for {
		patience.Reset(streamPatience)
		event, err := w.Next()
		switch {
		case err != nil:
			return "", err
		case event.EndsList:
			return event.ResourceVersion, nil
		case event.Type != watch.Added:
			// The snapshot ended without its bookmark. On a busy kind, events would keep resetting streamPatience.
			return "", errNoEnd
		}
		if err := r.deliver(event.Object, listing.Put); err != nil {
			return "", err
		}
	}
}

// afterFailedStream never resumes: a snapshot's events are not in version order.
func (r *Reflector) afterFailedStream(err error) step {
	switch {
	case errors.Is(err, errNoEnd) || refusesStreaming(err):
	case r.rulesOutWatching(err):
		return step{next: paging}
	case !isCut(err):
		return r.failed(err, streaming)
	case r.brokenLists < toleratedBreaks:
		r.brokenLists++
		return step{next: streaming, pause: true}
	}
	r.log.Debug("Falling back to a paged list", "cause", err)
	r.pageUntil, r.brokenLists = time.Now().Add(pagingPeriod), 0
	return step{next: paging}
}

// refusesStreaming reports whether a paged list might work where a streaming one got err.
func refusesStreaming(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return wire.IsUnreadable(err) && !isCut(err)
	}
	switch refusal.ErrStatus.Code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests:
		return false
	}
	return wire.RetryAfter(err) == 0 || wire.IsVersionTooLarge(err)
}

func (r *Reflector) pageList(ctx context.Context) step {
	if time.Now().After(r.shrunkUntil) {
		r.selection.PageSize = 0
	}
	listing := r.cfg.Store.BeginList()
	version, err := r.cfg.Client.List(ctx, r.selection, func(obj wire.Object) error { return r.deliver(obj, listing.Put) })
	switch {
	case wire.IsExpired(err) && r.brokenLists < toleratedBreaks:
		r.brokenLists++
		return step{next: paging, pause: true}
	case wire.BrokeOff(err) && r.selection.PageSize != minPageSize: // these may be too long for the proxy too
		r.selection.PageSize = max(cmp.Or(r.selection.PageSize, wire.DefaultPageSize)/4, minPageSize)
		r.shrunkUntil = time.Now().Add(pagingPeriod)
		return step{next: paging, pause: true}
	case err != nil:
		return r.failed(err, streaming)
	}
	r.commit(listing, version)
	switch {
	case version == "":
		return r.poll(errUnversioned)
	case r.selection.Resource.NoWatch:
		return r.poll(errNoWatchVerb)
	}
	return step{next: watching}
}

func (r *Reflector) commit(listing *store.Listing, version string) {
	listing.Commit(version)
	if r.cfg.Listed != nil {
		r.cfg.Listed()
	}
	r.brokenLists, r.audits = 0, audits{last: r.audits.last}
	r.lists.Add(1)
	r.noteContact()
	r.health.working()
}

// A deliveryError is an object that arrived and could not be stored.
type deliveryError struct{ err error }

// Error includes its cause only as text, so that errors.As cannot mistake that for a reply of the server.
func (e *deliveryError) Error() string { return "cannot store an object: " + e.err.Error() }

func (r *Reflector) deliver(obj wire.Object, to func(wire.Object) error) (err error) {
	r.noteContact()
	if r.cfg.Transform != nil {
		obj, err = r.cfg.Transform(obj)
	}
	if err == nil {
		err = to(obj)
	}
	if err != nil {
		return &deliveryError{err}
	}
	return nil
}
