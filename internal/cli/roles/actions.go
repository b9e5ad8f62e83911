package roles

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/patch"
)

const aPeriod = `time must be a time such as "30s" or "10m"`

// actions are those of operator_sdk.util, for one pass. plugins/call.py calls them.
type actions struct {
	*controller
	pass *settle.Pass
}

// A reply is a task's result.
type reply struct {
	Changed bool   `json:"changed"`
	Result  any    `json:"result,omitempty"`
	Period  string `json:"period,omitempty"`
}

type call = func(context.Context, []byte) (any, error)

func (a *actions) calls() map[string]call {
	return map[string]call{"k8s_status": typed(a.status), "k8s_event": typed(a.event), "requeue_after": typed(requeueAfter), "osdk_metric": typed(a.metric)}
}

// typed decodes a task's arguments, and refuses any that A lacks. check is Ansible's check mode.
func typed[A any](action func(ctx context.Context, args A, check bool) (reply, error)) call {
	return func(ctx context.Context, body []byte) (any, error) {
		var task struct {
			Args  A
			Check bool
		}
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		decoder.UseNumber()
		if err := decoder.Decode(&task); err != nil {
			return nil, fmt.Errorf("in the arguments: %w", err)
		}
		return action(ctx, task.Args, task.Check)
	}
}

func requeueAfter(_ context.Context, args struct{ Time string }, _ bool) (reply, error) {
	if _, err := time.ParseDuration(args.Time); err != nil {
		return reply{}, errors.New(aPeriod)
	}
	return reply{Period: args.Time}, nil
}

type statusArgs struct {
	APIVersion            string `json:"api_version"`
	API, Version          string // its other names
	Kind, Name, Namespace string
	Status                map[string]any
	Conditions            []any
	Replace, Force        bool
	ReplaceLists          bool `json:"replace_lists"` // a list that differs is always replaced
}

func (a *actions) status(ctx context.Context, args statusArgs, check bool) (r reply, err error) {
	if args.Kind == "" || args.Name == "" {
		return r, errors.New("k8s_status needs a kind and a name")
	}
	wanted := patch.Copy(args.Status)
	if args.Conditions != nil {
		wanted = patch.Copy(patch.Object{"conditions": args.Conditions})
		if maps.Copy(wanted, patch.Copy(args.Status)); args.Status["conditions"] != nil {
			return r, errors.New("give conditions either in status or beside it")
		}
	}
	client := access.Borrow(a.pass)
	for _, c := range conditionsOf(wanted) {
		if holds, ok := c["status"].(bool); ok {
			c["status"] = map[bool]string{true: "True", false: "False"}[holds]
		}
		if _, named := c["type"].(string); !named || !slices.Contains([]any{"True", "False", "Unknown"}, any(fmt.Sprint(c["status"]))) {
			return r, errors.New("each condition needs a type, and a status of True, False or Unknown")
		}
		for _, key := range []string{"reason", "message"} {
			if c[key] != nil {
				c[key] = client.Caller.Secrets().Text(fmt.Sprint(c[key]))
			}
		}
	}
	kind := schema.FromAPIVersionAndKind(cmp.Or(args.APIVersion, args.API, args.Version, "v1"), args.Kind)
	obj, err := settle.Get[*unstructured.Unstructured](ctx, a.pass, settle.Key{Namespace: args.Namespace, Name: args.Name}, settle.OfKind(kind), settle.Live(), settle.Untracked())
	if err != nil {
		return r, err
	}
	err = client.Edit(ctx, obj, func() error {
		before, _ := obj.Object["status"].(map[string]any)
		after := mergeStatus(before, patch.Copy(wanted), args.Replace || args.Force)
		obj.Object["status"], r.Changed = after, !reflect.DeepEqual(before, after)
		return nil
	}, access.WriteOptions{Call: "Edit", DryRun: check, Subresource: access.Subresource{Of: obj, Name: "status"}})
	r.Result = obj.Object
	return r, err
}

// mergeStatus merges maps by key and conditions by type. It may change wanted.
func mergeStatus(before, wanted patch.Object, replace bool) patch.Object {
	old := conditionsOf(patch.Copy(before))
	merged := slices.Clone(old)
	for _, c := range conditionsOf(wanted) {
		i := slices.IndexFunc(merged, func(other map[string]any) bool { return other["type"] == c["type"] })
		if i < 0 {
			i, merged = len(merged), append(merged, nil)
		}
		if c["lastTransitionTime"] == nil && merged[i]["status"] == c["status"] {
			c["lastTransitionTime"] = merged[i]["lastTransitionTime"]
		}
		if c["lastTransitionTime"] == nil {
			c["lastTransitionTime"] = time.Now().UTC().Format(time.RFC3339)
		}
		merged[i] = c
	}
	if replace {
		return wanted
	}
	if wanted["conditions"] != nil {
		wanted["conditions"] = merged
	}
	return patch.Copy(overlay(before, wanted))
}

// overlay is a merge patch. It changes neither map.
func overlay(base, over patch.Object) patch.Object {
	result := patch.Object{}
	maps.Copy(result, base)
	for key, value := range over {
		if inner, ok := value.(patch.Object); ok {
			below, _ := base[key].(patch.Object)
			value = overlay(below, inner)
		}
		if result[key] = value; value == nil {
			delete(result, key)
		}
	}
	return result
}

type eventArgs struct {
	Name, Namespace, Message, Reason, Type, ReportingComponent string

	Source          corev1.EventSource
	InvolvedObject  corev1.ObjectReference
	AppendTimestamp bool
	State           string
	MergeType       any `json:"merge_type"` // there is nothing to merge
}

// event creates an Event, or counts one more of that name.
func (a *actions) event(ctx context.Context, args eventArgs, check bool) (reply, error) {
	if args.Name == "" || args.Namespace == "" || cmp.Or(args.State, "present") != "present" {
		return reply{}, errors.New("k8s_event needs a name and a namespace, and its state can only be present")
	}
	if args.AppendTimestamp {
		args.Name += fmt.Sprintf(".%x", time.Now().UnixNano())
	}
	client, now := access.Borrow(a.pass), metav1.Now()
	ev := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: args.Namespace, Name: args.Name}, FirstTimestamp: now, InvolvedObject: args.InvolvedObject}
	if about := &ev.InvolvedObject; about.UID == "" && about.Name != "" { // "kubectl describe" finds Events by UID
		obj, err := settle.Get[*metav1.PartialObjectMetadata](ctx, a.pass, settle.Key{Namespace: about.Namespace, Name: about.Name},
			settle.OfKind(about.GroupVersionKind()), settle.Live(), settle.Untracked())
		if err == nil {
			about.UID = obj.UID
		}
	}
	fill := func() error {
		mask := client.Caller.Secrets().Text
		ev.Reason, ev.Message, ev.Type = mask(args.Reason), mask(strings.TrimSpace(args.Message)), cmp.Or(args.Type, corev1.EventTypeNormal)
		ev.Source, ev.ReportingController, ev.LastTimestamp, ev.Count = args.Source, args.ReportingComponent, now, ev.Count+1
		return nil
	}
	err := cmp.Or(fill(), client.Create(ctx, ev, access.WriteOptions{Call: "Create", DryRun: check}))
	if apierrors.IsAlreadyExists(err) {
		err = client.Edit(ctx, ev, fill, access.WriteOptions{Call: "Edit", DryRun: check})
	}
	return reply{Changed: true, Result: ev}, err
}
