package reflector

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	// Bookmarks are no heartbeat, so the only sure sign of life is a watch that
	// ends when it was asked to. These three keep a silent one under a minute.
	minWatchTimeout = 45 * time.Second
	maxWatchTimeout = 54 * time.Second
	watchGrace      = 5 * time.Second

	// A watch that lasted steadyAfter shows that whatever caused a backoff is over.
	steadyAfter = 5 * time.Second
)

var errWatchSilent = errors.New("the watch outlived its timeout, so something between here and the server may be stuck")

// watchTimeout varies, so that watches begun together do not end together.
func (r *Reflector) watchTimeout() time.Duration {
	spread := time.Duration(r.jitter.Int64N(int64(maxWatchTimeout - minWatchTimeout)))
	return (minWatchTimeout + spread).Round(time.Second)
}

func (r *Reflector) watch(ctx context.Context) step {
	timeout := r.audits.shorten(r.watchTimeout())
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	defer time.AfterFunc(timeout+watchGrace, func() { hangUp(errWatchSilent) }).Stop()

	w, err := r.cfg.Client.Watch(ctx, r.selection, wire.WatchOptions{After: r.cfg.Store.Version(), Timeout: timeout, NoBookmarks: r.cfg.NoBookmarks})
	switch {
	case cannotResume(err):
		return step{next: resolving, pause: true}
	case r.rulesOutWatching(err):
		return r.poll(err)
	case errors.Is(err, errWatchSilent):
		return r.failed(errWatchSilent, verifying)
	case err != nil:
		return r.failed(err, verifying)
	}
	defer w.Close()
	r.noteContact()
	r.health.connected()
	r.audits.sighted()
	return r.follow(w, time.Now().Add(timeout))
}

// follow stores a watch's changes until it ends, which is due at end, and decides what comes next.
func (r *Reflector) follow(w *wire.Watch, end time.Time) step {
	began, from := time.Now(), r.cfg.Store.Version()
	err := r.storeChanges(w)
	steady := time.Since(began) >= steadyAfter
	if steady || isCut(err) && r.cfg.Store.Version() != from {
		r.backoff, r.pollPause = 0, 0
	}
	if errors.Is(err, wire.ErrNewCredentials) {
		end = time.Now()
	}
	r.audits.watchEnded(end, steady)

	_, undelivered := errors.AsType[*deliveryError](err)
	switch {
	case errors.Is(err, errWatchSilent) && time.Since(r.Stats().LastContact) > watchGrace:
		return step{next: verifying, pause: true, failure: errWatchSilent}
	case isCut(err) || errors.Is(err, context.Canceled): // this side closed it: the watch was overdue or had a backlog
		if steady {
			r.health.working()
		}
		return step{next: verifying, pause: !steady}
	case cannotResume(err):
		return step{next: resolving, pause: true}
	case r.rulesOutWatching(err):
		return r.poll(err)
	case undelivered || wire.IsUnreadable(err):
		// Resuming would meet the same event again.
		return r.failed(err, streaming)
	}
	step := r.failed(err, verifying)
	_, step.midWatch = errors.AsType[*apierrors.StatusError](err)
	return step
}

func (r *Reflector) storeChanges(w *wire.Watch) error {
	for {
		event, err := w.Next()
		if err != nil {
			return err
		}
		switch event.Type {
		case watch.Bookmark:
			r.noteContact()
			r.cfg.Store.Bookmark(event.ResourceVersion)
		case watch.Deleted:
			err = r.deliver(event.Object, r.cfg.Store.Remove)
		default:
			err = r.deliver(event.Object, r.cfg.Store.Put)
		}
		if err != nil {
			return err
		}
		r.health.working()
	}
}

func cannotResume(err error) bool { return wire.IsExpired(err) || wire.IsVersionTooLarge(err) }
