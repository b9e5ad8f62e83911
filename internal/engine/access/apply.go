package access

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/patch"
)

// Apply sends the fields that obj sets as a server-side apply.
func (c *Client) Apply(ctx context.Context, obj object.Object, o WriteOptions) error {
	wr, err := c.Plan(ctx, obj, o)
	if err != nil {
		return err
	}
	body, err := intent.Fields(obj, wr.Kind)
	if err != nil {
		return err
	}
	body.SetNamespace(wr.Key.Namespace)
	body.SetName(wr.Key.Name)
	if err := wr.encodeApply(body); err != nil {
		return err
	}
	return c.apply(ctx, wr)
}

// SendApply sends body as a server-side apply, under its resourceVersion if it has one.
func (c *Client) SendApply(ctx context.Context, wr *Write, body *unstructured.Unstructured) error {
	if err := wr.encodeApply(body); err != nil {
		return err
	}
	return c.send(ctx, wr)
}

func (wr *Write) encodeApply(body *unstructured.Unstructured) (err error) {
	wr.Method, wr.ContentType, wr.Precondition = http.MethodPatch, string(types.ApplyYAMLPatchType), body.GetResourceVersion()
	if wr.Options.Force {
		wr.Query.Set("force", "true")
	}
	// An apply fails for an unknown field in any case. Validation only has the server parse it again, for repeated keys.
	wr.Query.Set("fieldValidation", metav1.FieldValidationIgnore)
	wr.Body, err = json.Marshal(body.Object)
	return err
}

// apply sends a user's apply under the caller's own field manager. A subresource
// such as scale has one field, which its writers cannot share anyway.
func (c *Client) apply(ctx context.Context, wr *Write) error {
	if wr.Options.FieldManager != "" || c.Applier == nil || c.Applier() == "" || !wr.ReturnsObject() {
		return c.send(ctx, wr)
	}
	a := application{c, *wr, c.Operator + managerSeparator + c.Applier()}
	fresh, err := a.run(ctx)
	if fresh == nil {
		return err
	}
	return c.fill(wr, fresh)
}

// An application is one apply under a caller's own field manager.
//
// The caller's earlier applies may be under the operator's name, the common manager.
// Those fields are taken over, or the ones that it stops setting would stay for ever.
// The sign of them is a field that both managers set. That lasts until the final request,
// so after a failure the next apply finishes the work. No request needs a verb but patch.
type application struct {
	*Client
	write   Write
	manager string
}

func (a application) run(ctx context.Context) (object.Object, error) {
	fresh, err := a.as(ctx, a.manager, false) // force would remove the sign
	switch {
	case slices.Contains(conflictingManagers(err), a.Operator), apierrors.IsInvalid(err) && a.isFirst(ctx):
		// The common manager's values are in the way, so change them under its name.
		if fresh, err = a.prevail(ctx, a.Operator); fresh == nil || a.write.DryRun {
			return fresh, err
		}
		if err := a.followVersion(fresh); err != nil {
			return nil, err
		}
		fresh, err = a.prevail(ctx, a.manager)
	case a.mayForce(err):
		fresh, err = a.as(ctx, a.manager, true)
	}
	switch {
	case fresh == nil || !continues(a.fieldsOf(fresh, a.manager), a.fieldsOf(fresh, a.Operator)):
		return fresh, err
	case a.write.DryRun: // which shows what would be removed
		return a.prevail(ctx, a.Operator)
	}
	return a.releaseCommon(ctx, fresh)
}

// as makes the request under manager.
func (a application) as(ctx context.Context, manager string, force bool) (object.Object, error) {
	wr := a.write
	wr.Query = maps.Clone(wr.Query)
	wr.Query.Set("fieldManager", manager)
	if wr.Query.Del("force"); force {
		wr.Query.Set("force", "true")
	}
	return a.request(ctx, &wr)
}

// prevail makes the request under manager, and again by force if it may.
func (a application) prevail(ctx context.Context, manager string) (object.Object, error) {
	fresh, err := a.as(ctx, manager, false)
	if a.mayForce(err) {
		return a.as(ctx, manager, true)
	}
	return fresh, err
}

// mayForce reports whether err is a conflict that the user's Force overrides, or one within the operator.
func (a application) mayForce(err error) bool {
	managers := conflictingManagers(err)
	return len(managers) > 0 && (a.write.Options.Force || !slices.ContainsFunc(managers, a.isForeign))
}

// isFirst reports whether the common manager has applied to the object, and the caller never has.
func (a application) isFirst(ctx context.Context) bool {
	wr := a.write
	wr.Query = maps.Clone(wr.Query)
	wr.Query.Del("force")
	wr.Query.Set("dryRun", "All")
	wr.ContentType, wr.Body, wr.Precondition, wr.DryRun, wr.Options.Probe = string(types.MergePatchType), []byte("{}"), "", true, true
	live, _ := a.request(ctx, &wr) // if it fails, the apply's own error stands
	return live != nil && a.fieldsOf(live, a.Operator) != nil && a.fieldsOf(live, a.manager) == nil
}

// followVersion moves the body's resourceVersion, if it has one, on to that of the write's own reply.
func (a *application) followVersion(reply object.Object) error {
	var body unstructured.Unstructured
	if err := utilyaml.Unmarshal(a.write.Body, &body.Object); err != nil || body.GetResourceVersion() == "" {
		return err
	}
	body.SetResourceVersion(reply.GetResourceVersion())
	return a.write.encodeApply(&body)
}

// releaseCommon applies nothing as the common manager, which removes the fields that only it has.
func (a application) releaseCommon(ctx context.Context, live object.Object) (object.Object, error) {
	nothing := &unstructured.Unstructured{Object: patch.Object{}}
	nothing.SetGroupVersionKind(a.write.Kind)
	nothing.SetNamespace(a.write.Key.Namespace)
	nothing.SetName(a.write.Key.Name)
	nothing.SetUID(live.GetUID()) // so that it cannot create the object
	if err := a.write.encodeApply(nothing); err != nil {
		return nil, err
	}
	return a.as(ctx, a.Operator, false)
}
