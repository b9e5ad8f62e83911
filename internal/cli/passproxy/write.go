package passproxy

import (
	"context"
	"encoding/json"
	"net/http"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// Operator SDK's annotations, for an object that an owner reference cannot link to its owner.
const (
	ownerAnnotation     = "operator-sdk/primary-resource"
	ownerKindAnnotation = "operator-sdk/primary-resource-type"
)

func (x *Proxy) create(ctx context.Context, q *request) (*unstructured.Unstructured, error) {
	obj, err := q.object()
	if err != nil {
		return nil, err
	}
	stored := q.subresource == "" && (obj.GetName() != "" || obj.GetGenerateName() != "") // a review is not
	if stored {
		x.tie(q, obj)
	}
	if err := x.client.Create(ctx, obj, q.options("Create")); err != nil {
		return nil, err
	}
	if q.name = obj.GetName(); stored {
		x.follow(ctx, q)
	}
	return obj, nil
}

// follow makes a later change to what the program wrote earn a pass, though it may never have read it.
func (x *Proxy) follow(ctx context.Context, q *request) {
	if x.options.Tracks(q.resource) && q.subresource == "" {
		_, _ = x.get(ctx, q, "", true) // the pass has noted a failure, and the write has succeeded
	}
}

// change makes a PUT or a PATCH. One that names no resourceVersion is given the latest, again after
// each conflict. That proves that its reply has nobody else's change in it, so it earns no further pass.
func (x *Proxy) change(ctx context.Context, q *request) (obj *unstructured.Unstructured, err error) {
	for attempt := range access.MaxConflicts + 1 {
		live, unread := x.get(ctx, q, "", false)
		if unread != nil && !apierrors.IsNotFound(unread) && !apierrors.IsForbidden(unread) {
			return nil, unread
		}
		b := basis{tie: q.subresource == "" && (apierrors.IsNotFound(unread) || live != nil && x.isTied(live))}
		if live != nil && attempt < access.MaxConflicts {
			b.version = live.GetResourceVersion()
		}
		var pinned bool
		if q.method == http.MethodPut {
			obj, pinned, err = x.put(ctx, q, b)
		} else {
			obj, pinned, err = x.patch(ctx, q, b)
		}
		if !pinned || !apierrors.IsConflict(err) || apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
			break
		}
	}
	if err == nil {
		x.follow(ctx, q)
	}
	return obj, err
}

// A basis is what a change takes from the object as it is.
type basis struct {
	version string // empty: none
	tie     bool   // it is absent, or has a tie that replacing it would cut
}

// pin gives obj the version, unless it names one.
func (b basis) pin(obj *unstructured.Unstructured) bool {
	if obj.GetResourceVersion() != "" || b.version == "" {
		return false
	}
	obj.SetResourceVersion(b.version)
	return true
}

func (x *Proxy) put(ctx context.Context, q *request, b basis) (obj *unstructured.Unstructured, pinned bool, err error) {
	if obj, err = q.object(); err != nil {
		return nil, false, err
	}
	if b.tie {
		x.tie(q, obj)
	}
	pinned = b.pin(obj)
	return obj, pinned, x.client.Update(ctx, obj, q.options("Update"))
}

func (x *Proxy) patch(ctx context.Context, q *request, b basis) (obj *unstructured.Unstructured, pinned bool, err error) {
	var body any
	call, patchType, changes := "Patch", types.PatchType(q.contentType), &unstructured.Unstructured{}
	switch patchType {
	case types.JSONPatchType:
		var steps []map[string]any
		if err = q.decode(&steps); b.pin(changes) {
			pinned, steps = true, append([]map[string]any{{"op": "replace", "path": "/metadata/resourceVersion", "value": b.version}}, steps...)
		}
		body = steps
	case types.ApplyYAMLPatchType:
		if changes, err = q.object(); err != nil {
			return nil, false, err
		}
		if call = "Apply"; b.tie {
			x.tie(q, changes)
		}
		pinned = b.pin(changes)
		body = changes.Object
	default: // it cannot create, and one that sets the owner references means just those
		err = q.decode(&changes.Object)
		pinned = b.pin(changes)
		body = changes.Object
	}
	if err != nil {
		return nil, false, err
	}
	if obj = q.target(); q.subresource == "scale" {
		obj.SetGroupVersionKind(autoscalingv1.SchemeGroupVersion.WithKind("Scale"))
	}
	wr, err := x.client.Plan(ctx, obj, q.options(call))
	if err != nil {
		return nil, false, err
	}
	data, _ := json.Marshal(body) // it was decoded from JSON
	return obj, pinned, x.client.SendPatch(ctx, wr, patchType, data, changes.GetResourceVersion())
}

func (x *Proxy) delete(ctx context.Context, q *request) error {
	if q.subresource != "" {
		return apierrors.NewMethodNotSupported(q.resource.GroupResource(), q.method)
	}
	var options metav1.DeleteOptions
	if len(q.body) > 0 {
		if err := q.decode(&options); err != nil {
			return err
		}
	} else if err := metav1.Convert_url_Values_To_v1_DeleteOptions(&q.query, &options, nil); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	o := q.options("Delete")
	o.DryRun = o.DryRun || len(options.DryRun) > 0
	var doomed []unstructured.Unstructured // as far as the operator may read
	if q.name == "" {
		o.Call = access.DeleteAllOf
		if list, err := x.list(ctx, q); err == nil {
			doomed = list.Items
		}
	} else if live, err := x.get(ctx, q, "", false); err == nil {
		doomed = append(doomed, *live)
	}
	wr, err := x.client.Plan(ctx, q.target(), o)
	if err != nil {
		return err
	}
	for _, selector := range []string{"labelSelector", "fieldSelector"} {
		if q.query.Has(selector) {
			wr.Query[selector] = q.query[selector]
		}
	}
	if err := x.client.SendDelete(ctx, wr, options); err != nil || wr.DryRun {
		return err
	}
	for _, obj := range doomed {
		x.pass.Run.Deleted(obj.GetUID())
	}
	return nil
}

// tie gives obj its owner as Operator SDK does. The reference is not a controller's, so obj may have another.
func (x *Proxy) tie(q *request, obj *unstructured.Unstructured) {
	o := x.pass.Primary.Owner
	switch {
	case !x.options.Own || x.isTied(obj):
	case o.CanReference(obj):
		if q.resource.Kind.GroupKind() != x.pass.Primary.Kind.GroupKind() || obj.GetName() != o.Name {
			obj.SetOwnerReferences(append(obj.GetOwnerReferences(), metav1.OwnerReference{APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.UID}))
		}
	default:
		metadata, _ := obj.Object["metadata"].(map[string]any)
		if metadata["annotations"] == nil {
			delete(metadata, "annotations")
		}
		for key, value := range x.annotations() {
			_ = unstructured.SetNestedField(obj.Object, value, "metadata", "annotations", key) // the server refuses annotations that are no map
		}
	}
}

func (x *Proxy) isTied(obj *unstructured.Unstructured) bool {
	has, want := obj.GetAnnotations(), x.annotations()
	if o := x.pass.Primary.Owner; o.CanReference(obj) {
		return owner.Refers(obj, o.UID)
	}
	return has[ownerAnnotation] == want[ownerAnnotation] && has[ownerKindAnnotation] == want[ownerKindAnnotation]
}

func (x *Proxy) annotations() map[string]string {
	o := x.pass.Primary
	return map[string]string{ownerAnnotation: o.Owner.Namespace + "/" + o.Owner.Name, ownerKindAnnotation: o.Kind.GroupKind().String()}
}
