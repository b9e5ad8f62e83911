package hooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// maxAdmissionReview has room for two versions of the largest object that an API server takes.
const maxAdmissionReview = 8 << 20

var plainPath = regexp.MustCompile(`^/[\w-]+$`)

// A Phase of admission begins the path of its webhooks.
type Phase string

// The phases, in their order.
const (
	Mutate   Phase = "mutate"
	Validate Phase = "validate"
)

// Path returns where the webhook for kind is served, which is where Kubebuilder has it.
func (p Phase) Path(kind schema.GroupVersionKind) string {
	return "/" + strings.Join([]string{string(p), strings.ReplaceAll(kind.Group, ".", "-"), kind.Version, strings.ToLower(kind.Kind)}, "-")
}

// An Admitter decides on a request. It need not set the response's UID.
type Admitter func(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse

// AddAdmission serves admit for one phase of one kind.
func (s *Server) AddAdmission(phase Phase, kind schema.GroupVersionKind, admit Admitter) error {
	path, envelope := phase.Path(kind), metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}
	if !plainPath.MatchString(path) {
		return fmt.Errorf("%q is no group, version and kind; use only letters, digits and dashes, and dots in the group", kind.String())
	}
	return s.handle(path, reviewer(envelope, maxAdmissionReview, func(r *http.Request, req *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		secrets := s.Secrets.NewValues()
		secrets.PublicKind(kind)
		secrets.PublicNames(req.Namespace, req.Name)
		if req.Kind.Group == "" && req.Kind.Kind == "Secret" {
			for _, raw := range [][]byte{req.Object.Raw, req.OldObject.Raw} {
				var secret corev1.Secret
				_ = json.Unmarshal(raw, &secret) // a create and a delete have only one of the two
				secrets.Add(&secret)
			}
		}
		var response *admissionv1.AdmissionResponse
		err := outcome.Recover(func() error { response = admit(redact.NewContext(r.Context(), secrets), req); return nil })
		if panicked, ok := errors.AsType[*outcome.Panic](err); ok {
			s.metrics.admissionPanics.Inc()
			s.Log.Error("A webhook panicked", "path", path, "namespace", req.Namespace, "name", req.Name, "error", secrets.Text(err.Error()), "stack", string(panicked.Stack))
			response = Deny(http.StatusInternalServerError, metav1.StatusReasonInternalError, err.Error()+"; the operator's log has the stack")
		}
		response.UID = req.UID
		hide(secrets, response)
		for i, warning := range response.Warnings { // the API server drops one that has a control character
			response.Warnings[i] = strings.Join(strings.FieldsFunc(warning, unicode.IsControl), " ")
		}
		return response
	}))
}

// Deny returns a refusal.
func Deny(code int32, reason metav1.StatusReason, message string) *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Result: &metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// hide masks a Secret's values in what the API server will put in its audit log, and a controller in a condition.
func hide(secrets *redact.Values, response *admissionv1.AdmissionResponse) {
	for i, warning := range response.Warnings {
		response.Warnings[i] = secrets.Text(warning)
	}
	if response.Result == nil {
		return
	}
	response.Result.Message = secrets.Text(response.Result.Message)
	if details := response.Result.Details; details != nil {
		for i, cause := range details.Causes {
			details.Causes[i].Message = secrets.Text(cause.Message)
		}
	}
}
