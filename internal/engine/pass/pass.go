// Package pass holds the state of one run of a controller or task for one key.
// It tracks the run's reads, fences its writes, and records both.
package pass

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/brake"
	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/primary"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/engine/remote"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/events"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// minRecheck keeps an interval that was left at zero from spinning.
const minRecheck = 100 * time.Millisecond

var errEnded = errors.New("the pass has ended; do not keep a *Pass, and use Manager.Client for work that outlives it")

// An Operator is what all passes of one manager share.
type Operator struct {
	Name    string
	Cluster *cluster.Cluster
	Remotes *remote.Pool
	DryRun  bool
	Log     *slog.Logger
	Events  *events.Recorder // set before the first pass; nil in a dry run
	Secrets redact.Recent    // the values that work outside a pass has seen

	HasPasses atomic.Bool // a controller or task is registered
}

// Client returns a client for work outside a pass.
func (o *Operator) Client() *access.Client {
	return &access.Client{Cluster: o.Cluster, Operator: o.Name, Applier: o.applier, DryRun: o.DryRun, Caller: access.Standalone{Log: o.Log, Recent: &o.Secrets}}
}

// applier names who applies outside a pass. No controller can have that name, for its capital.
func (o *Operator) applier() string {
	if o.HasPasses.Load() {
		return "Client"
	}
	return ""
}

// A Controller is what all passes of one controller or task share.
type Controller struct {
	Operator   *Operator
	Name       string
	Log        *slog.Logger
	Journal    *explain.Journal
	ReadOnly   bool
	Timeout    time.Duration
	MaxBackoff time.Duration
	// Reconnected runs a key, because a cluster that its last pass used has gone down or come up.
	Reconnected func(object.Key)
}

// A Turn is what a runner hands to one pass.
type Turn struct {
	Key    object.Key
	ID     uint64
	Term   *lease.Term // nil if it needs no Lease
	Run    *track.Run
	Brake  *brake.Pass
	Trace  *explain.Trace
	Memory *Memory
}

// A Pass is safe for concurrent use, except where a method says that it is the runtime's.
type Pass struct {
	Turn
	Controller *Controller
	// Home is the pass in the operator's own cluster, with its own rights. Client and Children are Home's.
	Home *View
	// Client makes the user's reads and writes, which fail once the pass has ended.
	Client *access.Client
	// Runtime makes the runtime's own writes, which go on after that.
	Runtime *access.Client

	// Load sets these before any of the user's code runs. They stay zero in a task.
	Primary  *primary.Object
	Children *children.Set
	FirstUID types.UID

	outer     context.Context // ends at shutdown or with the term, but not at the timeout
	secrets   *redact.Values  // outlives the pass, in its trace
	log       *slog.Logger    // does not mask
	stuck     <-chan struct{}
	retired   bool
	unreached atomic.Bool // a connection has failed

	mu      sync.Mutex
	views   map[owner.Target]*View // those that the pass asked for; nil for one that it could not have
	ended   bool
	recheck time.Time // zero if none was asked for
	ready   *metav1.Condition
	failed  failedRead // the last read that failed
	reread  bool       // a tracked read failed in a way whose end no watch will report
	missing failedRead // the last get that found nothing
}

// Begin starts a pass. ctx ends when the pass has no right to go on.
func (c *Controller) Begin(ctx context.Context, turn Turn) *Pass {
	p := &Pass{Turn: turn, Controller: c, outer: ctx, secrets: c.Operator.Secrets.NewValues(), Runtime: c.Operator.Client()}
	p.Home = p.newView(c.Operator.Cluster)
	p.Client, p.Runtime.Caller, p.Runtime.Fence = p.Home.Client, p.Home, p.interruption
	p.secrets.PublicNames(c.Operator.Name, c.Name, turn.Key.Namespace, turn.Key.Name)
	p.log = p.newLogger()
	return p
}

// Load gives the pass its object, which had firstUID before any restore from backup.
func (p *Pass) Load(obj *primary.Object, firstUID types.UID, parent *children.Parent) {
	p.Primary, p.FirstUID = obj, firstUID
	p.secrets.PublicKind(obj.Kind)
	p.saw(obj.Read)
	p.Children = parent.Begin(children.Pass{
		Client: p.Client, Primary: obj, FirstUID: firstUID, Run: p.Run, Trace: p.Trace, Memory: &p.Memory.Children,
		Warn: p.Warn, Unreadable: p.noteTrackedFailure, Visit: p.childrenIn,
	})
	p.Home.Children = p.Children
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.views) // which have no children
}

// RequirePrimary returns nil if the user may make call, which needs the pass's object.
func (p *Pass) RequirePrimary(call string) error {
	if p.Primary == nil {
		return fmt.Errorf("%s needs an object that the pass is for, and this one has none; use Apply, Edit or Delete", call)
	}
	return p.usable()
}

// Checkpoint saves the annotations and the status of the pass's object.
func (p *Pass) Checkpoint(ctx context.Context) error {
	if err := p.RequirePrimary("Checkpoint"); err != nil {
		return err
	}
	if err := p.Primary.SaveAnnotations(ctx, p.Client); err != nil {
		return err
	}
	return p.Primary.SaveStatus(ctx, p.Client, nil)
}

// RecheckAfter asks for another pass within d. The earliest call wins.
func (p *Pass) RecheckAfter(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := time.Now().Add(backoff.Jitter(max(d, minRecheck))); p.recheck.IsZero() || at.Before(p.recheck) {
		p.recheck = at
	}
}

// Recheck returns how soon another pass was asked for, or queue.Never.
func (p *Pass) Recheck() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recheck.IsZero() {
		return queue.Never
	}
	return time.Until(p.recheck)
}

// SetReady overrides the Ready condition that follows from the pass's result.
func (p *Pass) SetReady(status metav1.ConditionStatus, reason, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready = &metav1.Condition{Status: status, Reason: reason, Message: message}
}

// Ready returns what SetReady was given, or nil.
func (p *Pass) Ready() *metav1.Condition {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ready
}

// IdempotencyKey returns the token for step. Outside systems store it, so it must never change.
func (p *Pass) IdempotencyKey(step string) string {
	scope := cmp.Or(string(p.FirstUID), p.Controller.Operator.Name+"/"+p.Controller.Name)
	sum := sha256.Sum256([]byte(scope + "\x00" + step))
	return hex.EncodeToString(sum[:16])
}

// Call runs a user's function, and contains a panic or a hang. After a hang the pass has ended.
// Like the methods below, it is the runtime's, and is called from one goroutine.
func (p *Pass) Call(ctx context.Context, f func() error) (err error) {
	if p.stuck, err = outcome.Guard(ctx, f); p.stuck != nil {
		p.End()
	}
	return err
}

// Stuck returns nil unless a function hung. The channel is closed if that ever returns.
func (p *Pass) Stuck() <-chan struct{} { return p.stuck }

// Retire says that the controller is done with the key's object.
func (p *Pass) Retire() { p.retired = true }

// End refuses the user's further reads and writes.
func (p *Pass) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
}

func (p *Pass) usable() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return errEnded
	}
	return nil
}

func (p *Pass) writable() error {
	if p.Controller.ReadOnly {
		return fmt.Errorf("task %q runs on every replica, so it may not write; unset EveryReplica, or write from another task", p.Controller.Name)
	}
	return cmp.Or(p.usable(), p.interruption())
}

// interruption returns why the pass has no right to go on, if it has none.
func (p *Pass) interruption() error {
	if p.Term != nil {
		if err := p.Term.Check(); err != nil {
			return err
		}
	}
	return context.Cause(p.outer)
}
