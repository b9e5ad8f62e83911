package children

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// schemaRecheck is how soon a field that the schema lacks is offered again. A CRD that is upgraded wakes nobody.
const schemaRecheck = time.Minute

// A webhook or a policy chooses its own status code and causes, so only the server's wording identifies it.
var denialWords = regexp.MustCompile(`admission webhook "[^"]*" (denied the request|does not support dry run)|with binding '[^']*' denied request|Policy '[^']*' denied request`)

// isDenial reports whether err is a refusal by admission or authorization, which says nothing of whether the change is valid.
func isDenial(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	return apierrors.IsForbidden(err) || denialWords.MatchString(status.ErrStatus.Message) || apierrors.IsInvalid(err) && fieldCauses(status) == nil
}

// validationCauses returns the fields for which the server's own validation refused a write, if it did.
func validationCauses(err error) []metav1.StatusCause {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || isDenial(err) {
		return nil
	}
	return fieldCauses(status)
}

func fieldCauses(status *apierrors.StatusError) []metav1.StatusCause {
	details := status.ErrStatus.Details
	if details == nil || !slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool { return cause.Type != "" }) {
		return nil
	}
	return details.Causes
}

// isRefusal reports whether the server turned a write down for what it is.
func isRefusal(err error) bool {
	return isDenial(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsAlreadyExists(err)
}

// refusal gives the failure of a write to a child its meaning. Only what others can mend is retried.
func refusal(err error) error {
	if _, declared := errors.AsType[*outcome.Declared](err); err == nil || declared || apierrors.IsForbidden(err) {
		return err
	}
	switch text := err.Error(); {
	case isDenial(err), apierrors.IsInvalid(err) && strings.Contains(text, "already allocated"):
		return &outcome.Declared{State: outcome.Blocked, Reason: "Denied", Err: err, Unwatched: true}
	case strings.Contains(text, "field not declared in schema"):
		return &outcome.Delayed{Err: intent.Invalid("%w", err), Delay: schemaRecheck}
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), wire.IsTooLarge(err),
		strings.Contains(text, "failed to create typed patch object"), strings.Contains(text, "failed to convert new object"): // each a 500
		return intent.Invalid("%w", err)
	}
	return err
}
