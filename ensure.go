package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/apply"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/patch"
)

// neverAVersion makes an apply create-only: the server ignores a resourceVersion
// when it creates, and answers with a conflict when the object exists.
const neverAVersion = "1"

// An EnsureOption changes a [Pass.Ensure].
type EnsureOption interface {
	applyToEnsure(*ensureOptions)
}

type ensureOptions struct{ adopt, retain, replace bool }

type ensureOption func(*ensureOptions)

func (f ensureOption) applyToEnsure(o *ensureOptions) { f(o) }

// Adopt takes over an existing object that nothing controls, or that was retained
// by an owner that has gone. It never takes one from a living owner.
func Adopt() EnsureOption { return ensureOption(func(o *ensureOptions) { o.adopt = true }) }

// Retain lets the child outlive its owner, and keeps it from [Pass.Prune].
func Retain() EnsureOption { return ensureOption(func(o *ensureOptions) { o.retain = true }) }

// Replace deletes the child and creates it again if a field that cannot change
// has to. The server first confirms that it would accept the new one.
func Replace() EnsureOption { return ensureOption(func(o *ensureOptions) { o.replace = true }) }

// Ensure makes child exist, owned by the pass's object, with the fields that it
// sets. It repairs those if they drift, removes those that it no longer sets, and
// leaves all others alone. If nothing differs it sends nothing. Either way it
// fills child from what is live, status included.
//
// Build child afresh in each pass. Its kind must be in Controller.Owns. Its
// namespace defaults to the owner's. A namespaced owner gets a finalizer for a child
// elsewhere or at cluster scope. In a typed child, an optional field that is not a
// pointer and is zero counts as unset; an unstructured child can assert a zero.
//
// Return its error. It is [Blocked] if the object exists and is not this owner's,
// [Stalled] if an immutable field would change, [Progressing] while the child is
// being deleted, and a conflict if the pass fetched the child and it has changed since.
// [ReasonOf] tells them apart.
func (p *Pass) Ensure(ctx context.Context, child Object, opts ...EnsureOption) error {
	e, err := p.planEnsure(ctx, child, opts)
	if err != nil {
		return p.failedRead(schema.GroupVersionKind{}, err) // Prune cannot know what was meant
	}
	seen := p.spare(objectID{e.kind.GroupKind(), e.key})
	for range maxConflicts {
		if err = e.attempt(ctx, seen); !apierrors.IsConflict(err) || seen.fetched {
			break
		}
	}
	if err == nil && e.retain && owner.Refers(child, p.subject.owner.UID) {
		// The apply cannot remove a reference that another field manager put there.
		err = p.Edit(ctx, child, func() error { p.subject.owner.Unreference(child); return nil })
	}
	if err != nil {
		return fmt.Errorf("ensuring %s: %w", owner.Describe(e.kind.Kind, e.key), err)
	}
	return nil
}

// Own makes the pass's object the controller of child, for a child that is made
// with [Pass.Create] or adopted with [Pass.Edit]. Its kind must be in
// Controller.Owns, and its namespace defaults to the owner's. Such a child is
// garbage-collected with its owner, and never pruned.
func (p *Pass) Own(child Object) error {
	s, _, err := p.checkChild("Own", child)
	if err != nil {
		return err
	}
	child.SetNamespace(cmp.Or(child.GetNamespace(), s.owner.Namespace))
	if !s.owner.CanReference(child) {
		return fmt.Errorf("an owner reference cannot reach from namespace %q to %s; use Ensure for such a child", child.GetNamespace(), s.owner)
	}
	return s.owner.Reference(child)
}

func (p *Pass) checkChild(call string, child Object) (*subject, schema.GroupVersionKind, error) {
	s, err := p.subjectFor(call)
	if err != nil {
		return nil, schema.GroupVersionKind{}, err
	}
	kind, err := p.m.kinds.of(child)
	if err == nil && !slices.Contains(p.runner.owns, kind) {
		err = fmt.Errorf("%s of a %s (%s), which controller %q does not own; add it to Controller.Owns", call, kind.Kind, kind.GroupVersion(), p.runner.name)
	}
	return s, kind, err
}

// An ensuring is one call of Ensure.
type ensuring struct {
	ensureOptions
	pass   *Pass
	child  Object
	kind   schema.GroupVersionKind
	key    Key
	write  *write
	intent *unstructured.Unstructured
	marked bool // the child carries a marker, not an owner reference
}

func (p *Pass) planEnsure(ctx context.Context, child Object, opts []EnsureOption) (*ensuring, error) {
	s, kind, err := p.checkChild("Ensure", child)
	if err != nil {
		return nil, err
	}
	e := &ensuring{pass: p, child: child, kind: kind}
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("a nil option was given to Ensure; leave it out")
		}
		opt.applyToEnsure(&e.ensureOptions)
	}
	if child.GetResourceVersion() != "" {
		return nil, fmt.Errorf("%s was read from the cluster, so Ensure would claim all of its fields; build the child afresh with only those that you set", owner.Describe(kind.Kind, KeyOf(child)))
	}
	if e.intent, err = apply.Intent(child, kind); err != nil {
		return nil, err
	}
	e.intent.SetNamespace(cmp.Or(child.GetNamespace(), s.owner.Namespace))
	if e.write, err = p.writer().plan(ctx, "Ensure", e.intent, nil); err != nil {
		p.run.Unreadable(p.m.cache, kind)
		return nil, err
	}
	e.key, e.write.obj, e.write.force = e.write.Key, child, true
	e.write.Query.Set("fieldManager", p.runner.applier.FieldManager)
	e.intent.SetNamespace(e.key.Namespace)
	if e.write.Resource.HasStatus {
		delete(e.intent.Object, "status")
	}
	if selector := p.m.cache.Scope(kind.GroupKind()).Labels; selector != nil && !selector.Matches(labels.Set(e.intent.GetLabels())) {
		return nil, fmt.Errorf("%s would not be cached, so its drift would go unseen; give it labels that match %q, as Options.Kinds demands", e.write.target(), selector)
	}
	if e.marked = e.retain || !s.owner.CanReference(e.intent); e.marked {
		s.owner.Unreference(e.intent)
		err = s.owner.Mark(kind.GroupKind(), e.intent, e.retain)
	} else {
		err = s.owner.Reference(e.intent)
	}
	if err != nil {
		return nil, err
	}
	return e, apply.Stamp(e.intent, p.runner.name)
}

// attempt decides on the newest known version of the child, and writes under its resourceVersion.
func (e *ensuring) attempt(ctx context.Context, seen sighting) error {
	p := e.pass
	if e.marked && !e.retain {
		if err := p.subject.detached().setFinalizer(ctx, p.writer(), p.runner.finalizer, true); err != nil {
			return err
		}
	}
	read := cache.Read{Kind: e.kind, Like: e.child, Tracker: p.run}
	found, err := p.m.cache.Get(ctx, read, e.key)
	if apierrors.IsNotFound(err) && p.m.cache.Scope(e.kind.GroupKind()).HasSelector() { // it may have drifted out of the cache
		read.Live = true
		found, err = p.m.cache.Get(ctx, read, e.key)
	}
	if apierrors.IsNotFound(err) {
		return e.create(ctx)
	}
	if err != nil {
		return p.failedRead(e.kind, err)
	}
	live := found.(Object)
	p.hide(live)
	if err = e.checkOwner(ctx, live, p.m.cache.Tracks(read, e.key)); err == nil && live.GetDeletionTimestamp() != nil {
		err = Progressing("ChildTerminating", "waiting for its deletion to end")
	}
	if err != nil {
		p.recordRead(read, e.key, store.Query{}, 1, nil)
		e.recordUnsent(explain.Refused, err.Error())
		return err
	}
	takeOver, err := p.runner.applier.TakeOver(live)
	switch {
	case err != nil:
		return err
	case takeOver == nil && p.runner.applier.UpToDate(e.intent, live):
		overwrite(e.child, live)
		p.runner.metrics.SkippedWrites.Inc()
		e.recordUnsent(explain.Skipped, "")
		return nil
	case seen.fetched && seen.resourceVersion != live.GetResourceVersion():
		// The intent may rest on what was fetched, like a password made because there was none.
		return stale(e.write.Resource, e.key, "it has changed since this pass fetched it")
	case takeOver != nil:
		if err := p.writer().patch(ctx, live, types.JSONPatchType, takeOver, nil); err != nil {
			return err
		}
	}
	if err = e.apply(ctx, live.GetUID(), live.GetResourceVersion()); apierrors.IsInvalid(err) {
		return e.refused(ctx, live, err)
	}
	return err
}

func (e *ensuring) recordUnsent(result, why string) {
	e.pass.trace.Wrote(explain.Written{Write: explain.Write{Verb: "ensure", Object: explain.RefTo(e.kind, e.key), Result: result, Error: why}})
}

func (e *ensuring) create(ctx context.Context) error {
	if err := e.pass.confirmOwnerIfInDoubt(ctx); err != nil {
		return err
	}
	return e.apply(ctx, "", neverAVersion)
}

func (e *ensuring) apply(ctx context.Context, uid types.UID, resourceVersion string) error {
	body := patch.ShallowCopy(e.intent)
	body.SetUID(uid)
	body.SetResourceVersion(resourceVersion)
	return e.pass.writer().sendApply(ctx, e.write, body)
}

// checkOwner returns nil if live is this owner's, or may become so. watched says
// whether a change to live would wake the key.
func (e *ensuring) checkOwner(ctx context.Context, live Object, watched bool) error {
	p := e.pass
	current, owned := owner.Of(e.kind.GroupKind(), live)
	if owned && current.UID == p.subject.owner.UID {
		return nil
	}
	if owned && e.adopt && metav1.GetControllerOfNoCopy(live) == nil { // no collector clears up after a marker's owner
		read := cache.Read{Kind: schema.FromAPIVersionAndKind(current.APIVersion, current.Kind), Like: &metav1.PartialObjectMetadata{}, Live: true, Tracker: p.run}
		if read.Kind.GroupKind() == p.runner.kind.GroupKind() { // the marker's version may no longer be served
			read.Kind = p.runner.kind
		}
		key := Key{Namespace: current.Namespace, Name: current.Name}
		former, err := p.m.cache.Get(ctx, read, key)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		owned, watched = err == nil && former.(Object).GetUID() == current.UID, watched && p.m.cache.Tracks(read, key)
	}
	refusal := &outcome.Declared{State: outcome.Blocked, Unwatched: !watched}
	switch {
	case owned:
		refusal.Reason, refusal.Err = "OwnedByAnother", fmt.Errorf("it belongs to %s with UID %s; remove it, or have the two use different names", current, current.UID)
	case !e.adopt:
		refusal.Reason, refusal.Err = "NotOwned", fmt.Errorf("it exists, and was not made for %s; rename or remove it, or have the controller adopt it", p.subject.owner)
	default:
		return nil
	}
	return refusal
}

// refused handles an update that the server found invalid. If it would accept the
// same intent as a new object, it is the change that cannot be made.
func (e *ensuring) refused(ctx context.Context, live Object, refusal error) error {
	w := e.pass.writer()
	trial := w.create(ctx, deepCopy(e.intent), []WriteOption{DryRun()})
	switch {
	case trial == nil: // it has gone, so the refusal was of its UID
		e.pass.m.cache.Doubt(e.kind.GroupKind(), e.key)
		return stale(e.write.Resource, e.key, "it was deleted")
	case apierrors.IsInvalid(trial):
		return refusal
	case !apierrors.IsAlreadyExists(trial) && (e.replace || !apierrors.IsForbidden(trial)):
		return fmt.Errorf("%s; checking whether it could be replaced: %w", refusal.Error(), trial)
	}
	if now, err := w.readLive(ctx, e.write); err != nil || now.GetUID() != live.GetUID() {
		return stale(e.write.Resource, e.key, "it may have been replaced")
	}
	if !e.replace {
		return Stalled("ImmutableField", "%w", refusal)
	}
	if err := w.delete(ctx, live, nil); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if e.pass.IsDryRun() { // the old one is still there, so the server cannot try the new one
		return nil
	}
	return e.attempt(ctx, sighting{})
}
