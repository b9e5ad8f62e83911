// Package lifecycle is the order of things in a controller's pass: read the object,
// work out its phase, reconcile or finalize it, and report.
//
// The finalizer is stored before Reconcile first runs, and is removed only after
// Finalize has succeeded and the children that need it have gone.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/primary"
	"github.com/settle-k8s/settle/internal/engine/queue"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// saveTimeout bounds the runtime's writes after a pass, whose own time may be up.
const saveTimeout = 30 * time.Second

// NotManaged is the reason of a pass for an object that the controller leaves alone.
const NotManaged = "NotManaged"

var errNotManaged = outcome.Declare(outcome.Skipped, NotManaged, "it is another controller's, or is being deleted without this one's finalizer")

// A Func is the user's Reconcile or Finalize.
type Func func(ctx context.Context, p *pass.Pass, obj object.Object) error

// A Lifecycle is one controller's treatment of its objects. All of its functions but Reconcile may be nil.
type Lifecycle struct {
	Kind schema.GroupVersionKind
	Like object.Object // a nil pointer of the objects' Go type

	Reconcile     Func
	Finalize      Func
	Gone          func(context.Context, object.Key) error
	Manages       func(context.Context, *pass.Pass, object.Object) (bool, error)
	Conditions    func(object.Object) *[]metav1.Condition
	ConditionType string
	Resync        time.Duration

	Parent *children.Parent
	// Wake runs a key of this controller.
	Wake func(object.Key)

	registry *Registry
	departed sync.Map // the keys that an object has left since Gone last succeeded for them
	suspects sync.Map // the keys that may have a stray, and whether the watch saw it leave
}

// A phase is what an object needs from the controller.
type phase uint8

const (
	unmanaged   phase = iota // nothing
	active                   // Reconcile
	terminating              // Finalize, and then its children collected
	leaving                  // Finalize, since Manages has declined it; its children stay
	released                 // its children kept tied to it, since they must go when it does
	collecting               // its children collected; it was finalized when it left
)

// phaseOf is given what Manages said, which for an object that is being deleted is not asked.
func phaseOf(deleted, managed bool, state primary.State) phase {
	switch {
	case !deleted && managed:
		return active
	case !state.Finalizer:
		return unmanaged
	case !deleted && state.Record.Released:
		return released
	case !deleted:
		return leaving
	case state.Record.Released:
		return collecting
	}
	return terminating
}

// Run makes one pass. ctx outlasts the user's timeout, so that the result can be saved.
func (l *Lifecycle) Run(ctx context.Context, p *pass.Pass) outcome.Verdict {
	passCtx, cancel := context.WithTimeout(ctx, p.Controller.Timeout)
	defer cancel()
	if err := l.load(passCtx, p); err != nil {
		return p.Judge(err)
	}
	if l.Resync > 0 {
		defer p.RecheckAfter(l.Resync) // last, or it would count as a recheck that Finalize left pending
	}
	if p.Primary.Stray {
		defer l.followStray(p)
	}

	state := p.Primary.StateOf(p.Primary.Read, l.Parent.Names)
	managed, err := l.manages(passCtx, p, p.Primary.Working)
	switch {
	case err != nil && (!state.Finalizer || state.Record.Released): // it may not be ours to report on
		return p.Judge(err)
	case err != nil:
		return l.report(ctx, p, err, nil)
	}
	switch phase := phaseOf(p.Primary.Terminating(), managed, state); phase {
	case unmanaged:
		return p.Judge(errNotManaged)
	case released:
		return p.Judge(cmp.Or(p.Children.Prepare(passCtx), errNotManaged))
	case active:
		result := l.reconcile(passCtx, p, state)
		return l.report(ctx, p, result, l.awaited(passCtx, p, result))
	default:
		return l.letGo(ctx, passCtx, p, phase)
	}
}

// manages asks the user whether obj, which is of this controller's Go type, is one to reconcile.
func (l *Lifecycle) manages(ctx context.Context, p *pass.Pass, obj object.Object) (bool, error) {
	if leaving := p.Primary.Terminating() || p.Primary.Stray; leaving || l.Manages == nil {
		return !leaving, nil
	}
	var managed bool
	err := p.Call(ctx, func() (err error) {
		managed, err = l.Manages(ctx, p, obj)
		return err
	})
	return err == nil && managed, err
}

func (l *Lifecycle) reconcile(ctx context.Context, p *pass.Pass, state primary.State) error {
	// An owner with a finalizer always records its first UID.
	hold := func(s *primary.State) {
		if s.Finalizer = s.Finalizer || l.Finalize != nil; s.Finalizer {
			s.Record.UID, s.Record.Released = firstUIDToRecord(p, s.Record), false
		}
	}
	held := state
	reselected := state.Finalizer && state.Record.Selector != p.Client.Cluster.Cache.Scope(l.Kind.GroupKind()).Selector()
	if hold(&held); held.Finalizer != state.Finalizer || held.Record.UID != state.Record.UID || state.Record.Released || reselected {
		if _, err := p.Primary.EditState(ctx, p.Client, l.Parent.Names, hold); err != nil {
			return err
		}
	}
	return l.call(ctx, p, l.Reconcile)
}

// call runs the user's function between the runtime's work on the children.
func (l *Lifecycle) call(ctx context.Context, p *pass.Pass, f Func) error {
	if err := p.Children.Prepare(ctx); err != nil {
		return err
	}
	result := p.Call(ctx, func() error { return f(ctx, p, p.Primary.Working) })
	if p.Stuck() != nil {
		return result
	}
	if err := p.Children.Finish(ctx, result); err != nil {
		return errors.Join(result, err)
	}
	return result
}

// letGo cleans up after an object that is being deleted or is no longer managed, and then removes the finalizer.
func (l *Lifecycle) letGo(ctx, passCtx context.Context, p *pass.Pass, phase phase) (v outcome.Verdict) {
	keep, err := l.cleanUp(passCtx, p, phase)
	switch {
	case err != nil && phase == terminating:
		v = l.report(ctx, p, err, nil)
	case err != nil: // its status is another controller's now
		v = p.Judge(err)
	default:
		if phase == terminating && len(p.Primary.Read.GetFinalizers()) > 1 { // it will linger, and must not look Ready
			l.report(ctx, p, outcome.Declare(outcome.Progressing, "Finalized", "cleanup is done; waiting for other finalizers"), nil)
		}
		if err = l.release(ctx, p, keep); err == nil {
			p.Retire()
		}
		v = p.Judge(err)
	}
	if since := p.Primary.Read.GetDeletionTimestamp(); err != nil && since != nil {
		p.Diagnose(explain.Finding{
			Problem: explain.StuckFinalizer, UntilNextPass: true, At: since.Add(2 * p.Controller.Timeout),
			Message: fmt.Sprintf("it has been terminating since %s, held by %s in metadata.finalizers; the last pass ended %s: %s", since.UTC().Format(time.RFC3339), l.Parent.Names.Finalizer, v.State, v.Message),
			Fix:     "clear what Finalize is waiting for, or clean up by hand and remove that finalizer",
		})
	}
	return v
}

// cleanUp reports whether the finalizer has to stay, for children that must go when the object does.
func (l *Lifecycle) cleanUp(ctx context.Context, p *pass.Pass, phase phase) (keep bool, err error) {
	if err := p.Children.OrphanEarly(ctx); err != nil { // first: the garbage collector soon removes the orphan finalizer
		return false, err
	}
	if l.Finalize != nil && phase != collecting {
		if err := l.call(ctx, p, l.Finalize); err != nil {
			return false, err
		}
	}
	switch {
	case p.Recheck() != queue.Never:
		return false, outcome.Declare(outcome.Progressing, "Finalizing", "waiting to check on the cleanup again")
	case phase == leaving:
		return p.Children.Release(ctx)
	}
	return false, p.Children.Collect(ctx)
}

func (l *Lifecycle) release(ctx context.Context, p *pass.Pass, keepFinalizer bool) error {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	_, err := p.Primary.EditState(ctx, p.Runtime, l.Parent.Names, func(s *primary.State) {
		switch {
		case keepFinalizer:
			s.Record.UID, s.Record.Released = firstUIDToRecord(p, s.Record), true
		case len(s.Record.Inventory)+len(s.Record.Sites)+len(s.Record.Runs) > 0 && !p.Primary.Terminating(): // for if it is managed again
			s.Finalizer, s.Record.Witness = false, false
		default:
			s.Finalizer, s.Record = false, owner.Record{}
		}
	})
	return primary.IgnoreGone(err)
}
