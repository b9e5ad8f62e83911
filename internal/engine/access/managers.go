package access

import (
	"errors"
	"maps"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/patch"
)

// managerSeparator joins an operator's name and an applier's. Ensure's managers have a slash.
const managerSeparator = ":"

// isForeign reports whether manager is not one that the operator's applies have by default.
func (c *Client) isForeign(manager string) bool {
	return manager != c.Operator && !strings.HasPrefix(manager, c.Operator+managerSeparator)
}

// conflictingManagers returns the manager of each field that an apply conflicts on,
// or "" for one that did not set the field by an apply.
func conflictingManagers(err error) (managers []string) {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || refusal.ErrStatus.Details == nil {
		return nil
	}
	for _, cause := range refusal.ErrStatus.Details.Causes {
		if cause.Type != metav1.CauseTypeFieldManagerConflict {
			continue
		}
		// Such as: conflict with "kubectl" with subresource "scale" using apps/v1
		text := strings.TrimPrefix(cause.Message, "conflict with ")
		quoted, _ := strconv.QuotedPrefix(text)
		manager, _ := strconv.Unquote(quoted)
		if strings.Contains(text[len(quoted):], " using ") {
			manager = ""
		}
		managers = append(managers, manager)
	}
	return managers
}

// fieldsOf returns the FieldsV1 tree of what manager has applied to obj through the write's subresource, or nil.
func (a application) fieldsOf(obj metav1.Object, manager string) []byte {
	for _, entry := range obj.GetManagedFields() {
		if entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == a.write.Subresource && entry.FieldsV1 != nil {
			return entry.FieldsV1.GetRawBytes()
		}
	}
	return nil
}

// continues reports whether the apply that set the fields own is a later version of the
// one that set common: whether they share a field. Metadata and a Secret's type say little,
// since all of an object's writers tend to set them, so they count only if there is nothing else.
func continues(own, common []byte) bool {
	var ours, theirs patch.Object
	if common == nil || utiljson.Unmarshal(own, &ours) != nil || utiljson.Unmarshal(common, &theirs) != nil {
		return false
	}
	telling := maps.Clone(theirs)
	delete(telling, "f:metadata")
	if delete(telling, "f:type"); len(telling) > 0 {
		theirs = telling
	}
	return sharesField(ours, theirs)
}

// sharesField reports whether two FieldsV1 trees have a leaf in common.
func sharesField(a, b patch.Object) bool {
	for step := range b {
		innerA, shared := a[step].(patch.Object)
		innerB, _ := b[step].(patch.Object)
		if shared && step != "." && (len(innerB) == 0 || sharesField(innerA, innerB)) {
			return true
		}
	}
	return false
}
