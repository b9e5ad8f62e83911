package settle

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/pass"
)

// A Pass is one run of a controller for one object, or of a [Task]. It reads and
// writes like a [Client], and remembers what it read: a change to any of that
// runs the key again.
//
// It is safe for concurrent use until the function that it was given to returns.
// From then on its reads and writes fail. So do its writes once this replica has
// lost its Lease. A write of the pass's own object, [Pass.Checkpoint] included,
// changes that object, so no other goroutine may use it meanwhile.
type Pass struct {
	lender
	pass *pass.View
}

func newPass(p *pass.View) *Pass { return &Pass{access.Lend(p.Client), p} }

func (p *Pass) reader() *access.Client { return access.Borrow(p) }

// Create is [Client.Create]. To make obj a child, call [Pass.Own] first.
func (p *Pass) Create(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.pass.Client.Create(ctx, obj, writeOptions("Create", opts))
}

// Update is [Client.Update]. Like each write, it leaves the pass's own object its
// unsaved status and annotations.
func (p *Pass) Update(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.pass.Client.Update(ctx, obj, writeOptions("Update", opts))
}

// Patch is [Client.Patch]. An apply patch has the field manager of [Pass.Apply].
func (p *Pass) Patch(ctx context.Context, obj Object, patchType types.PatchType, patch []byte, opts ...WriteOption) error {
	return p.pass.Client.Patch(ctx, obj, patchType, patch, writeOptions("Patch", opts))
}

// Apply is [Client.Apply] under the field manager MANAGER:CONTROLLER, so it leaves
// what Ensure and the operator's other controllers and tasks have set. If two of
// those apply one field, the last wins. Fields that were applied under Options.Name
// become this controller's when it sets one of them. For a child, use [Pass.Ensure].
func (p *Pass) Apply(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.pass.Client.Apply(ctx, obj, writeOptions("Apply", opts))
}

// Edit is [Client.Edit].
func (p *Pass) Edit(ctx context.Context, obj Object, change func() error, opts ...WriteOption) error {
	return p.pass.Client.Edit(ctx, obj, change, writeOptions("Edit", opts))
}

// Delete is [Client.Delete].
func (p *Pass) Delete(ctx context.Context, obj Object, opts ...WriteOption) error {
	return p.pass.Client.Delete(ctx, obj, writeOptions("Delete", opts))
}

// Checkpoint saves the status and annotations of the pass's object now, if they
// have changed. Call it before a step that must not be forgotten in a crash.
// Status is saved at the end of the pass anyway; annotations are not.
//
// Either save keeps what others have written to the status meanwhile. If their change
// and the pass's cannot both be kept, it is a conflict, which runs the pass again.
func (p *Pass) Checkpoint(ctx context.Context) error {
	return p.pass.Checkpoint(ctx)
}

// RecheckAfter runs the key again within d, whatever the pass returns. It is for
// what cannot be watched. The earliest call wins, each pass replaces the last
// one's, and jitter makes it up to a tenth earlier. Any d under 100 ms, even
// zero, counts as 100 ms.
func (p *Pass) RecheckAfter(d time.Duration) {
	p.pass.RecheckAfter(d)
}

// SetReady decides the Ready condition, whatever the pass returns: say, True for
// a database that serves while it is Progressing. Finalize cannot make it True, and
// it stays False while it waits for a [Controller.ConditionType]. In a controller
// with a ConditionType, SetReady decides that condition.
func (p *Pass) SetReady(status metav1.ConditionStatus, reason, message string) {
	p.pass.SetReady(status, reason, message)
}

// IdempotencyKey returns a token for one step on the pass's object, to give to an
// outside system so that a repeated request takes effect once. It is 32
// hexadecimal digits, the same in every pass, replica and release, and differs for
// each step and for a later object of the same name. It survives a restore from
// backup if the controller has a Finalize function. In a [Task] it depends on the
// names of the manager and the task instead.
func (p *Pass) IdempotencyKey(step string) string {
	return p.pass.IdempotencyKey(step)
}

// Event emits an Event about the pass's object. eventType is
// corev1.EventTypeNormal or corev1.EventTypeWarning. Events are aggregated,
// rate-limited and sent in the background, and may be lost. A [Task] has no
// object, so there it is logged.
func (p *Pass) Event(eventType, reason, format string, args ...any) {
	p.pass.Event(eventType, reason, fmt.Sprintf(format, args...))
}

// IsDryRun reports whether Options.DryRun is set. The pass's writes to the cluster
// then change nothing, but calls to anything else are yours to leave out.
func (p *Pass) IsDryRun() bool { return p.pass.Client.DryRun }

// Logger returns the manager's logger, with the controller, key and pass ID on each line.
// It masks the values of Secrets. logr.FromContext and klog.FromContext find it in the pass's context.
func (p *Pass) Logger() *slog.Logger {
	return p.pass.Logger()
}
