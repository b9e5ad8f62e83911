package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/patch"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

// A phase returns the JSON Patch that it asks for, if any, or why it denies the request.
type phase func(ctx context.Context, req *Request, review *admissionv1.AdmissionRequest) ([]byte, error)

func (a Admission[T]) admitter(decide phase) hooks.Admitter {
	return func(ctx context.Context, review *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		if sent := schema.GroupVersionKind(review.Kind); sent != a.Kind {
			return hooks.Deny(http.StatusBadRequest, metav1.StatusReasonBadRequest,
				fmt.Sprintf("it is for %v, and was sent %v; correct the rules or the path in its configuration", a.Kind, sent))
		}
		req := &Request{Operation: review.Operation, Subresource: review.SubResource, User: review.UserInfo, DryRun: review.DryRun != nil && *review.DryRun}
		response := &admissionv1.AdmissionResponse{Allowed: true}
		switch changes, err := decide(ctx, req, review); {
		case err != nil:
			response = denial(a.Kind.GroupKind(), review.Name, err)
		case changes != nil:
			response.Patch, response.PatchType = changes, new(admissionv1.PatchTypeJSONPatch)
		}
		response.Warnings = req.Warnings()
		return response
	}
}

func (a Admission[T]) mutate(ctx context.Context, req *Request, review *admissionv1.AdmissionRequest) ([]byte, error) {
	if a.Default == nil || !storesContent(review) {
		return nil, nil
	}
	obj, err := a.decode(review.Object)
	if err != nil {
		return nil, err
	}
	before, err := patch.Content(obj)
	if err != nil {
		return nil, err
	}
	if err := a.Default(ctx, req, obj); err != nil {
		return nil, err
	}
	after, err := patch.Content(obj)
	if err != nil || reflect.DeepEqual(before, after) {
		return nil, err
	}
	var sent patch.Object
	if err := utiljson.Unmarshal(review.Object.Raw, &sent); err != nil {
		return nil, err
	}
	return jsonPatch(sent, patch.Edit{Before: before, After: after, Type: patch.TypeOf(obj)}.Apply(sent))
}

func (a Admission[T]) validate(ctx context.Context, req *Request, review *admissionv1.AdmissionRequest) ([]byte, error) {
	if review.Operation == admissionv1.Delete && a.ValidateDelete != nil {
		obj, err := a.decode(review.OldObject)
		if err != nil {
			return nil, fmt.Errorf("the deletion cannot be checked; repair the stored object first: %w", err)
		}
		return nil, a.ValidateDelete(ctx, req, obj)
	}
	var failures []error
	if a.Validate != nil && storesContent(review) {
		obj, err := a.decode(review.Object)
		if err != nil {
			return nil, err
		}
		failures = append(failures, a.Validate(ctx, req, obj))
	}
	if a.ValidateUpdate != nil && review.Operation == admissionv1.Update {
		before, err := a.decode(review.OldObject)
		if err != nil {
			req.Warn("the change was not checked, because of the stored object: %v", err)
			return nil, errors.Join(failures...)
		}
		after, err := a.decode(review.Object)
		if err != nil {
			return nil, err
		}
		failures = append(failures, a.ValidateUpdate(ctx, req, before, after))
	}
	return nil, errors.Join(failures...)
}

func (a Admission[T]) decode(raw runtime.RawExtension) (T, error) {
	obj := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	return obj, wire.Object{Data: raw.Raw}.Decode(a.Kind, obj)
}

// storesContent reports whether review is of a create, or of an update of more than what holds up a deletion.
func storesContent(review *admissionv1.AdmissionRequest) bool {
	if review.Operation != admissionv1.Update {
		return review.Operation == admissionv1.Create
	}
	var before, after patch.Object
	if errors.Join(utiljson.Unmarshal(review.OldObject.Raw, &before), utiljson.Unmarshal(review.Object.Raw, &after)) != nil {
		return true
	}
	changes := patch.Diff(before, after)
	metadata, _ := changes["metadata"].(patch.Object)
	_, finalizers := metadata["finalizers"]
	_, owners := metadata["ownerReferences"]
	for _, name := range []string{"finalizers", "ownerReferences", "managedFields", "resourceVersion"} {
		unstructured.RemoveNestedField(metadata, name)
	}
	return !finalizers && !owners || len(changes) > 1 || len(metadata) > 0
}

// denial never takes its code from err, or a NotFound from a lookup would seem to be about the user's own object.
func denial(kind schema.GroupKind, name string, err error) *admissionv1.AdmissionResponse {
	if invalid, ok := fieldErrors(kind.Kind, err); ok {
		return &admissionv1.AdmissionResponse{Result: &apierrors.NewInvalid(kind, name, invalid).ErrStatus}
	}
	return hooks.Deny(http.StatusForbidden, metav1.StatusReasonForbidden, err.Error())
}

// fieldErrors returns err's parts, if each is about a field of kind.
func fieldErrors(kind string, err error) (all field.ErrorList, ok bool) {
	var parts []error
	switch err := err.(type) { //nolint:errorlint // a wrapper's words would be lost
	case *field.Error:
		return field.ErrorList{err}, true
	case *apierrors.StatusError:
		if details := err.ErrStatus.Details; apierrors.IsInvalid(err) && details != nil && details.Kind == kind {
			for _, cause := range details.Causes {
				all = append(all, fieldErrorOf(cause))
			}
		}
	case utilerrors.Aggregate:
		parts = err.Errors()
	case interface{ Unwrap() []error }:
		parts = err.Unwrap()
	}
	for _, part := range parts {
		more, ok := fieldErrors(kind, part)
		if !ok {
			return nil, false
		}
		all = append(all, more...)
	}
	return all, len(all) > 0
}

// fieldErrorOf undoes apierrors.NewInvalid, whose message has the type and the value in it already.
func fieldErrorOf(cause metav1.StatusCause) *field.Error {
	problem := field.ErrorType(cause.Type)
	detail := strings.TrimPrefix(strings.TrimPrefix(cause.Message, problem.String()), ": ")
	return &field.Error{Type: problem, Field: cause.Field, BadValue: field.OmitValueType{}, Detail: detail}
}
