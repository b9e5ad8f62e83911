package settle

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/intent"
)

// Ensure makes child exist, owned by the pass's object, and fills it from what is
// live, status included. If nothing differs it sends nothing. When it returns nil:
//
//   - Each field that child sets holds that value, as the server normalises it or
//     admission changes it. Its list items are in its order.
//   - Each field that it once set and no longer sets is as a fresh create would
//     leave it, except that a replica count stays.
//   - What others added stays, unless the server refuses it beside child's fields.
//
// Build child afresh in each pass. Its kind must be in Controller.Owns, unless OwnsAny is
// set. Its namespace defaults to the owner's. A namespaced owner gets a finalizer for a
// child elsewhere or at cluster scope. In a typed child, an optional field that is not a
// pointer and is zero counts as unset, unless it is a bool that was true before. A list
// or map that is empty and not nil is set. See also [Exactly] and [Intent].
//
// Return its error, which names the field where there is one. It is [Blocked] if the
// object is not this owner's or a policy denies the change, [Stalled] if the change is
// invalid or to an immutable field, [Progressing] while the child is being deleted, and a
// conflict if the pass has read the child and it has changed since. [ReasonOf] tells them apart.
func (p *Pass) Ensure(ctx context.Context, child Object, opts ...EnsureOption) error {
	if err := p.pass.RequirePrimary("Ensure"); err != nil {
		return err
	}
	var o children.Options
	for _, opt := range opts {
		if opt == nil {
			o.Err = errors.New("a call of Ensure was given a nil option; leave it out")
		} else {
			opt.applyToEnsure(&o)
		}
	}
	return p.pass.Children.Ensure(ctx, child, o)
}

// Own makes the pass's object the controller of child, for a child that is made
// with [Pass.Create] or adopted with [Pass.Edit]. Its kind must be one that Ensure
// accepts, and its namespace defaults to the owner's. Such a child is
// garbage-collected with its owner, and never pruned.
func (p *Pass) Own(child Object) error {
	if err := p.pass.RequirePrimary("Own"); err != nil {
		return err
	}
	return p.pass.Children.Own(child)
}

// Prune deletes the children that this controller once ensured for this object, and
// that this pass neither tries to ensure nor fetches with [Get]. It spares retained
// children, and those made with Create. From a child that another controller also
// ensures, it removes only this one's fields.
//
// The deletions are made when the pass's function has returned, since only its
// result shows whether it got as far as naming every child. A pass that fails for
// want of something deletes nothing; docs/children.md has the cases. After a read that
// failed, other than for an absent object or kind, Prune refuses.
func (p *Pass) Prune(ctx context.Context) error {
	if err := p.pass.RequirePrimary("Prune"); err != nil {
		return err
	}
	return p.pass.Children.Prune()
}

// ChildReady returns nil if child, as Ensure has filled it, is ready by the rules of
// kstatus: a workload has rolled out, a claim is bound, a custom resource is Ready.
// A Job must have completed. Otherwise it returns [Progressing], or [Stalled] if
// the child has failed, with the child's name and what it lacks.
func ChildReady(child Object) error { return children.Ready(child) }

// Intent turns one of client-go's apply configurations into a child for [Pass.Ensure]. It
// can set any field to zero. The result is an *unstructured.Unstructured.
func Intent(ac runtime.ApplyConfiguration) Object { return intent.FromConfiguration(ac) }

// An EnsureOption changes a [Pass.Ensure].
type EnsureOption interface {
	applyToEnsure(*children.Options)
}

type ensureOption func(*children.Options)

func (f ensureOption) applyToEnsure(o *children.Options) { f(o) }

// Adopt takes over an existing object that nothing controls, or that was retained
// by an owner that has gone. It never takes one from a living owner. A child that was made
// for an earlier object of the owner's name, as after a restore from backup, needs no Adopt.
func Adopt() EnsureOption { return ensureOption(func(o *children.Options) { o.Adopt = true }) }

// Retain lets the child outlive its owner, and keeps it from [Pass.Prune] and [Replace].
func Retain() EnsureOption { return ensureOption(func(o *children.Options) { o.Retain = true }) }

// Replace deletes the child and creates it again if a field that cannot change
// has to. The server first confirms that it would accept the new one. It never
// deletes a claim, a volume, a Namespace or a CRD, nor a StatefulSet's claims.
func Replace() EnsureOption { return ensureOption(func(o *children.Options) { o.Replace = true }) }

// Exactly makes the child the whole truth below each of paths: what others added there
// is removed, and a zero is a zero. A path is field names joined by dots, with no list
// indexes, such as "data" or "spec.template.spec.containers.env".
func Exactly(paths ...string) EnsureOption {
	return ensureOption(func(o *children.Options) { o.Exactly = append(o.Exactly, paths...) })
}

// Once runs a Job or a Pod to its end once for each intent. The owner records the result,
// so the child is not made again after a TTL or a person has deleted it, and [ChildReady]
// goes on giving that result. A changed intent runs when the last run has ended.
// A child of another kind has had its run once it has been ready.
func Once() EnsureOption { return ensureOption(func(o *children.Options) { o.Once = true }) }

// Changed sets *wrote to whether the call created, changed or replaced the child.
func Changed(wrote *bool) EnsureOption {
	return ensureOption(func(o *children.Options) { o.Changed = wrote })
}
