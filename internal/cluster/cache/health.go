package cache

import (
	"errors"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
)

var (
	errFirstList = errors.New("the first list has not ended")
	errStopped   = errors.New("its watch has stopped")
)

// initializingPatience is how long the server may take to fill its own cache of a kind, before the kind counts as broken.
const initializingPatience = time.Minute

// isInitializing reports whether the server works and cannot list this kind, as when a conversion webhook
// is down. Only its text tells that from flow control.
func isInitializing(err error) bool {
	return apierrors.IsTooManyRequests(err) && strings.Contains(err.Error(), "(re)initializing")
}

// health is the state of one watch, or of discovery. The zero value awaits its first result.
type health struct {
	began time.Time // never changes

	mu      sync.Mutex
	synced  bool
	err     error // of the latest attempt
	denial  error // the latest Forbidden, missing or broken kind, until an attempt succeeds
	ended   error // why the store will never be read again
	changed chan struct{}

	failingSince time.Time // when the server first said that its own cache is not ready
}

// set records an attempt's result, and reports whether it made the store readable.
func (h *health) set(err error) (recovered bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	recovered = err == nil && h.refusal() != nil
	h.synced, h.err = h.synced || err == nil, err
	if err == nil {
		h.failingSince = time.Time{}
	} else if h.failingSince.IsZero() && isInitializing(err) {
		h.failingSince = time.Now()
	}
	broken := isInitializing(err) && time.Since(h.failingSince) >= initializingPatience
	if err == nil || broken || apierrors.IsForbidden(err) || meta.IsNoMatchError(err) {
		h.denial = err
	}
	h.announceLocked()
	return recovered
}

// end refuses all further reads with err.
func (h *health) end(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = err
	h.announceLocked()
}

func (h *health) announceLocked() {
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

// readable returns why the store must not be read, and a channel that closes when that may have changed.
func (h *health) readable() (changed <-chan struct{}, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err = h.refusal(); err != nil && h.changed == nil {
		h.changed = make(chan struct{})
	}
	return h.changed, err
}

// refusal returns why reads must fail or wait. They go on through an outage, which
// ends by itself, but not after a denial: that store would go stale unnoticed.
func (h *health) refusal() error {
	switch {
	case h.ended != nil:
		return h.ended
	case h.err == nil && !h.synced:
		return errFirstList
	case !h.synced:
		return h.err
	}
	return h.denial
}

// state returns why reads are refused, and the latest failure.
func (h *health) state() (unreadable, failure error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.refusal(), h.err
}
