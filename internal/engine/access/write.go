package access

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
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/patch"
)

// DeleteAllOf is the Call of a deletion whose object has a namespace and no name.
const DeleteAllOf = "DeleteAllOf"

// WriteOptions are the options for one write.
type WriteOptions struct {
	Call            string // the method that errors and records name, such as "Edit"
	Subresource     Subresource
	FieldManager    string // if empty, the Client's Operator, or for an apply its Applier
	FieldValidation string // if empty, the server's default
	DryRun          bool
	// Probe is a dry run by which the runtime asks the server what it would do.
	// A Client in a dry run does not report it as a change.
	Probe       bool
	Force       bool
	IfUnchanged bool
	Propagation metav1.DeletionPropagation
	GracePeriod *int64
	Err         error // of an option that does not apply; the write fails with it
}

// A Write is one request: planned, then sent.
type Write struct {
	cache.Write
	Options WriteOptions
	Object  object.Object           // is filled from the reply
	Kind    schema.GroupVersionKind // of Object, which for a subresource may not be the resource's

	Record explain.Written // of the latest attempt
	Reply  wire.Object     // of the latest attempt; no Data unless it returned an object
}

// Plan works out where a write of obj goes.
func (c *Client) Plan(ctx context.Context, obj object.Object, o WriteOptions) (_ *Write, err error) {
	if o.Err != nil {
		return nil, o.Err
	}
	wr := &Write{Object: obj, Options: o}
	if wr.Kind, err = c.Cluster.Kinds.Of(obj); err != nil {
		return nil, err
	}
	target, targetKind := obj, wr.Kind
	if o.Subresource.Name != "" {
		target = o.Subresource.Of
		if targetKind, err = c.Cluster.Kinds.Of(target); err != nil {
			return nil, err
		}
	}
	if target.GetName() == "" && o.Call != DeleteAllOf && (o.Call != "Create" || o.Subresource.Name != "") { // a review needs none
		return nil, fmt.Errorf("%s of a %s without a name; set metadata.name", o.Call, targetKind.Kind)
	}
	if wr.Resource, err = c.Cluster.Wire.Resolve(ctx, targetKind); err != nil {
		return nil, err
	}
	if wr.Key, err = cache.Locate(wr.Resource, object.KeyOf(target)); err != nil {
		return nil, err
	}
	wr.Namespace, wr.Name, wr.Subresource = wr.Key.Namespace, wr.Key.Name, o.Subresource.Name
	wr.ContentType, wr.DryRun, wr.Query = runtime.ContentTypeJSON, o.DryRun || o.Probe || c.DryRun, url.Values{}
	if o.Call != "Delete" && o.Call != DeleteAllOf {
		wr.Query.Set("fieldManager", cmp.Or(o.FieldManager, c.Operator))
	}
	if o.FieldValidation != "" {
		wr.Query.Set("fieldValidation", o.FieldValidation)
	}
	if wr.DryRun {
		wr.Query.Set("dryRun", metav1.DryRunAll)
	}
	return wr, nil
}

// encodeWhole makes the whole object the body.
func (wr *Write) encodeWhole() (err error) {
	if cache.IsMetadata(wr.Object) {
		return fmt.Errorf("%s would send a %s with nothing but metadata; use Edit, Patch or Apply, or a whole object", wr.Options.Call, wr.Kind.Kind)
	}
	wr.Body, err = json.Marshal(wr.whole())
	return err
}

// whole returns the object with its kind and its key.
func (wr *Write) whole() object.Object {
	body := patch.ShallowCopy(wr.Object)
	body.GetObjectKind().SetGroupVersionKind(wr.Kind)
	body.SetNamespace(wr.Key.Namespace)
	body.SetName(wr.Key.Name)
	if body.GetUID() == "" && wr.Subresource == "binding" {
		body.SetUID(wr.Options.Subresource.Of.GetUID()) // so that it cannot bind a later Pod of the same name
	}
	return body
}

// send makes the request, and fills the object from the reply.
func (c *Client) send(ctx context.Context, wr *Write) error {
	fresh, err := c.request(ctx, wr)
	if fresh == nil {
		return err
	}
	return c.fill(wr, fresh)
}

// request makes the request, and returns the object in the reply, if it has one.
func (c *Client) request(ctx context.Context, wr *Write) (fresh object.Object, err error) {
	wr.Guard, wr.Record, wr.Reply = c.Fence, c.describe(wr), wire.Object{}
	if err := c.Caller.BeginWrite(ctx, wr); err != nil {
		return nil, err
	}
	defer func() { c.Caller.EndWrite(wr, fresh) }()
	reply, err := c.exchange(ctx, wr)
	if err != nil || reply.Status != nil || wr.Method == http.MethodDelete {
		return nil, err
	}
	wr.Reply = reply.Object
	decoded, err := c.Cluster.Cache.Decode(reply.Object, wr.Kind, wr.Object)
	if err != nil {
		return nil, fmt.Errorf("%s was written, but the reply cannot be read: %w", wr.Target(), err)
	}
	return decoded.(object.Object), nil
}

// fill makes the write's object equal to fresh.
func (c *Client) fill(wr *Write, fresh object.Object) error {
	if err := c.Caller.Refill(wr.Object, fresh, !wr.DryRun); err != nil {
		return err
	}
	object.Overwrite(wr.Object, fresh)
	return nil
}

// Target names the object that is written, as messages do.
func (wr *Write) Target() string { return object.Describe(wr.Resource.Kind.Kind, wr.Key) }

// Patch sends patch as it is.
func (c *Client) Patch(ctx context.Context, obj object.Object, patchType types.PatchType, patch []byte, o WriteOptions) error {
	wr, err := c.Plan(ctx, obj, o)
	if err != nil {
		return err
	}
	wr.Method, wr.ContentType, wr.Body = http.MethodPatch, string(patchType), patch
	if o.Force {
		wr.Query.Set("force", "true")
	}
	if patchType == types.ApplyYAMLPatchType {
		return c.apply(ctx, wr)
	}
	return c.send(ctx, wr)
}

// SendPatch sends body as it is. resourceVersion is the one that body makes a condition, if any.
func (c *Client) SendPatch(ctx context.Context, wr *Write, patchType types.PatchType, body []byte, resourceVersion string) error {
	wr.Method, wr.ContentType, wr.Body, wr.Precondition = http.MethodPatch, string(patchType), body, resourceVersion
	if wr.Options.Force {
		wr.Query.Set("force", "true")
	}
	return c.send(ctx, wr)
}

// SendMergePatch sends changes, which it alters, on the condition that the object is at resourceVersion.
func (c *Client) SendMergePatch(ctx context.Context, wr *Write, changes patch.Object, resourceVersion string) (err error) {
	metadata, _ := changes["metadata"].(patch.Object)
	if metadata == nil {
		metadata = patch.Object{}
	}
	metadata["resourceVersion"], changes["metadata"] = resourceVersion, metadata
	wr.Method, wr.ContentType, wr.Precondition = http.MethodPatch, string(types.MergePatchType), resourceVersion
	if wr.Body, err = json.Marshal(changes); err != nil {
		return err
	}
	return c.send(ctx, wr)
}

// Delete deletes the object that obj names, and only that very one if obj has a UID.
func (c *Client) Delete(ctx context.Context, obj object.Object, o WriteOptions) error {
	wr, err := c.Plan(ctx, obj, o)
	if err != nil {
		return err
	}
	options := metav1.DeleteOptions{
		PropagationPolicy:  new(cmp.Or(o.Propagation, metav1.DeletePropagationBackground)),
		GracePeriodSeconds: o.GracePeriod,
		Preconditions:      &metav1.Preconditions{},
	}
	if uid := obj.GetUID(); uid != "" {
		options.Preconditions.UID = &uid
	}
	if o.IfUnchanged {
		if obj.GetResourceVersion() == "" {
			return fmt.Errorf("IfUnchanged needs a resourceVersion; pass %s as it was read", wr.Target())
		}
		options.Preconditions.ResourceVersion = new(obj.GetResourceVersion())
	}
	return c.SendDelete(ctx, wr, options)
}

// SendDelete sends options as they are, except that the write says whether it is a dry run.
func (c *Client) SendDelete(ctx context.Context, wr *Write, options metav1.DeleteOptions) (err error) {
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	options.DryRun = wr.Query["dryRun"] // with a body, the server ignores the query
	wr.Method = http.MethodDelete
	if wr.Body, err = json.Marshal(options); err != nil {
		return err
	}
	return c.send(ctx, wr)
}

// readLive reads the write's object from the server, as a value of its Go type.
func (c *Client) readLive(ctx context.Context, wr *Write) (object.Object, error) {
	obj, err := c.Cluster.Cache.Get(ctx, cache.Read{Kind: wr.Resource.Kind, Like: wr.Object, Live: true, Subresource: wr.Subresource}, wr.Key)
	if err != nil {
		return nil, err
	}
	c.Caller.Secrets().Add(obj)
	return obj.(object.Object), nil
}

// Stale returns the conflict of a write that was based on old data.
func Stale(resource wire.Resource, key object.Key, format string, args ...any) error {
	return apierrors.NewConflict(resource.GroupResource(), key.Name, fmt.Errorf(format, args...))
}
