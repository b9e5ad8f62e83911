// Package pace keeps a key whose passes are costly, and whose inputs churn, to a share of a core.
//
// Each costly pass puts its key in debt, which time pays off. While a key is too far in
// debt, churn wakes it after a pause, so that one pass takes in many changes. Two rules keep that safe:
//
//   - A wake is only ever delayed, by at most maxPause. None is dropped.
//   - An edit is not churn, and runs the key at once. That is any change but one of status
//     alone, unless it is part of a long run of such changes to others than the key's own object.
package pace

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/queue"
)

const (
	// A key under churn gets one part in share of a core.
	share = 10
	// A pass that costs less than minCost is free.
	minCost = time.Millisecond
	// allowance is the CPU that a key which has been at rest may spend before its first pause.
	allowance = 200 * time.Millisecond
	maxPause  = 10 * time.Second

	// More than maxEdits of one source are churn, unless it has rested in between.
	maxEdits = 10
	minRest  = time.Second

	sweepPeriod = time.Minute
)

// A Pacer serves one controller or task. The zero value is ready, and safe for concurrent use.
type Pacer struct {
	// mu is taken under a store's lock, so nothing takes another lock or decodes an object while it holds mu.
	mu    sync.Mutex
	debts map[object.Key]*debt
	swept time.Time
}

// A debt exists for a key whose recent passes were costly.
type debt struct {
	paid    time.Time     // when none is left
	cost    time.Duration // of the last costly pass
	paced   bool          // when that ended, the key was beyond its allowance
	running bool
	woken   bool // by churn, during the pass that is running
	edits   map[source]edits
}

// A source is where edits come from. Objects that have an owner are mostly written by
// programs, so their churn says nothing of the other objects of their kind.
type source struct {
	kind  schema.GroupKind
	owned bool
}

// edits is an unbroken run of them.
type edits struct {
	count  int
	at     time.Time    // of the latest
	latest *store.Entry // since one change can wake a key in several ways
}

// Woken returns how long key should wait before it runs for c, which may be zero. own says that c is
// to the key's own object. It returns queue.Never during a pass, whose End then has the answer.
func (p *Pacer) Woken(key object.Key, c cache.Change, own bool) time.Duration {
	if c.Initial || c.Entry() == nil || !p.paces(key) {
		return 0
	}
	edit := isEdit(c, own)

	p.mu.Lock()
	defer p.mu.Unlock()
	d, now := p.debts[key], time.Now()
	switch {
	case d == nil, edit && (own || d.countEdit(c, now) <= maxEdits):
		return 0
	case d.running:
		d.woken = true
		return queue.Never
	}
	return d.pause(now)
}

// isEdit goes by the generation if a change to another object was too large to hold on to.
func isEdit(c cache.Change, own bool) bool {
	if !own && c.Old != nil && c.New != nil && !c.New.HasContent() && c.New.Generation() > 0 {
		return c.Old.UID() != c.New.UID() || c.Old.Generation() != c.New.Generation()
	}
	return !c.Store.OnlyStatus(c.Change)
}

func (p *Pacer) paces(key object.Key) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	d := p.debts[key]
	return d != nil && d.paced
}

// countEdit returns c's place in its source's run of edits.
func (d *debt) countEdit(c cache.Change, now time.Time) int {
	from := source{c.Kind.GroupKind(), len(c.Entry().Owners()) > 0}
	run := d.edits[from]
	if now.Sub(run.at) > max(min(share*d.cost, maxPause), minRest) {
		run = edits{}
	}
	if run.latest != c.Entry() {
		run = edits{run.count + 1, now, c.Entry()}
	}
	if d.edits == nil {
		d.edits = map[source]edits{}
	}
	d.edits[from] = run
	return run.count
}

func (d *debt) pause(now time.Time) time.Duration {
	return max(d.paid.Sub(now)-share*allowance, 0)
}

// Begin notes that a pass for key starts.
func (p *Pacer) Begin(key object.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d := p.debts[key]; d != nil {
		d.running = true
	}
}

// End charges key for a pass. It returns how soon the key must run for churn that came meanwhile, or queue.Never.
func (p *Pacer) End(key object.Key, u Usage) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	d, now := p.debts[key], time.Now()
	if now.Sub(p.swept) > sweepPeriod {
		p.swept = now
		maps.DeleteFunc(p.debts, func(_ object.Key, other *debt) bool { return other != d && !other.running && other.paid.Before(now) })
	}
	if d == nil && u.CPU < minCost {
		return queue.Never
	}
	if d == nil {
		if d = (&debt{}); p.debts == nil {
			p.debts = map[object.Key]*debt{}
		}
		p.debts[key] = d
	}
	if u.CPU >= minCost {
		d.charge(u, now)
	}
	woken, pause := d.woken, d.pause(now)
	d.running, d.woken, d.paced = false, false, pause > 0
	if !woken {
		return queue.Never
	}
	return pause
}

// charge forgives what a pause of maxPause would not pay off, so that a burst of edits leaves no lasting delay.
func (d *debt) charge(u Usage, now time.Time) {
	owed := max(d.paid.Sub(u.Began), 0) + share*u.CPU - now.Sub(u.Began)
	d.paid, d.cost = now.Add(min(owed, share*allowance+maxPause)), u.CPU
}

// Cost returns the CPU of key's last costly pass, and whether churn has to wait because of it.
func (p *Pacer) Cost(key object.Key) (cost time.Duration, pausing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d := p.debts[key]; d != nil {
		return d.cost, d.pause(time.Now()) > 0
	}
	return 0, false
}

// Forget drops all that is known of an idle key.
func (p *Pacer) Forget(key object.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.debts, key)
}
