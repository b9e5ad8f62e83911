package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

const (
	probeInterval = 10 * time.Second
	probeTimeout  = 5 * time.Second
)

var errReplaced = outcome.Declare(outcome.Progressing, "ClusterConnecting", "its kubeconfig now leads to another cluster, or has fewer rights")

// A link is the connection for one kubeconfig, or for the tenants of the operator's own cluster.
// Its methods are called under the pool's lock.
//
// It is up while it has a session, and down while it has none and err says why. New
// credentials reach the session only once a probe has shown that they lead to the same
// cluster, and that they may read all that its caches hold.
type link struct {
	pool   *Pool
	target owner.Target
	users  map[owner.Name]*user

	version  string            // of the newest Secret seen
	sum      [sha256.Size]byte // of its kubeconfig
	endpoint *endpoint         // built from that; nil if it is invalid
	verdict  chan struct{}     // non-nil until the first probe of endpoint has ended

	session *session
	err     error

	cancelProbe context.CancelFunc // non-nil while one runs
	nextProbe   alarm
	failures    int // probes in a row
}

// configure starts to connect if secret holds a kubeconfig that the link has not seen.
func (l *link) configure(secret *corev1.Secret) {
	if !l.target.IsRemote() {
		if l.session == nil {
			l.session, l.err = homeSession(l.pool.Config)
		}
		return
	}
	if order, err := resourceversion.CompareResourceVersion(secret.ResourceVersion, l.version); err == nil && order <= 0 {
		return // a slow pass must not bring older credentials back
	}
	text, err := kubeconfigIn(secret.Data, l.target.KubeconfigKey)
	sum := sha256.Sum256(text)
	if l.version = secret.ResourceVersion; sum == l.sum {
		return
	}
	var e *endpoint
	if err == nil {
		e, err = newEndpoint(text, l.pool.Config)
	}
	if err != nil {
		l.forgetKubeconfig(outcome.Declare(outcome.Blocked, "InvalidKubeconfig", "cannot use Secret %s: %w", l.target.Kubeconfig, err))
		l.version, l.sum = secret.ResourceVersion, sum
		return
	}
	l.dropEndpoint()
	if l.sum, l.endpoint, l.failures = sum, e, 0; l.verdict == nil {
		l.verdict = make(chan struct{})
	}
	l.probe()
}

func (l *link) forgetKubeconfig(why error) {
	l.dropEndpoint()
	l.version, l.sum = "", [sha256.Size]byte{}
	l.goDown(why)
}

// dropEndpoint stops probing. The session goes on with the endpoint that it has.
func (l *link) dropEndpoint() {
	if l.nextProbe.stop(); l.cancelProbe != nil {
		l.cancelProbe()
	}
	if l.endpoint != nil && (l.session == nil || l.session.endpoint.Load() != l.endpoint) {
		l.endpoint.close()
	}
	l.endpoint, l.cancelProbe = nil, nil
}

// probe asks the server which cluster it is, in the background, unless that is under way.
func (l *link) probe() {
	p, e := l.pool, l.endpoint
	if e == nil || l.cancelProbe != nil {
		return
	}
	l.nextProbe.stop()
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	l.cancelProbe = cancel
	s := l.session
	p.work.Go(func() {
		defer cancel()
		id, err := e.identify(ctx)
		entitled := err != nil || s == nil || s.endpoint.Load() == e || s.id.Same(id) && s.host == e.config.Host && s.couldBeWatchedBy(ctx, e)
		p.mu.Lock()
		defer p.mu.Unlock()
		if l.endpoint == e {
			if l.cancelProbe = nil; !entitled {
				l.goDown(errReplaced)
			}
			l.probed(id, err)
		}
	})
}

func (l *link) probed(id owner.ClusterID, err error) {
	if err == nil {
		l.goUp(id)
		l.failures = 0
		l.nextProbe.set(l.pool, backoff.Jitter(probeInterval), l.probe)
		return
	}
	l.nextProbe.set(l.pool, backoff.Delay(l.failures, probeInterval), l.probe)
	l.failures++
	// Going down costs a relist, which a server that is only slow could do without.
	if l.session != nil && l.verdict == nil && l.failures == 1 && !errors.Is(err, errRefused) {
		return
	}
	if l.session != nil || l.err == nil {
		l.pool.Log.Warn("Cannot reach a cluster; will keep trying", "kubeconfig", l.target.Kubeconfig, "error", err)
	}
	l.goDown(unreachable(l.target, err, false))
	l.endpoint.disconnect() // a connection that hangs would be used again
}

func (l *link) goUp(id owner.ClusterID) {
	news := l.err != nil
	if s := l.session; s != nil && !s.id.Same(id) {
		l.endSession(errReplaced)
		news = true
	}
	if l.session == nil {
		l.session = newSession(l, id)
	}
	l.session.use(l.endpoint)
	l.conclude(nil, news)
}

func (l *link) goDown(why error) {
	news := l.session != nil || l.err != nil && reasonOf(l.err) != reasonOf(why)
	l.endSession(why)
	l.conclude(why, news)
}

func reasonOf(err error) string { return outcome.Judge(err, outcome.History{}, time.Second).Reason }

// conclude ends the wait for a verdict. If there is news for the keys that had an earlier one, it wakes them.
func (l *link) conclude(err error, news bool) {
	if l.err = err; l.verdict != nil {
		close(l.verdict)
		l.verdict = nil
	}
	for _, u := range l.users {
		for h := range u.holds {
			if (news || h.owed) && !l.pool.closed {
				h.wake()
			}
			h.owed = false
		}
	}
}

func (l *link) endSession(why error) {
	if l.session == nil {
		return
	}
	l.session.end(why)
	if e := l.session.endpoint.Load(); e != nil && e != l.endpoint {
		e.close()
	}
	for _, u := range l.users {
		l.dropCache(u)
	}
	l.session = nil
}

func (l *link) dropCache(u *user) {
	if c := u.cluster; c != nil {
		u.cluster = nil
		l.pool.work.Go(c.Cache.Stop)
	}
}

func (l *link) close() {
	for _, u := range l.users {
		u.idle.stop()
	}
	l.forgetKubeconfig(errStopped)
}

// unreachable returns the error for a cluster that gave no answer. retry says that no probe has confirmed that.
func unreachable(target owner.Target, err error, retry bool) error {
	return &outcome.Declared{State: outcome.Blocked, Reason: "ClusterUnreachable", Unwatched: retry, Err: &unreachableError{target, err}}
}

type unreachableError struct {
	target owner.Target
	err    error
}

func (e *unreachableError) Error() string {
	return e.target.String() + " is unreachable: " + e.err.Error()
}
func (e *unreachableError) Unwrap() error { return e.err }
