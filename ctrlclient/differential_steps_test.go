package ctrlclient_test

import (
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	autoscalingapply "k8s.io/client-go/applyconfigurations/autoscaling/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/yaml"
)

// A subject is a kind to play with: a valid object, a status, and a field selector.
type subject struct{ apiVersion, kind, body, status, selector string }

const containers = `containers: [{name: a, image: a}]`

var (
	deployments = subject{"apps/v1", "Deployment", `spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {` + containers + `}}}`, `{"replicas":%d}`, "spec.replicas=1"}
	pods        = subject{"v1", "Pod", `spec: {automountServiceAccountToken: false, ` + containers + `}`, `{"message":"%d"}`, "spec.nodeName="}
	subjects    = []subject{
		deployments, pods,
		{"v1", "ConfigMap", `data: {a: b}`, `{"a":%d}`, "metadata.name!=a"},
		{"v1", "Secret", `stringData: {a: b}`, `{"a":%d}`, "type=Opaque"},
		{"v1", "ReplicationController", `spec: {template: {metadata: {labels: {a: b}}, spec: {` + containers + `}}}`, `{"replicas":%d}`, "status.replicas=0"}, // whose children are orphaned by default
		{"test.example.com/v1", "Widget", `spec: {size: 1}`, `{"note":"%d"}`, "metadata.name=b"},
		{"test.example.com/v1", "Gadget", `spec: {colour: red}`, `{"a":%d}`, "spec.colour=red"},
	}
)

// A wrapped object embeds an Unstructured, as Crossplane's do.
type wrapped struct{ unstructured.Unstructured }

// empty returns an object or a list of kind, in a random form that allows whole objects if asked to.
func (p *player) empty(kind schema.GroupVersionKind, list, whole bool) (obj runtime.Object) {
	form := p.IntN(4)
	if list {
		kind.Kind += "List"
	}
	switch typed, err := p.c.Scheme().New(kind); {
	case form < 2 && err == nil:
		return typed
	case form == 2 && !whole && list:
		obj = &metav1.PartialObjectMetadataList{}
	case form == 2 && !whole:
		obj = &metav1.PartialObjectMetadata{}
	case list:
		obj = &unstructured.UnstructuredList{}
	case form == 2:
		obj = &wrapped{}
	default:
		obj = &unstructured.Unstructured{}
	}
	obj.GetObjectKind().SetGroupVersionKind(kind)
	return obj
}

// choose makes every random choice before the call, so that its errors change none.
func (p *player) choose() (string, func() (any, error)) {
	s, name, n := pick(p, subjects...), pick(p, "a", "b", "c"), p.IntN(3)
	action := pick(p, "create", "create", "create", "get", "list", "list", "update", "patch", "apply", "delete", "delete all", "status", "scale", "pod", "helper")
	switch action {
	case "scale":
		s = deployments
	case "pod":
		s = pods
	}
	kind, key, c, ctx := schema.FromAPIVersionAndKind(s.apiVersion, s.kind), client.ObjectKey{Namespace: p.namespace, Name: name}, p.c, p.ctx
	obj := p.empty(kind, false, action != "get" && action != "patch" && action != "delete" && action != "delete all").(client.Object)
	list := p.empty(kind, true, false).(client.ObjectList)
	variant, owner, dry := p.IntN(6), client.FieldOwner(pick(p, "one", "two")), p.IntN(8) == 0
	if dry {
		c = client.NewDryRunClient(c)
	}
	if p.IntN(4) == 0 {
		c = client.WithFieldValidation(c, metav1.FieldValidationStrict)
	}
	tags := map[string]string{"n": fmt.Sprint(n)}
	selectors := [][]client.ListOption{{}, {client.MatchingLabels(tags)}, {client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie(s.selector)}}, {&client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: "n!=1"}}}}
	selected := new(client.ListOptions).ApplyOptions(append(pick(p, selectors...), client.InNamespace(p.namespace)))
	intent := &unstructured.Unstructured{}
	_ = yaml.Unmarshal([]byte(s.body), &intent.Object) // a mistake would leave too few steps that succeed
	intent.SetGroupVersionKind(kind)
	for _, o := range []client.Object{obj, intent} {
		o.SetNamespace(key.Namespace)
		o.SetName(key.Name)
	}
	intent.SetLabels(tags)
	fill := func() {
		text, _ := json.Marshal(intent)
		_ = json.Unmarshal(text, obj)
	}
	// read gets obj, or sometimes takes the version that was got before.
	read := func() error {
		id := fmt.Sprintf("%T %s %s", obj, s.kind, name)
		if old := p.stale[id]; old != nil && variant == 0 {
			obj = old.DeepCopyObject().(client.Object)
			return nil
		}
		err := c.Get(ctx, key, obj)
		if err == nil {
			p.stale[id] = obj.DeepCopyObject().(client.Object)
		}
		return err
	}
	merge := func(format string, args ...any) client.Patch {
		return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
	}

	calls := map[string]func() (any, error){
		"create": func() (any, error) {
			if variant == 0 {
				intent.Object["unknown"] = true
			}
			fill()
			return obj, c.Create(ctx, obj)
		},
		"get": func() (any, error) { return obj, c.Get(ctx, key, obj) },
		"list": func() (_ any, err error) {
			var all []runtime.Object
			for next, more := "", true; more; more = next != "" {
				page := list.DeepCopyObject().(client.ObjectList)
				if err := c.List(ctx, page, selected, client.Limit(n), client.Continue(next)); err != nil {
					return nil, err
				}
				items, err := meta.ExtractList(page)
				if err != nil || n > 0 && len(items) > n {
					return nil, fmt.Errorf("a page of %d: %w", len(items), err)
				}
				all, next = append(all, items...), page.GetContinue()
			}
			return all, nil
		},
		"update": func() (any, error) {
			if err := read(); err != nil {
				return nil, err
			}
			obj.SetLabels(tags)
			obj.SetFinalizers([][]string{nil, nil, {"example.com/held"}}[n])
			return obj, c.Update(ctx, obj, owner)
		},
		"patch": func() (any, error) {
			if err := read(); err != nil {
				return nil, err
			}
			before := obj.DeepCopyObject().(client.Object)
			obj.SetLabels(tags)
			obj.SetFinalizers(nil)
			return obj, c.Patch(ctx, obj, []client.Patch{
				client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.MergeFrom(before),
				client.RawPatch(types.StrategicMergePatchType, []byte(`{"metadata":{"annotations":{"a":"b"}}}`)),
				client.RawPatch(types.JSONPatchType, []byte(`[{"op":"test","path":"/metadata/labels/n","value":"1"},{"op":"remove","path":"/metadata/labels"}]`)),
				merge(`{"metadata":{"labels":{"not valid":"a"}}}`), merge(`{"unknown":1}`),
			}[variant])
		},
		"apply": func() (any, error) {
			options := &client.ApplyOptions{FieldManager: string(owner), Force: new(variant%2 == 0)}
			switch {
			case variant < 2:
				text, _ := json.Marshal(intent)
				return obj, c.Patch(ctx, obj, client.RawPatch(types.ApplyPatchType, text), &client.PatchOptions{FieldManager: string(owner), Force: options.Force})
			case variant < 4 && s.kind == "ConfigMap":
				config := coreapply.ConfigMap(name, p.namespace).WithLabels(tags)
				err := c.Apply(ctx, config, options)
				return []any{config.Labels, config.Data, config.UID != nil}, err
			}
			return intent, c.Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), options)
		},
		"delete": func() (any, error) {
			if err := read(); err != nil {
				return nil, err
			}
			return nil, c.Delete(ctx, obj, [][]client.DeleteOption{
				{client.Preconditions{ResourceVersion: new(obj.GetResourceVersion())}}, {client.Preconditions{UID: new(types.UID("other"))}},
				{client.PropagationPolicy(metav1.DeletePropagationForeground)}, {client.GracePeriodSeconds(0)}, {}, {},
			}[variant]...)
		},
		"delete all": func() (any, error) {
			if variant == 0 && kind.Group != "test.example.com" { // for which the server says NotFound, as if all were gone
				selected.Namespace = ""
			}
			return nil, c.DeleteAllOf(ctx, obj, &client.DeleteAllOfOptions{ListOptions: *selected})
		},
		"status": func() (any, error) {
			status := fmt.Sprintf(`{"status":`+s.status+`}`, n)
			if err := read(); err != nil {
				return nil, err
			}
			switch variant % 3 {
			case 0:
				if u, ok := obj.(runtime.Unstructured); ok {
					content := u.UnstructuredContent()
					_ = json.Unmarshal([]byte(status), &content)
				} else {
					_ = json.Unmarshal([]byte(status), obj)
				}
				return obj, c.Status().Update(ctx, obj)
			case 1:
				return obj, c.Status().Patch(ctx, obj, merge("%s", status), owner)
			}
			_ = json.Unmarshal([]byte(status), &intent.Object)
			return intent, c.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), owner, client.ForceOwnership)
		},
		"scale": func() (any, error) {
			of, scale, sub := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: name}}, &autoscalingv1.Scale{}, c.SubResource("scale")
			switch variant % 4 {
			case 0:
				return scale, sub.Get(ctx, of, scale)
			case 1:
				scale.Spec.Replicas = int32(n)
				return scale, sub.Update(ctx, of, client.WithSubResourceBody(scale))
			case 2:
				return scale, sub.Patch(ctx, of, merge(`{"spec":{"replicas":%d}}`, n), client.WithSubResourceBody(scale))
			}
			config := appsapply.Deployment(name, p.namespace)
			body := autoscalingapply.Scale().WithSpec(autoscalingapply.ScaleSpec().WithReplicas(int32(n)))
			return config, sub.Apply(ctx, config, &client.SubResourceApplyOptions{SubResourceBody: body}, owner, client.ForceOwnership)
		},
		"pod": func() (any, error) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: name}}
			switch variant % 3 {
			case 0:
				return nil, c.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{})
			case 1:
				return nil, c.SubResource("binding").Create(ctx, pod, &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}})
			}
			token := &authenticationv1.TokenRequest{}
			err := p.c.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "default"}}, token)
			return token.Status.Token != "", err
		},
		"helper": func() (any, error) {
			helper := controllerutil.CreateOrUpdate
			if _, isWrapped := obj.(*wrapped); variant%2 == 0 && !isWrapped {
				helper = controllerutil.CreateOrPatch
			}
			result, err := helper(ctx, c, obj, func() error {
				if obj.GetUID() == "" {
					fill()
				}
				obj.SetLabels(tags)
				return nil
			})
			return []any{result, summary(obj)}, err
		},
	}
	return fmt.Sprintf("%s %s %s as %T or %T: variant %d, n %d, dry %t, %v %v", action, s.kind, name, obj, list, variant, n, dry, selected.LabelSelector, selected.FieldSelector), calls[action]
}
