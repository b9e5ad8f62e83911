package children

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/patch"
)

// Ready returns nil if child is ready, and otherwise a Progressing or Stalled error that says why.
func Ready(child object.Object) error {
	if object.IsNil(child) {
		return errors.New("the child is nil; pass one that Ensure has filled")
	}
	kind := child.GetObjectKind().GroupVersionKind()
	if t := reflect.TypeOf(child).Elem(); kind.Kind == "" { // the paths of built-in types end in GROUP/VERSION
		kind = schema.GroupVersionKind{Group: strings.TrimPrefix(path.Base(path.Dir(t.PkgPath())), "core"), Version: path.Base(t.PkgPath()), Kind: t.Name()}
	}
	state, message, err := stateOf(kind, child)
	switch name := object.Describe(kind.Kind, object.KeyOf(child)); {
	case err != nil:
		return fmt.Errorf("reading the status of %s: %w", name, err)
	case state == kstatus.CurrentStatus:
		return nil
	case state == kstatus.FailedStatus:
		return outcome.Declare(outcome.Stalled, "ChildFailed", "%s has failed: %s", name, message)
	default:
		return outcome.Declare(outcome.Progressing, "ChildNotReady", "waiting for %s: %s", name, message)
	}
}

// ResultOf reports whether child has come to its end, and why that was a failure if it was.
// For a kind that does not finish, the end is being ready.
func ResultOf(kind schema.GroupVersionKind, child object.Object) (ended bool, failure string) {
	if !runsToEnd(kind.GroupKind()) {
		state, _, _ := stateOf(kind, child)
		return state == kstatus.CurrentStatus, ""
	}
	content, _ := patch.Content(child) // a Job or a Pod always encodes
	return resultOfRun(kind.GroupKind(), content)
}

func resultOfRun(kind schema.GroupKind, content patch.Object) (ended bool, failure string) {
	fields, _ := content["status"].(patch.Object)
	why := func(fields patch.Object) string {
		message, _ := fields["message"].(string)
		reason, _ := fields["reason"].(string)
		return cmp.Or(message, reason, "it ended with an error; see its log")
	}
	switch {
	case kind == pods && fields["phase"] == string(corev1.PodFailed):
		return true, why(fields)
	case kind == pods:
		return fields["phase"] == string(corev1.PodSucceeded), ""
	}
	if failed := conditionOf(content, string(batchv1.JobFailed)); failed["status"] == string(metav1.ConditionTrue) {
		return true, why(failed)
	}
	return conditionOf(content, string(batchv1.JobComplete))["status"] == string(metav1.ConditionTrue), ""
}

// stateOf is kstatus, except where that calls current what is not yet right.
func stateOf(kind schema.GroupVersionKind, child object.Object) (_ kstatus.Status, message string, _ error) {
	switch result := child.GetAnnotations()[resultAnnotation]; result {
	case "":
	case succeeded:
		return kstatus.CurrentStatus, "", nil
	default:
		return kstatus.FailedStatus, result, nil
	}
	content, err := patch.Content(withoutTemplates(child))
	if err != nil {
		return "", "", err
	}
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(kind)
	computed, err := kstatus.Compute(u)
	if err != nil {
		return "", "", err
	}

	if runsToEnd(kind.GroupKind()) {
		restartPolicy, _, _ := unstructured.NestedString(content, "spec", "restartPolicy")
		switch ended, failure := resultOfRun(kind.GroupKind(), content); {
		case failure != "":
			return kstatus.FailedStatus, failure, nil
		case !ended && computed.Status == kstatus.CurrentStatus && (kind.GroupKind() == jobs || restartPolicy != "" && restartPolicy != string(corev1.RestartPolicyAlways)):
			return kstatus.InProgressStatus, "it has not finished", nil
		}
	}
	if kind.GroupKind() == statefulSets && computed.Status == kstatus.CurrentStatus { // which kstatus says of any with the OnDelete strategy
		if ready, _, _ := unstructured.NestedInt64(content, "status", "readyReplicas"); ready < ptr.Deref(replicasOf(u), 1) {
			return kstatus.InProgressStatus, fmt.Sprintf("Ready: %d/%d", ready, ptr.Deref(replicasOf(u), 1)), nil
		}
	}
	if computed.Status != kstatus.TerminatingStatus && !isBuiltIn(kind.GroupKind()) && child.GetGeneration() > 0 {
		observed, _ := conditionOf(content, string(outcome.Ready))["observedGeneration"].(int64)
		if observed > 0 && observed < child.GetGeneration() || status.IsUnobserved(child) {
			return kstatus.InProgressStatus, "its controller has yet to see its latest spec", nil
		}
	}
	return computed.Status, computed.Message, nil
}

// withoutTemplates returns child without its largest parts, which say nothing of its state and are slow to convert.
func withoutTemplates(child object.Object) object.Object {
	lean := patch.ShallowCopy(child)
	lean.SetManagedFields(nil)
	switch lean := lean.(type) {
	case *appsv1.Deployment:
		lean.Spec.Template, lean.Spec.Selector = corev1.PodTemplateSpec{}, nil
	case *appsv1.StatefulSet:
		lean.Spec.Template, lean.Spec.Selector, lean.Spec.VolumeClaimTemplates = corev1.PodTemplateSpec{}, nil, nil
	case *appsv1.DaemonSet:
		lean.Spec.Template, lean.Spec.Selector = corev1.PodTemplateSpec{}, nil
	case *batchv1.Job:
		lean.Spec.Template, lean.Spec.Selector = corev1.PodTemplateSpec{}, nil
	default:
		return lean
	}
	lean.SetLabels(nil)
	lean.SetAnnotations(nil)
	lean.SetOwnerReferences(nil)
	return lean
}

// conditionOf returns nil if content has no such condition.
func conditionOf(content patch.Object, conditionType string) patch.Object {
	conditions, _, _ := unstructured.NestedFieldNoCopy(content, "status", "conditions")
	list, _ := conditions.([]any)
	for _, item := range list {
		if condition, _ := item.(patch.Object); condition["type"] == conditionType {
			return condition
		}
	}
	return nil
}
