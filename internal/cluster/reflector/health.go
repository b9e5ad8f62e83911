package reflector

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// The first watch of a custom resource is told to come back in a second, while
// the server fills its cache. So a few short waits are not yet a failure.
const (
	toleratedWaits = 3
	shortWait      = 2 * time.Second
)

// health reports failures, and logs only where one starts, changes or ends.
type health struct {
	log    *slog.Logger
	report func(error) // may be nil

	ok       bool
	cause    string // of the current failure; empty if there is none
	since    time.Time
	midWatch bool
	waits    int // short ones, since the server last delivered
}

func (h *health) failed(err error, midWatch bool) {
	if apierrors.IsTooManyRequests(err) && wire.RetryAfter(err) <= shortWait && h.waits < toleratedWaits {
		h.waits++
		h.midWatch = midWatch
		return
	}
	if h.cause == "" {
		h.since = time.Now()
	}
	if cause := causeOf(err); cause != h.cause {
		h.cause = cause
		h.log.Warn("Cannot watch; retrying", "error", err)
	}
	h.ok, h.midWatch = false, midWatch
	if h.report != nil {
		h.report(err)
	}
}

// connected notes that a watch has opened. That is a recovery, unless the last
// one opened just as well and then sent an error.
func (h *health) connected() {
	if !h.midWatch {
		h.working()
	}
}

// working notes that the server has delivered something.
func (h *health) working() {
	h.waits, h.midWatch = 0, false
	if h.ok {
		return
	}
	if h.cause != "" {
		h.log.Info("Watching again", "after", time.Since(h.since).Round(time.Millisecond))
	}
	h.ok, h.cause = true, ""
	if h.report != nil {
		h.report(nil)
	}
}

// causeOf leaves out what varies between attempts, such as ports and versions.
func causeOf(err error) string {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return fmt.Sprint(refusal.ErrStatus.Code, refusal.ErrStatus.Reason)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%T %v", err, err)
}
