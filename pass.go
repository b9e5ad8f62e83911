package settle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// minRecheck keeps an interval that was left at zero from spinning.
const minRecheck = 100 * time.Millisecond

var errPassEnded = errors.New("the pass has ended; do not keep a *Pass, and use Manager.Client for work that outlives it")

// A Pass is one run of a controller for one object, or of a [Task]. It reads and
// writes like a [Client], and remembers what it read: a change to any of that
// runs the key again.
//
// It is safe for concurrent use until the function that it was given to returns.
// From then on its reads and writes fail. So do its writes once this replica has
// lost its Lease. A write of the pass's own object, [Pass.Checkpoint] included,
// changes that object, so no other goroutine may use it meanwhile.
type Pass struct {
	m       *Manager
	runner  *runner
	key     Key
	id      uint64
	run     *track.Run
	subject *subject // nil in a Task, and until the object has been read
	secrets *redact.Values
	trace   *explain.Trace
	term    *lease.Term     // nil if it needs no Lease
	outer   context.Context // ends at shutdown or with the term, but not at the timeout
	stuck   <-chan struct{} // set if the user's function was given up on

	mu          sync.Mutex
	ended       bool
	recheck     time.Time // zero if none was asked for
	ready       *metav1.Condition
	named       map[objectID]sighting
	readFailure error
	failedKind  schema.GroupVersionKind // of readFailure, if known
	missing     missingObject           // the last that a Get did not find
}

func (p *Pass) reader() (*Manager, *Pass) { return p.m, p }

// writer is for the user's writes.
func (p *Pass) writer() writer { return writer{m: p.m, pass: p, guard: p.writable} }

// runtimeWriter is for the runtime's own writes, which go on after the user's have ended.
func (p *Pass) runtimeWriter() writer { return writer{m: p.m, pass: p, guard: p.interruption} }

// Create is [Client.Create]. To make obj a child, call [Pass.Own] first.
func (p *Pass) Create(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.writer().create(ctx, obj, opts)
}

// Update is [Client.Update]. Like each write, it leaves the pass's own object its unsaved status.
func (p *Pass) Update(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.writer().update(ctx, obj, opts)
}

// Patch is [Client.Patch].
func (p *Pass) Patch(ctx context.Context, obj Object, patchType types.PatchType, patch []byte, opts ...WriteOption) error {
	return p.writer().patch(ctx, obj, patchType, patch, opts)
}

// Apply is [Client.Apply]. For a child, use [Pass.Ensure].
func (p *Pass) Apply(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.writer().apply(ctx, obj, opts)
}

// Edit is [Client.Edit].
func (p *Pass) Edit(ctx context.Context, obj Object, change func() error, opts ...WriteOption) error {
	return p.writer().edit(ctx, obj, change, opts)
}

// Delete is [Client.Delete].
func (p *Pass) Delete(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.writer().delete(ctx, obj, opts)
}

// Checkpoint saves the status and annotations of the pass's object now, if they
// have changed. Call it before a step that must not be forgotten in a crash.
// Status is saved at the end of the pass anyway; annotations are not.
func (p *Pass) Checkpoint(ctx context.Context) error {
	s, err := p.subjectFor("Checkpoint")
	if err != nil {
		return err
	}
	if err := s.saveAnnotations(ctx, p.writer()); err != nil {
		return err
	}
	return s.saveStatus(ctx, p.writer())
}

// RecheckAfter runs the key again within d, whatever the pass returns. It is for
// what cannot be watched. The earliest call wins, each pass replaces the last
// one's, and jitter makes it up to a tenth earlier. Any d under 100 ms, even
// zero, counts as 100 ms.
func (p *Pass) RecheckAfter(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := time.Now().Add(backoff.Jitter(max(d, minRecheck))); p.recheck.IsZero() || at.Before(p.recheck) {
		p.recheck = at
	}
}

// SetReady decides the Ready condition, whatever the pass returns: say, True for
// a database that serves while it is Progressing. Finalize cannot make it True.
func (p *Pass) SetReady(status metav1.ConditionStatus, reason, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready = &metav1.Condition{Status: status, Reason: reason, Message: message}
}

// IdempotencyKey returns a token for one step on the pass's object, to give to an
// outside system so that a repeated request takes effect once. It is 32
// hexadecimal digits, the same in every pass, replica and release, and differs for
// each step and for a later object of the same name. In a [Task] it depends on the
// names of the manager and the task instead.
func (p *Pass) IdempotencyKey(step string) string {
	scope := p.m.opts.Name + "/" + p.runner.name
	if p.subject != nil {
		scope = string(p.subject.owner.UID)
	}
	sum := sha256.Sum256([]byte(scope + "\x00" + step))
	return hex.EncodeToString(sum[:16])
}

// Event emits an Event about the pass's object. eventType is
// corev1.EventTypeNormal or corev1.EventTypeWarning. Events are aggregated,
// rate-limited and sent in the background, and may be lost. A [Task] has no
// object, so there it is logged.
func (p *Pass) Event(eventType, reason, format string, args ...any) {
	reason, message := p.hideInReason(reason), p.secrets.Text(fmt.Sprintf(format, args...))
	switch {
	case eventType != corev1.EventTypeNormal && eventType != corev1.EventTypeWarning:
		p.Logger().Error("An Event's type must be Normal or Warning", "type", eventType, "reason", reason, "message", message)
	case p.subject == nil:
		p.Logger().Info(message, "type", eventType, "reason", reason)
	default:
		p.m.events.Emit(p.subject.reference(), eventType, reason, message)
	}
}

// IsDryRun reports whether Options.DryRun is set. The pass's writes to the cluster
// then change nothing, but calls to anything else are yours to leave out.
func (p *Pass) IsDryRun() bool { return p.m.opts.DryRun }

// Logger returns the manager's logger, with the controller, key and pass ID on each line.
func (p *Pass) Logger() *slog.Logger {
	if p.key == (Key{}) {
		return p.runner.log.With("pass", p.id)
	}
	return p.runner.log.With("key", keyText(p.key), "pass", p.id)
}

// call runs a user's function, containing a panic or a hang. If it hangs, the pass ends at once.
func (p *Pass) call(ctx context.Context, f func() error) (err error) {
	if p.stuck, err = outcome.Guard(ctx, f); p.stuck != nil {
		p.end()
	}
	return err
}

// end refuses the user's further reads and writes.
func (p *Pass) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
}

func (p *Pass) usable() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return errPassEnded
	}
	return nil
}

func (p *Pass) writable() error {
	if p.runner.readOnly {
		return fmt.Errorf("task %q runs on every replica, so it may not write; unset EveryReplica, or write from another task", p.runner.name)
	}
	return cmp.Or(p.usable(), p.interruption())
}

func (p *Pass) subjectFor(call string) (*subject, error) {
	if p.subject == nil {
		return nil, fmt.Errorf("%s needs an object that the pass is for, and this one has none; use Apply, Edit or Delete", call)
	}
	return p.subject, p.usable()
}

// requests returns the recheck and the Ready condition that the user asked for, if any.
func (p *Pass) requests() (recheck time.Duration, ready *metav1.Condition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recheck.IsZero() {
		return queue.Never, p.ready
	}
	return time.Until(p.recheck), p.ready
}
