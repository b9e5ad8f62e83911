package children

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/patch"
)

const ensureCall = "Ensure"

// Options are the user's options for one Ensure.
type Options struct {
	Adopt, Retain, Replace, Once bool
	Exactly                      []string
	Changed                      *bool
	Err                          error // of an option that is wrong; the call fails with it
}

// An ensuring is one call of Ensure.
type ensuring struct {
	*Set
	Options
	child     object.Object // the user's; it is filled from what is live
	kind      schema.GroupVersionKind
	resource  wire.Resource
	ref       cluster.Ref
	intent    *intent.Intent // without what ties it to its owner; nil until readIntent
	digest    uint64         // of the child as it was given, and the options
	memoKey   memoKey
	ensuredIn string // the ID of the site that its stamp is to name
	run       string // with Once, the hash of the intent

	wrote     bool
	sawAbsent bool // it tried to create the child
	outdated  bool // the pass saw another version than the live one, so it must not write
	retied    bool
}

// An ensureError is the failure of one Ensure.
type ensureError struct {
	target owner.Target
	kind   schema.GroupVersionKind
	key    object.Key
	err    error
}

func (e *ensureError) Error() string {
	if e.target != (owner.Target{}) {
		return fmt.Sprintf("ensuring %s in %s: %v", object.Describe(e.kind.Kind, e.key), e.target, e.err)
	}
	return fmt.Sprintf("ensuring %s: %v", object.Describe(e.kind.Kind, e.key), e.err)
}

func (e *ensureError) Unwrap() error { return e.err }

// Ensure makes child exist as the owner's, with the fields that it sets, and fills it from what is live.
func (s *Set) Ensure(ctx context.Context, child object.Object, o Options) error {
	e := &ensuring{Set: s, Options: o, child: child}
	if o.Changed != nil {
		defer func() { *o.Changed = e.wrote }()
	}
	if err := e.locate(ctx); err != nil {
		s.noteFailure(e.kind, err) // Prune cannot know which child was meant
		return err
	}
	s.notes.want(e.ref)
	id := e.recordID()
	e.ensuredIn, e.memoKey = s.visits.firstToEnsure(id, s.siteID), memoKeyOf(id)
	err := e.begin()
	if err == nil {
		err = e.converge(ctx)
	}
	if err != nil {
		return &ensureError{s.site.Target, e.kind, e.ref.Key, err}
	}
	return nil
}

// locate works out which object the child is.
func (e *ensuring) locate(ctx context.Context) (err error) {
	if e.Err != nil {
		return e.Err
	}
	if e.kind, err = e.kindOf(ensureCall, e.child); err != nil {
		return err
	}
	key := object.Key{Namespace: cmp.Or(e.child.GetNamespace(), e.owner.Namespace), Name: e.child.GetName()}
	switch {
	case key.Name == "":
		return fmt.Errorf("%s of a %s without a name; set metadata.name to a string", ensureCall, e.kind.Kind)
	case e.child.GetResourceVersion() != "":
		return fmt.Errorf("%s was read from the cluster, so Ensure would claim all of its fields; build the child afresh with only those that you set", object.Describe(e.kind.Kind, key))
	}
	if e.resource, err = e.cluster.Wire.Resolve(ctx, e.kind); err != nil {
		e.awaitKind(ctx, e.kind, key.Namespace)
		return err
	}
	key, err = cache.Locate(e.resource, key)
	e.ref = e.cluster.Ref(e.kind, key)
	return err
}

func (e *ensuring) id() owner.ID { return owner.IDOf(e.ref.Kind, e.ref.Key) }

// recordID names the child in its owner's record.
func (e *ensuring) recordID() owner.ID { return e.id().In(e.site.ClusterName()) }

// begin reads the intent, unless an earlier pass has found the same one valid. Then it may not be needed at all.
func (e *ensuring) begin() (err error) {
	e.Client.Caller.Secrets().Add(e.child)
	if e.digest, err = patch.Digest(e.child, e.kind.Version, e.resource.HasStatus, e.Retain, e.Once, e.Exactly, e.ensuredIn); err != nil {
		return fmt.Errorf("encoding %s: %w", e.kind.Kind, err)
	}
	if !e.Once && e.Memory.get(e.memoKey).digest == e.digest {
		return nil
	}
	return e.readIntent()
}

// readIntent must first be called before the child is filled.
func (e *ensuring) readIntent() (err error) {
	if e.intent != nil {
		return nil
	}
	if e.intent, err = intent.New(e.child, e.kind, e.Exactly); err != nil {
		return err
	}
	e.intent.SetNamespace(e.ref.Key.Namespace)
	if e.resource.HasStatus {
		e.intent.DropStatus()
	}
	if selector := e.cluster.Cache.Scope(e.ref.Kind).Labels; selector != nil && !selector.Matches(labels.Set(e.intent.GetLabels())) {
		return fmt.Errorf("it would not be cached, so its drift would go unseen; give it labels that match %q, as Options.Kinds demands", selector)
	}
	if e.Once {
		e.run, err = e.intent.Hash()
	}
	return err
}

// converge tries again after a conflict, unless the pass itself has to.
func (e *ensuring) converge(ctx context.Context) (err error) {
	for range access.MaxConflicts {
		if err = e.attempt(ctx); err == nil || e.outdated || outcome.StateOf(err) != outcome.Conflict {
			break
		}
	}
	if err == nil && e.Once {
		return e.observeRun(ctx, e.kind, e.child)
	}
	return err
}

// attempt decides on the newest known version of the child, and writes under its resourceVersion.
func (e *ensuring) attempt(ctx context.Context) error {
	live, read, err := e.read(ctx)
	if err != nil {
		return err
	}
	if e.Once {
		if done, err := e.finishedRun(ctx, live); done || err != nil {
			return err
		}
	}
	if err := e.hold(ctx, e.kind, e.ref.Key.Namespace, e.Retain, e.Once && runsToEnd(e.ref.Kind)); err != nil {
		return err
	}
	if live != nil {
		if err := e.forgetReplacement(ctx, live); err != nil {
			return err
		}
		if !read.Live && e.Memory.get(e.memoKey).right == e.versionOf(live) {
			e.skip(live)
			return nil
		}
	}
	if err := e.readIntent(); err != nil {
		return err
	}
	if live == nil {
		return e.create(ctx)
	}
	return e.bringUp(ctx, live, read)
}

// bringUp brings a child that exists, and is not known to be right, up to the intent.
func (e *ensuring) bringUp(ctx context.Context, live object.Object, read cache.Read) error {
	if err := e.admit(ctx, live, read); err != nil {
		e.Trace.Read(explain.Dependency{Verb: "get", Object: explain.RefIn(e.cluster.Cache, e.kind, e.ref.Key), Found: 1})
		e.recordUnsent("ensure", e.kind, e.ref.Key, explain.Refused, err.Error())
		return err
	}
	e.outdated = e.outdated || e.sawAbsent || e.Set.outdated(e.ref, live, read.Live && !e.retied)
	if retied, err := e.retie(ctx, live, read.Live); err != nil || retied {
		return e.again(ctx, err)
	}
	if err := e.update(ctx, live); err != nil {
		return err
	}
	if retied, err := e.retie(ctx, e.child, false); err != nil || retied { // an adopted child may have a former owner's marker
		return e.again(ctx, err)
	}
	return nil
}

func (e *ensuring) again(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	return e.attempt(ctx)
}

// read returns the child as it is, or nil, and how it was read.
func (e *ensuring) read(ctx context.Context) (object.Object, cache.Read, error) {
	read := cache.Read{Kind: e.kind, Like: e.child, Tracker: e.Run}
	found, err := e.cluster.Cache.Get(ctx, read, e.ref.Key)
	if apierrors.IsNotFound(err) && e.cluster.Cache.Scope(e.ref.Kind).HasSelector() { // it may have drifted out of the cache
		read.Live = true
		found, err = e.cluster.Cache.Get(ctx, read, e.ref.Key)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, read, nil
	case err != nil:
		if e.Set == e.home {
			e.Unreadable(e.kind, err)
		}
		return nil, read, err
	}
	e.Client.Caller.Secrets().Add(found)
	return found.(object.Object), read, nil
}

// admit returns nil if live may be written.
func (e *ensuring) admit(ctx context.Context, live object.Object, read cache.Read) error {
	if err := e.claim(ctx, live, e.cluster.Cache.Tracks(read, e.ref.Key)); err != nil {
		return err
	}
	if !e.Once || live.GetDeletionTimestamp() != nil {
		if err := e.releaseRun(ctx, e.kind, live); err != nil {
			return err
		}
	}
	if live.GetDeletionTimestamp() != nil {
		return outcome.Declare(outcome.Progressing, "ChildTerminating", "waiting for its deletion to end")
	}
	return nil
}

func (e *ensuring) skip(live object.Object) {
	object.Overwrite(e.child, live)
	e.recordUnsent("ensure", e.kind, e.ref.Key, explain.Skipped, "")
	e.Skipped()
}

// versionOf identifies all of live that a comparison with the intent looks at, and that
// intent. Where the generation is known to follow the spec, a new status makes no new version.
func (e *ensuring) versionOf(live object.Object) uint64 {
	parts := []any{e.digest, live.GetUID(), live.GetResourceVersion()}
	if live.GetGeneration() > 0 && (!isBuiltIn(e.ref.Kind) || slices.Contains([]string{"apps", "batch"}, e.kind.Group)) {
		parts = append(parts[:2], live.GetGeneration(), live.GetLabels(), live.GetAnnotations(), live.GetOwnerReferences(), live.GetFinalizers(), e.HasEntry(live))
	}
	digest, _ := patch.Digest(parts...) // metadata always encodes
	return digest
}

// stamped returns the intent with what ties it to its owner, and the stamp that is to go
// with it. stamps are those on the child. The stamp's list of fields is left to seal.
func (e *ensuring) stamped(stamps map[string]owner.Stamp) (*intent.Intent, owner.Stamp, error) {
	in := e.intent.Clone()
	if err := e.tie(e.ref.Kind, in, e.retained(stamps, e.Retain)); err != nil {
		return nil, owner.Stamp{}, err
	}
	hash, err := in.Hash()
	annotate(in, owner.HashPrefix+e.Controller, hash)
	formers := slices.Concat(stamps[e.Controller].Former, e.Former)
	slices.Sort(formers)
	var first types.UID
	if e.site.IsRemote() {
		first = e.FirstUID
	}
	return in, owner.Stamp{
		Site: e.ensuredIn, First: first,
		Operator: e.Operator, Owner: e.owner.ID(), Child: e.id(), Retain: e.Retain, Former: slices.Compact(formers), Once: e.run,
	}, err
}

// seal puts the stamp on the intent, which is then ready to send.
func (e *ensuring) seal(in *intent.Intent, stamp owner.Stamp) {
	stamp.Fields = in.Paths()
	annotate(in, owner.StampPrefix+e.Controller, stamp.String())
}
