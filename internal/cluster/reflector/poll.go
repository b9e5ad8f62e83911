package reflector

import (
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/backoff"
)

const (
	firstPollPause = time.Second
	maxPollPause   = 30 * time.Second
)

// These are why some aggregated APIs, such as metrics.k8s.io, cannot be watched.
var (
	errUnversioned = errors.New("its lists have no resourceVersion")
	errNoWatchVerb = errors.New("discovery does not list the verb watch for it")
)

// rulesOutWatching reports whether a watch that failed with err should give way to lists.
func (r *Reflector) rulesOutWatching(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	code := refusal.ErrStatus.Code
	return code == http.StatusMethodNotAllowed || code == http.StatusNotImplemented || code == http.StatusForbidden && r.cfg.PollIfForbidden
}

// poll returns the step of a kind that has been listed and cannot be watched: a pause, and another list.
// A watch is tried again after each, in case that has changed.
func (r *Reflector) poll(why error) step {
	if r.pollPause == 0 {
		r.log.Info("Cannot watch; listing regularly instead", "cause", why, "longestPause", maxPollPause)
	}
	if r.cfg.Polling != nil {
		r.cfg.Polling(why)
	}
	r.backoff, r.pollPause = 0, backoff.Next(r.pollPause, firstPollPause, maxPollPause)
	return step{next: paging, sleep: backoff.Jitter(r.pollPause)}
}
