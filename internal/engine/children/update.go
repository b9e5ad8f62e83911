package children

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// neverAVersion makes an apply create-only: the server ignores a resourceVersion
// when it creates, and answers with a conflict when the object exists.
const neverAVersion = "1"

// A change is an intent that is about to be brought to one version of a child.
type change struct {
	*intent.Comparison
	intent  *intent.Intent
	stamp   owner.Stamp
	stamped bool // the child has this stamp already
	live    object.Object
}

func (e *ensuring) create(ctx context.Context) error {
	if err := e.confirmOwnerIfInDoubt(ctx); err != nil {
		return err
	}
	in, stamp, err := e.stamped(nil)
	if err != nil {
		return err
	}
	old := e.record().Replacement(e.recordID())
	in.KeepFalse(old.Fields)
	e.seal(in, stamp)
	body := patch.ShallowCopy(in.Unstructured)
	body.SetResourceVersion(neverAVersion)
	if old.Replicas != nil && replicasOf(body) == nil {
		body.Object = patch.Copy(body.Object)
		_ = unstructured.SetNestedField(body.Object, *old.Replicas, "spec", "replicas") // the replaced child had a spec
	}
	e.sawAbsent = true
	if err := e.apply(ctx, in, body, e.Once && runsToEnd(e.ref.Kind)); err != nil {
		return refusal(err)
	}
	if e.sawAbsent = false; old.Child != "" { // to clear the record, and to let go of the replica count
		return e.attempt(ctx)
	}
	return nil
}

func (e *ensuring) update(ctx context.Context, live object.Object) error {
	c, err := e.compare(ctx, live)
	if err != nil {
		return err
	}
	fingerprint := c.Fingerprint()
	step := decideUpdate(updateFacts{
		stamped: c.stamped, applied: c.Applied(), settled: fingerprint == 0 || fingerprint == e.Memory.get(e.memoKey).accepted,
		drifted: c.Drifted, unwanted: len(c.Unwanted) > 0, disown: c.Disown, blind: len(c.Entries) == 0 && len(c.Differs) > 0,
	})
	if step != updateSkip {
		if e.outdated {
			return access.Stale(e.resource, e.ref.Key, "it has changed since this pass read it")
		}
		if e.Once && e.ranAnother(c) {
			return e.replace(ctx, c, nil)
		}
		e.seal(c.intent, c.stamp)
	}
	if step == updateProbe {
		if step, err = e.probe(ctx, c); err != nil {
			return err
		}
	}
	switch step {
	case updateSkip:
		e.accept(c)
		return nil
	case updateApply:
		if err := e.applyTo(ctx, c.intent, live); validationCauses(err) == nil {
			return refusal(err)
		}
	}
	return e.clear(ctx, c)
}

// accept notes that the child is as right as the server will have it, and leaves it alone.
func (e *ensuring) accept(c *change) {
	e.Memory.set(e.memoKey, memo{digest: e.digest, right: e.versionOf(c.live), accepted: c.Fingerprint()})
	e.skip(c.live)
}

func (e *ensuring) compare(ctx context.Context, live object.Object) (_ *change, err error) {
	content, err := e.contentOf(live, func() (*unstructured.Unstructured, error) { return e.readVersion(ctx, live, cache.Read{}) })
	if err != nil {
		return nil, err
	}
	c, history := &change{live: live}, e.historyOf(e.resource, live)
	if c.intent, c.stamp, err = e.stamped(history.Stamps); err != nil {
		return nil, err
	}
	stored, hashKey := history.Stamps[e.Controller], owner.HashPrefix+e.Controller
	stored.Fields = nil
	c.stamped = stored.String() == c.stamp.String() && live.GetAnnotations()[hashKey] == c.intent.GetAnnotations()[hashKey]
	if stamp, ok := live.GetAnnotations()[owner.StampPrefix+e.Controller]; ok { // or, until seal, it would count as a field to remove
		annotate(c.intent, owner.StampPrefix+e.Controller, stamp)
	}
	// A takeover happens once. Whoever writes under a former name after that is somebody else.
	history.Former = slices.DeleteFunc(slices.Clone(e.Former), func(name string) bool { return slices.Contains(stored.Former, name) })
	if stored.Owner == "" && live.GetAnnotations()[hashKey] != "" && e.HasEntry(live) {
		history.Former = nil // a hash without a stamp was only ever stored after one
	}
	c.Comparison = intent.Compare(c.intent, content, history)
	if path := e.customReplicasPath(ctx, c.Unwanted); path != "" {
		history.Replicas = path
		c.Comparison = intent.Compare(c.intent, content, history)
	}
	return c, nil
}

// probe asks the server what the apply would do.
func (e *ensuring) probe(ctx context.Context, c *change) (update, error) {
	wr, err := e.plan(ctx, object.NewLike(e.child), access.WriteOptions{Probe: true, Force: true})
	if err != nil {
		return 0, err
	}
	err = e.Client.SendApply(ctx, wr, e.bodyFor(c.intent, c.live))
	if validationCauses(err) != nil || isDenial(err) { // only the real write can show whether that is denied too
		return decideAfterProbe(probeFacts{invalid: !isDenial(err), lingers: len(c.Unwanted) > 0}), nil
	}
	if err != nil {
		return 0, refusal(err)
	}
	result, err := e.replyContent(wr)
	if err != nil {
		return 0, err
	}
	return decideAfterProbe(probeFacts{
		lingers:  len(c.Partial) > 0 || c.Lingers(result.Object),
		loses:    len(c.Unwanted) > 0 && c.Loses(result.Object),
		sameAsIs: c.Applied() && c.Same(result.Object),
	}), nil
}

func (e *ensuring) bodyFor(in *intent.Intent, live object.Object) *unstructured.Unstructured {
	body := patch.ShallowCopy(in.Unstructured)
	body.SetUID(live.GetUID())
	body.SetResourceVersion(live.GetResourceVersion())
	if e.holdsRun(live) {
		body.SetFinalizers(append(body.GetFinalizers(), e.runFinalizer()))
	}
	return body
}

func (e *ensuring) applyTo(ctx context.Context, in *intent.Intent, live object.Object) error {
	return e.apply(ctx, in, e.bodyFor(in, live), false)
}

// apply sends body, which is in with its preconditions. Whatever then still differs from in is the server's doing.
func (e *ensuring) apply(ctx context.Context, in *intent.Intent, body *unstructured.Unstructured, holdRun bool) error {
	if holdRun {
		body.SetFinalizers(append(body.GetFinalizers(), e.runFinalizer()))
	}
	wr, err := e.plan(ctx, e.child, access.WriteOptions{Force: true})
	if err != nil {
		return err
	}
	if err := e.Client.SendApply(ctx, wr, body); err != nil || wr.DryRun {
		e.wrote = e.wrote || err == nil
		return err
	}
	e.wrote = e.wrote || e.child.GetResourceVersion() != body.GetResourceVersion()
	result, err := e.replyContent(wr)
	if err != nil {
		return err
	}
	known := memo{digest: e.digest, right: e.versionOf(e.child)}
	// A child that was created just as it was asked for leaves a comparison nothing to find.
	if body.GetResourceVersion() != neverAVersion || len(e.Exactly) > 0 || !in.IsIn(result) || replicasOf(in.Unstructured) == nil && replicasOf(body) != nil {
		c := intent.Compare(in, result, e.historyOf(e.resource, e.child))
		if known.accepted = c.Fingerprint(); c.Disown {
			known.right = 0
		}
	}
	e.Memory.set(e.memoKey, known)
	return nil
}

// plan returns a write to the child, whose reply fills into.
func (e *ensuring) plan(ctx context.Context, into object.Object, o access.WriteOptions) (*access.Write, error) {
	o.Call, o.FieldManager = ensureCall, e.FieldManager
	wr, err := e.Client.Plan(ctx, e.intent.Unstructured, o)
	if err == nil {
		wr.Object = into
	}
	return wr, err
}

func (e *ensuring) replyContent(wr *access.Write) (*unstructured.Unstructured, error) {
	return e.contentOf(wr.Object, func() (*unstructured.Unstructured, error) {
		obj, err := e.cluster.Cache.Decode(wr.Reply, e.kind, &unstructured.Unstructured{})
		content, _ := obj.(*unstructured.Unstructured)
		return content, err
	})
}

// contentOf returns obj as decoded JSON. A custom Go type hides zeros and fields that it lacks, so then it calls stored.
func (e *ensuring) contentOf(obj object.Object, stored func() (*unstructured.Unstructured, error)) (*unstructured.Unstructured, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return u, nil
	}
	if !strings.HasPrefix(reflect.TypeOf(obj).Elem().PkgPath(), "k8s.io/api/") {
		return stored()
	}
	lean := patch.ShallowCopy(obj)
	lean.SetManagedFields(nil) // which are slow to convert
	content, err := patch.Content(lean)
	return &unstructured.Unstructured{Object: content}, err
}

// readVersion reads live again as unstructured. It is a conflict if that version has passed.
func (e *ensuring) readVersion(ctx context.Context, live object.Object, read cache.Read) (*unstructured.Unstructured, error) {
	_, cached := e.cluster.Cache.Peek(e.kind, e.ref.Key)
	read.Live = read.Live || cached == nil
	return e.readAt(ctx, e.resource, live, read)
}

// customReplicasPath returns where a custom kind keeps its replica count, if that may be among
// fields. Only its CRD says so, and if that cannot be read, it is taken to be the usual place.
func (e *ensuring) customReplicasPath(ctx context.Context, fields []*intent.Field) string {
	if !e.resource.HasScale || isBuiltIn(e.ref.Kind) || !slices.ContainsFunc(fields, func(f *intent.Field) bool { _, ok := f.Live().(int64); return ok }) {
		return ""
	}
	read := cache.Read{Kind: schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}, Like: &unstructured.Unstructured{}, Live: true}
	crd, err := e.cluster.Cache.Get(ctx, read, object.Key{Name: e.resource.GroupResource().String()})
	if err != nil {
		return ""
	}
	versions, _, _ := unstructured.NestedFieldNoCopy(crd.(*unstructured.Unstructured).Object, "spec", "versions")
	list, _ := versions.([]any)
	for _, item := range list {
		if version, _ := item.(patch.Object); version["name"] == e.kind.Version {
			path, _, _ := unstructured.NestedString(version, "subresources", "scale", "specReplicasPath")
			return strings.TrimPrefix(path, ".")
		}
	}
	return ""
}

// replicasOf returns nil if u sets none.
func replicasOf(u *unstructured.Unstructured) *int64 {
	if replicas, found, _ := unstructured.NestedInt64(u.Object, "spec", "replicas"); found {
		return &replicas
	}
	return nil
}

// isBuiltIn tells Kubernetes' own groups from those of custom kinds, which must have a dot.
func isBuiltIn(kind schema.GroupKind) bool {
	return !strings.Contains(kind.Group, ".") || slices.Contains([]string{"networking.k8s.io", "rbac.authorization.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "admissionregistration.k8s.io", "scheduling.k8s.io", "storage.k8s.io"}, kind.Group)
}
