// Package remote connects passes to other clusters, and to their own as a tenant.
//
// There is one link for each kubeconfig, and on it one cache for each identity, so that
// no identity reads what another has fetched. A link connects in the background. While
// it is down it has no caches, and it wakes the keys that hold it when that changes.
package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/wait"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// idleTimeout is how long a cache outlives the last key that held it.
const idleTimeout = 45 * time.Second

var errStopped = errors.New("the manager has stopped")

// Config is what a Pool needs.
type Config struct {
	// Home is for the operator's own cluster. Other clusters are dialled as it says,
	// and get nothing else of it: a wrapper of its transport may add its credentials.
	Home *rest.Config
	// Measure wraps the transport of every cluster.
	Measure transport.WrapperFunc
	Allowed []string // the features of a kubeconfig that are not refused
	Log     *slog.Logger
	// NewCluster returns a cluster whose cache has not started. name is empty for the operator's own.
	NewCluster func(cfg *rest.Config, name string) (*cluster.Cluster, error)
}

// A Pool is safe for concurrent use.
type Pool struct {
	Config
	work sync.WaitGroup // probes, and caches that are stopping

	// mu guards all links too. Nothing waits for a server while it holds mu.
	mu     sync.Mutex
	links  map[owner.Target]*link // without a ServiceAccount
	closed bool
}

// NewPool returns a pool with no connections.
func NewPool(cfg Config) *Pool { return &Pool{Config: cfg, links: map[owner.Target]*link{}} }

// Close ends every connection, and waits for that.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for _, l := range p.links {
		l.close()
	}
	p.mu.Unlock()
	p.work.Wait()
}

// CatchUp makes the next reads of each cache wait until it has all that its server holds now.
func (p *Pool) CatchUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		for _, u := range l.users {
			if u.cluster != nil {
				u.cluster.Cache.CatchUp()
			}
		}
	}
}

// CheckTarget refuses half a name, which must not come to mean the operator's own cluster or rights.
func CheckTarget(t owner.Target) error {
	for _, field := range []struct {
		name  string
		value owner.Name
	}{{"Kubeconfig", t.Kubeconfig}, {"ServiceAccount", t.ServiceAccount}} {
		key := field.value.Key()
		if field.value != "" && len(validation.IsDNS1123Label(key.Namespace))+len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
			return outcome.Declare(outcome.Stalled, "InvalidTarget", "the target's %s is %q; give it a valid namespace and name", field.name, field.value)
		}
	}
	if t.KubeconfigKey != "" && !t.IsRemote() {
		return outcome.Declare(outcome.Stalled, "InvalidTarget", "the target has a KubeconfigKey and no Kubeconfig; name the Secret")
	}
	return nil
}

// A Hold is one key's use of one target. It keeps the connection and the cache.
type Hold struct {
	link *link
	user *user
	wake func()
	owed bool // it did not wait for the link's verdict
}

// Hold starts a use of target. wake is called when the result of Connect would change, and must not block.
func (p *Pool) Hold(target owner.Target, wake func()) *Hold {
	p.mu.Lock()
	defer p.mu.Unlock()
	account := target.ServiceAccount
	target.ServiceAccount = ""
	l := p.links[target]
	if l == nil {
		l = &link{pool: p, target: target, users: map[owner.Name]*user{}}
		p.links[target] = l
	}
	u := l.users[account]
	if u == nil {
		u = &user{account: account, holds: map[*Hold]struct{}{}}
		l.users[account] = u
	}
	h := &Hold{link: l, user: u, wake: wake}
	u.holds[h] = struct{}{}
	u.idle.stop()
	return h
}

// Release ends the use.
func (h *Hold) Release() {
	l, u := h.link, h.user
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if delete(u.holds, h); len(u.holds) == 0 {
		u.idle.set(l.pool, idleTimeout, func() {
			l.dropCache(u)
			if delete(l.users, u.account); len(l.users) == 0 {
				l.close()
				delete(l.pool.links, l.target)
			}
		})
	}
}

// Disconnect ends the connection for a Secret that has gone.
func (h *Hold) Disconnect(why error) {
	h.link.pool.mu.Lock()
	defer h.link.pool.mu.Unlock()
	h.link.forgetKubeconfig(why)
}

// Connect returns the target's cluster, or a Blocked error. secret holds the kubeconfig, and is
// nil for the operator's own cluster. It waits for the first answer to a new kubeconfig only if
// it is patient. Otherwise it returns Progressing, and the answer wakes the key.
func (h *Hold) Connect(ctx context.Context, secret *corev1.Secret, patient bool) (*cluster.Cluster, owner.ClusterID, error) {
	l, p := h.link, h.link.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		l.configure(secret)
	}
	for l.verdict != nil {
		if !patient {
			h.owed = true
			return nil, owner.ClusterID{}, outcome.Declare(outcome.Progressing, "ClusterConnecting", "connecting to %s", l.target)
		}
		verdict := l.verdict
		p.mu.Unlock()
		err := await(ctx, verdict)
		if p.mu.Lock(); err != nil {
			h.owed = true
			return nil, owner.ClusterID{}, fmt.Errorf("connecting to %s: %w", l.target, err)
		}
	}
	switch {
	case p.closed:
		return nil, owner.ClusterID{}, errStopped
	case l.session == nil:
		return nil, owner.ClusterID{}, l.err
	case h.user.cluster == nil:
		c, err := p.NewCluster(l.session.configFor(h.user.account), string(l.target.Kubeconfig))
		if err != nil {
			return nil, owner.ClusterID{}, err
		}
		c.Cache.Start()
		h.user.cluster = c
	}
	return h.user.cluster, l.session.id, nil
}

// await gives up the worker at once, as for a wait that is already old, since any number of clusters may hang.
func await(ctx context.Context, done <-chan struct{}) error {
	defer wait.ForCache(ctx, time.Time{})()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A user is one identity on a link.
type user struct {
	account owner.Name // empty for the kubeconfig's own
	holds   map[*Hold]struct{}
	cluster *cluster.Cluster // nil until a pass needs it, and while the link is down
	idle    alarm
}

// An alarm calls a function under the pool's lock, and never after stop.
type alarm struct{ timer *time.Timer }

func (a *alarm) set(p *Pool, d time.Duration, f func()) {
	if a.stop(); p.closed {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if a.timer == timer {
			a.timer = nil
			f()
		}
	})
	a.timer = timer
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// impersonating returns next acting as a ServiceAccount. The server adds that account's groups.
func impersonating(next http.RoundTripper, account owner.Name) http.RoundTripper {
	if account == "" {
		return next
	}
	key := account.Key()
	return transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: "system:serviceaccount:" + key.Namespace + ":" + key.Name}, next)
}
