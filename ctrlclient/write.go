package ctrlclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/access"
)

func (a *adapter) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return a.create(ctx, obj, access.Subresource{}, new(client.CreateOptions).ApplyOptions(opts))
}

func (a *adapter) create(ctx context.Context, obj client.Object, to access.Subresource, o *client.CreateOptions) error {
	return a.with(obj, func(obj object.Object) error {
		return a.access.Create(ctx, obj, access.WriteOptions{
			Call: "Create", Subresource: to, DryRun: len(o.DryRun) > 0, FieldManager: o.FieldManager, FieldValidation: o.FieldValidation,
		})
	})
}

func (a *adapter) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return a.update(ctx, obj, access.Subresource{}, new(client.UpdateOptions).ApplyOptions(opts))
}

func (a *adapter) update(ctx context.Context, obj client.Object, to access.Subresource, o *client.UpdateOptions) error {
	return a.with(obj, func(obj object.Object) error {
		return a.access.Update(ctx, obj, access.WriteOptions{
			Call: "Update", Subresource: to, DryRun: len(o.DryRun) > 0, FieldManager: o.FieldManager, FieldValidation: o.FieldValidation,
		})
	})
}

func (a *adapter) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return a.patch(ctx, obj, patch, access.Subresource{}, new(client.PatchOptions).ApplyOptions(opts))
}

func (a *adapter) patch(ctx context.Context, obj client.Object, patch client.Patch, to access.Subresource, o *client.PatchOptions) error {
	if patch == nil {
		return errors.New("the patch is nil; pass one such as client.MergeFrom(before)")
	}
	return a.with(obj, func(form object.Object) error {
		data, err := patch.Data(obj)
		if err != nil {
			return err
		}
		return a.access.Patch(ctx, form, patch.Type(), data, patching("Patch", to, o.AsPatchOptions()))
	})
}

func patching(call string, to access.Subresource, o *metav1.PatchOptions) access.WriteOptions {
	return access.WriteOptions{
		Call: call, Subresource: to, DryRun: len(o.DryRun) > 0, Force: ptr.Deref(o.Force, false), FieldManager: o.FieldManager, FieldValidation: o.FieldValidation,
	}
}

func (a *adapter) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return a.apply(ctx, config, config, access.Subresource{}, new(client.ApplyOptions).ApplyOptions(opts))
}

// apply sends body, and decodes the reply into config.
func (a *adapter) apply(ctx context.Context, config, body runtime.ApplyConfiguration, to access.Subresource, o *client.ApplyOptions) error {
	obj, data, err := contentOf(body)
	if err != nil {
		return err
	}
	return a.with(obj, func(obj object.Object) error {
		if err := a.access.Patch(ctx, obj, types.ApplyYAMLPatchType, data, patching("Apply", to, o.AsPatchOptions())); err != nil {
			return err
		}
		reply, err := json.Marshal(obj)
		if err != nil {
			return err
		}
		return utiljson.Unmarshal(reply, config)
	})
}

// contentOf returns an apply configuration as an object, and as JSON.
func contentOf(config runtime.ApplyConfiguration) (obj *unstructured.Unstructured, data []byte, err error) {
	obj = &unstructured.Unstructured{}
	if data, err = json.Marshal(config); err == nil {
		err = utiljson.Unmarshal(data, &obj.Object)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("encoding the %T: %w", config, err)
	}
	return obj, data, nil
}

func (a *adapter) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	o := new(client.DeleteOptions).ApplyOptions(opts)
	return a.with(obj, func(obj object.Object) error {
		wr, err := a.access.Plan(ctx, obj, access.WriteOptions{Call: "Delete", DryRun: len(o.DryRun) > 0})
		if err != nil {
			return err
		}
		return a.access.SendDelete(ctx, wr, *o.AsDeleteOptions())
	})
}

func (a *adapter) DeleteAllOf(ctx context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	o := new(client.DeleteAllOfOptions).ApplyOptions(opts)
	kind, err := a.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	q, err := selection(&o.ListOptions)
	if err != nil {
		return err
	}
	resource, err := a.access.Cluster.Wire.Resolve(ctx, kind)
	if err != nil {
		return err
	}
	if resource.Namespaced && q.Namespace == "" {
		refusal := apierrors.NewMethodNotSupported(resource.GroupResource(), "deletecollection")
		refusal.ErrStatus.Message = fmt.Sprintf("DeleteAllOf works in one namespace, and %s is namespaced; pass client.InNamespace", kind.Kind)
		return refusal
	}
	collection := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: q.Namespace}}
	collection.SetGroupVersionKind(kind)
	wr, err := a.access.Plan(ctx, collection, access.WriteOptions{Call: access.DeleteAllOf, DryRun: len(o.DryRun) > 0})
	if err != nil {
		return err
	}
	set := func(parameter, value string) {
		if value != "" {
			wr.Query.Set(parameter, value)
		}
	}
	if q.Labels != nil {
		if _, selectable := q.Labels.Requirements(); !selectable {
			return nil // it selects nothing, and its text would select everything
		}
		set("labelSelector", q.Labels.String())
	}
	terms := make([]string, len(q.Fields))
	for i, t := range q.Fields {
		terms[i] = t.String()
	}
	set("fieldSelector", strings.Join(terms, ","))
	raw := o.AsListOptions()
	set("continue", raw.Continue)
	set("resourceVersion", raw.ResourceVersion)
	set("resourceVersionMatch", string(raw.ResourceVersionMatch))
	if raw.Limit > 0 {
		set("limit", fmt.Sprint(raw.Limit))
	}
	return a.access.SendDelete(ctx, wr, *o.AsDeleteOptions())
}
