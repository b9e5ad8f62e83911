package settle

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/apply"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// A writer makes the writes of a Client, or of a pass.
type writer struct {
	m     *Manager
	pass  *Pass        // nil for a Client
	guard func() error // may refuse a request as it is about to be sent
}

// A write is one request in the making.
type write struct {
	cache.Write
	writeOptions
	obj  Object                  // is filled from the reply
	kind schema.GroupVersionKind // of obj, which for a subresource may not be the resource's
}

// plan works out where a call goes.
func (w writer) plan(ctx context.Context, call string, obj Object, opts []WriteOption) (*write, error) {
	wr := &write{obj: obj, writeOptions: writeOptions{call: call, dryRun: w.m.opts.DryRun}}
	for _, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("%s was given a nil option; leave it out", call)
		}
		if err := opt.applyToWrite(&wr.writeOptions); err != nil {
			return nil, err
		}
	}
	var err error
	if wr.kind, err = w.m.kinds.of(obj); err != nil {
		return nil, err
	}
	target, targetKind := obj, wr.kind
	if wr.subresource.name != "" {
		target = wr.subresource.of
		if targetKind, err = w.m.kinds.of(target); err != nil {
			return nil, err
		}
	}
	if target.GetName() == "" && (call != "Create" || wr.subresource.name != "") { // a review needs none
		return nil, fmt.Errorf("%s of a %s without a name; set metadata.name", call, targetKind.Kind)
	}
	if wr.Resource, err = w.m.wire.Resolve(ctx, targetKind); err != nil {
		return nil, err
	}
	if wr.Key, err = cache.Locate(wr.Resource, KeyOf(target)); err != nil {
		return nil, err
	}
	wr.Namespace, wr.Name, wr.Subresource = wr.Key.Namespace, wr.Key.Name, wr.subresource.name
	wr.ContentType, wr.DryRun, wr.Query = runtime.ContentTypeJSON, wr.dryRun, url.Values{}
	if call != "Delete" {
		wr.Query.Set("fieldManager", w.m.opts.Name)
	}
	if wr.dryRun {
		wr.Query.Set("dryRun", metav1.DryRunAll)
	}
	return wr, nil
}

// encodeWhole makes the whole object the body.
func (wr *write) encodeWhole() (err error) {
	if cache.IsMetadata(wr.obj) {
		return fmt.Errorf("%s would send a %s with nothing but metadata; use Edit, Patch or Apply, or a whole object", wr.call, wr.kind.Kind)
	}
	body := patch.ShallowCopy(wr.obj)
	body.GetObjectKind().SetGroupVersionKind(wr.kind)
	body.SetNamespace(wr.Key.Namespace)
	body.SetName(wr.Key.Name)
	if of := wr.subresource.of; of != nil && body.GetUID() == "" && wr.Subresource == "binding" {
		body.SetUID(of.GetUID()) // so that it cannot bind a later Pod of the same name
	}
	wr.Body, err = json.Marshal(body)
	return err
}

// send makes the request, and fills the object from the reply.
func (w writer) send(ctx context.Context, wr *write) error {
	wr.Guard = w.guard
	record := w.describe(wr)
	if w.pass != nil {
		if err := w.pass.checkOwnership(ctx, wr, record); err != nil {
			return err
		}
		wr.Tracker = w.pass.run
		w.pass.hide(wr.obj)
	}
	reply, err := w.exchange(ctx, wr, &record)
	if err != nil {
		return err
	}
	if reply.Status != nil || wr.Method == http.MethodDelete {
		if !wr.DryRun {
			w.pass.wrote(wr.Resource.Kind.GroupKind(), wr.Key, nil)
		}
		return nil
	}
	fresh, err := w.m.cache.Decode(reply.Object, wr.kind, wr.obj)
	if err != nil {
		return fmt.Errorf("%s was written, but the reply cannot be read: %w", wr.target(), err)
	}
	if !wr.DryRun {
		w.pass.wrote(wr.Resource.Kind.GroupKind(), wr.Key, fresh.(Object))
	}
	return w.fill(wr, fresh.(Object))
}

// fill makes the write's object equal to fresh. A pass's own object keeps its unsaved status.
func (w writer) fill(wr *write, fresh Object) error {
	if w.pass != nil && w.pass.subject != nil && w.pass.subject.obj == wr.obj {
		if err := w.pass.subject.rebase(fresh, !wr.DryRun); err != nil {
			return err
		}
	}
	overwrite(wr.obj, fresh)
	return nil
}

func (wr *write) target() string { return owner.Describe(wr.Resource.Kind.Kind, wr.Key) }

func (w writer) update(ctx context.Context, obj Object, opts []WriteOption) error {
	wr, err := w.plan(ctx, "Update", obj, opts)
	if err != nil {
		return err
	}
	wr.Method, wr.Precondition = http.MethodPut, obj.GetResourceVersion()
	if err := wr.encodeWhole(); err != nil {
		return err
	}
	return w.send(ctx, wr)
}

func (w writer) patch(ctx context.Context, obj Object, patchType types.PatchType, patch []byte, opts []WriteOption) error {
	wr, err := w.plan(ctx, "Patch", obj, opts)
	if err != nil {
		return err
	}
	wr.Method, wr.ContentType, wr.Body = http.MethodPatch, string(patchType), patch
	return w.send(ctx, wr)
}

// mergePatch sends changes, on the condition that the object is at resourceVersion.
func (w writer) mergePatch(ctx context.Context, wr *write, changes map[string]any, resourceVersion string) (err error) {
	metadata, _ := changes["metadata"].(map[string]any)
	if metadata == nil {
		metadata = map[string]any{}
	}
	metadata["resourceVersion"], changes["metadata"] = resourceVersion, metadata
	wr.Method, wr.ContentType, wr.Precondition = http.MethodPatch, string(types.MergePatchType), resourceVersion
	if wr.Body, err = json.Marshal(changes); err != nil {
		return err
	}
	return w.send(ctx, wr)
}

func (w writer) apply(ctx context.Context, obj Object, opts []WriteOption) error {
	wr, err := w.plan(ctx, "Apply", obj, opts)
	if err != nil {
		return err
	}
	intent, err := apply.Intent(obj, wr.kind)
	if err != nil {
		return err
	}
	intent.SetNamespace(wr.Key.Namespace)
	intent.SetName(wr.Key.Name)
	return w.sendApply(ctx, wr, intent)
}

func (w writer) sendApply(ctx context.Context, wr *write, intent Object) (err error) {
	wr.Method, wr.ContentType, wr.Precondition = http.MethodPatch, string(types.ApplyYAMLPatchType), intent.GetResourceVersion()
	if wr.force {
		wr.Query.Set("force", "true")
	}
	if wr.Body, err = json.Marshal(intent); err != nil {
		return err
	}
	return w.send(ctx, wr)
}

func (w writer) delete(ctx context.Context, obj Object, opts []WriteOption) error {
	wr, err := w.plan(ctx, "Delete", obj, opts)
	if err != nil {
		return err
	}
	options := metav1.DeleteOptions{
		TypeMeta:           metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		PropagationPolicy:  new(cmp.Or(wr.propagation, metav1.DeletePropagationBackground)),
		GracePeriodSeconds: wr.gracePeriod,
		Preconditions:      &metav1.Preconditions{},
		DryRun:             wr.Query["dryRun"], // with a body, the server ignores the query
	}
	if uid := obj.GetUID(); uid != "" {
		options.Preconditions.UID = &uid
	}
	if wr.ifUnchanged {
		if obj.GetResourceVersion() == "" {
			return fmt.Errorf("IfUnchanged needs a resourceVersion; pass %s as it was read", wr.target())
		}
		options.Preconditions.ResourceVersion = new(obj.GetResourceVersion())
	}
	wr.Method = http.MethodDelete
	if wr.Body, err = json.Marshal(options); err != nil {
		return err
	}
	return w.send(ctx, wr)
}

// readLive reads the write's object from the server, as a value of its Go type.
func (w writer) readLive(ctx context.Context, wr *write) (Object, error) {
	obj, err := w.m.cache.Get(ctx, cache.Read{Kind: wr.Resource.Kind, Like: wr.obj, Live: true, Subresource: wr.Subresource}, wr.Key)
	if err != nil {
		return nil, err
	}
	w.pass.hide(obj)
	return obj.(Object), nil
}

// stale returns the conflict of a write that was based on old data.
func stale(resource wire.Resource, key Key, format string, args ...any) error {
	return apierrors.NewConflict(resource.GroupResource(), key.Name, fmt.Errorf(format, args...))
}
