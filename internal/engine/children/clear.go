package children

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/patch"
)

var services = schema.GroupKind{Kind: "Service"}

// A rehearsal tries out the patch that makes a change, in dry runs.
type rehearsal struct {
	*intent.Comparison
	send func(changes patch.Object) (result patch.Object, err error)

	result  patch.Object // of the latest try; nil unless it was accepted
	refusal error        // of the first try that failed validation
}

// try is an intent.Trial. A denial is left for the real write to meet.
func (r *rehearsal) try(edit intent.Edit) (_ []metav1.StatusCause, err error) {
	r.result, err = r.send(r.Patch(edit))
	causes := validationCauses(err)
	if causes != nil && r.refusal == nil {
		r.refusal = err
	}
	if causes != nil || isDenial(err) {
		return causes, nil
	}
	return nil, err
}

// dropDefaults lets a dropped object go whole if all that others hold in it is what the server would fill in.
func (r *rehearsal) dropDefaults() error {
	for _, f := range r.Partial {
		result, err := r.send(r.Patch(intent.Edit{f: f.OwnPart()}))
		switch {
		case err == nil && reflect.DeepEqual(f.In(result), f.Live()):
			r.Unwanted = append(r.Unwanted, f)
		case err != nil && !isRefusal(err):
			return err
		}
	}
	return nil
}

// clear makes a change that an apply cannot make alone, since that removes only fields that nobody
// else holds. One patch makes all of it, so that a workload rolls once, and an apply then claims the fields.
func (e *ensuring) clear(ctx context.Context, c *change) error {
	whole, err := e.readVersion(ctx, c.live, cache.Read{Live: true, Whole: true}) // a patch replaces lists, so it needs every field
	if err != nil {
		return err
	}
	history := c.History
	if len(history.Entries) == 0 { // a new object's managedFields show how lists are keyed
		fresh, err := e.tryFresh(ctx, c.intent)
		if err != nil {
			return err
		}
		history.Entries = fresh.GetManagedFields()
	}
	r := &rehearsal{Comparison: intent.Compare(c.intent, whole, history), send: func(changes patch.Object) (patch.Object, error) {
		result := &unstructured.Unstructured{}
		wr, err := e.plan(ctx, result, access.WriteOptions{Probe: true})
		if err == nil {
			wr.Whole = true
			err = e.Client.SendMergePatch(ctx, wr, changes, whole.GetResourceVersion())
		}
		return result.Object, err
	}}
	if e.staysHeadless(c.intent, r.Unwanted) {
		return e.cannotChange(ctx, c, fmt.Errorf("spec.clusterIP: a Service that is headless stays so, and cannot stop being %q", corev1.ClusterIPNone))
	}
	if err := r.dropDefaults(); err != nil {
		return refusal(err)
	}
	edit, causes, err := e.freshValues(ctx, c.intent, r)
	if err == nil && causes != nil {
		edit, causes, err = r.ClearClashes(edit, causes, r.try)
	}
	switch {
	case err != nil:
		return refusal(err)
	case causes != nil:
		return e.cannotChange(ctx, c, r.refusal)
	case c.stamped && c.Applied() && !c.Disown && r.result != nil && r.Same(r.result):
		e.accept(c)
		return nil
	}
	wr, err := e.plan(ctx, e.child, access.WriteOptions{})
	if err != nil {
		return err
	}
	if err := e.Client.SendMergePatch(ctx, wr, r.Patch(edit), whole.GetResourceVersion()); err != nil {
		return refusal(err)
	}
	if e.wrote = true; wr.DryRun {
		return nil
	}
	return refusal(e.applyTo(ctx, c.intent, e.child))
}

// freshValues tries the change, and returns the edit that leaves the unwanted fields as a fresh create
// would, with the causes for which the server refuses that. Mostly it is enough to remove them. But
// on an update the server keeps some old values, and leaves out defaults that it gives to a new object.
func (e *ensuring) freshValues(ctx context.Context, in *intent.Intent, r *rehearsal) (intent.Edit, []metav1.StatusCause, error) {
	causes, err := r.try(nil)
	suspects := slices.DeleteFunc(slices.Clone(r.Unwanted), func(f *intent.Field) bool {
		return e.isAllocated(f) || causes == nil && !reflect.DeepEqual(f.In(r.result), f.Live())
	})
	if err != nil || len(suspects) == 0 {
		return nil, causes, err
	}
	fresh, err := e.tryFresh(ctx, in)
	if err != nil {
		return nil, causes, err
	}
	edit := intent.Edit{}
	for _, f := range suspects {
		// After a refusal, keep what a new object would have anyway. Otherwise undo what the server kept.
		if value := f.In(fresh.Object); value != nil && reflect.DeepEqual(value, f.Live()) == (causes != nil) {
			edit[f] = value
		}
	}
	if len(edit) == 0 {
		return nil, causes, nil
	}
	causes, err = r.try(edit)
	return edit, causes, err
}

// tryFresh returns what creating in under another name would store. That is empty
// if the server refuses, such as for a kind whose name follows from its spec.
func (e *ensuring) tryFresh(ctx context.Context, in *intent.Intent) (*unstructured.Unstructured, error) {
	fresh, name := in.Clone().Unstructured, in.GetName()
	fresh.SetName(name[:min(len(name), 40)] + rand.String(5))
	err := e.tryCreate(ctx, fresh, nil)
	if isRefusal(err) {
		return &unstructured.Unstructured{}, nil
	}
	return fresh, err
}

// isAllocated reports whether a new object would get a value for f that is as arbitrary as the live one.
func (e *ensuring) isAllocated(f *intent.Field) bool {
	return e.ref.Kind == services && slices.Contains([]string{"spec.clusterIP", "spec.clusterIPs", "spec.ports.nodePort", "spec.healthCheckNodePort"}, f.Path())
}

// staysHeadless reports whether the server would accept the change and silently keep clusterIP at None.
func (e *ensuring) staysHeadless(in *intent.Intent, unwanted []*intent.Field) bool {
	spec, _ := in.Object["spec"].(patch.Object)
	return e.ref.Kind == services && spec["type"] != string(corev1.ServiceTypeExternalName) && spec["clusterIPs"] == nil &&
		slices.ContainsFunc(unwanted, func(f *intent.Field) bool { return f.Path() == "spec.clusterIP" && f.Live() == corev1.ClusterIPNone })
}

// tryCreate makes a dry run of creating obj, and fills it from the reply. It leaves out the
// addresses and ports that live holds, or all if live is nil, since they would collide with it.
func (e *ensuring) tryCreate(ctx context.Context, obj, live *unstructured.Unstructured) error {
	if e.ref.Kind == services {
		var held []any
		if live != nil {
			eachAllocation(live, func(fields patch.Object, name string) { held = append(held, fields[name]) })
		}
		eachAllocation(obj, func(fields patch.Object, name string) {
			value := fields[name]
			isHeld := live == nil || slices.ContainsFunc(held, func(h any) bool { return reflect.DeepEqual(h, value) })
			if isHeld && value != corev1.ClusterIPNone && !reflect.DeepEqual(value, []any{corev1.ClusterIPNone}) {
				delete(fields, name)
			}
		})
	}
	return e.Client.Create(ctx, obj, access.WriteOptions{Call: "Create", FieldManager: e.FieldManager, Probe: true})
}

func eachAllocation(service *unstructured.Unstructured, visit func(fields patch.Object, name string)) {
	spec, _ := service.Object["spec"].(patch.Object)
	for _, name := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		visit(spec, name)
	}
	ports, _ := spec["ports"].([]any)
	for _, item := range ports {
		port, _ := item.(patch.Object)
		visit(port, "nodePort")
	}
}
