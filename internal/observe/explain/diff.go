package explain

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const (
	maxFields = 40
	maxValue  = 160
)

// show turns differences into text that holds no secret.
func show(of Ref, found []diff.Field, hide func(string) string) (d Diff) {
	if telling := slices.DeleteFunc(slices.Clone(found), isRoutine); len(telling) > 0 {
		found = telling
	}
	d.MoreFields = max(0, len(found)-maxFields)
	for _, f := range found[:len(found)-d.MoreFields] {
		masked := strings.Contains(f.Path, corev1.LastAppliedConfigAnnotation) ||
			of.Group == "" && of.Kind == "Secret" && (!strings.HasPrefix(f.Path, "metadata.") || strings.HasPrefix(f.Path, "metadata.annotations"))
		if isLabel(f) {
			d.Fields = append(d.Fields, Field{Path: f.Path, Before: showValue(f.Before, false, strings.Clone), After: showValue(f.After, false, strings.Clone)})
			continue
		}
		masked = masked || f.Name() == "env" // the whole list, with other writers' values
		before, after := showValue(f.Before, masked, hide), showValue(f.After, masked, hide)
		before, after = besideSecrets(before, after), besideSecrets(after, before)
		if before != "" && isProcessInput(f) {
			before = redact.Mask // the Secret that it came from may have changed, or no longer be read
		}
		d.Fields = append(d.Fields, Field{Path: hide(f.Path), Before: before, After: after})
	}
	return d
}

func isLabel(f diff.Field) bool {
	return strings.HasPrefix(f.Path, "metadata.labels")
}

// isProcessInput reports whether f is a container's variable or command line, where programs copy Secrets to.
func isProcessInput(f diff.Field) bool {
	return f.Name() == "args" || f.Name() == "command" || f.Name() == "value" && strings.Contains(f.Path, "env[")
}

// isRoutine reports whether d is a field of a condition that only changes along with its status or reason.
func isRoutine(d diff.Field) bool {
	return strings.HasPrefix(d.Path, "status.conditions[") &&
		slices.Contains([]string{"type", "lastTransitionTime", "observedGeneration"}, d.Name())
}

func showValue(value any, masked bool, hide func(string) string) string {
	if value == nil {
		return ""
	}
	if masked {
		return redact.Mask
	}
	if text, ok := value.(string); ok {
		value = hide(text)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return redact.URLs(hide(strings.TrimSpace(text.String())))
}

// besideSecrets cuts one side of a change to size. If the other side has more secrets, it masks
// this one whole: it may hold an earlier or later value of the same Secret, which is not known.
func besideSecrets(text, other string) string {
	if text != "" && strings.Count(text, redact.Mask) < strings.Count(other, redact.Mask) {
		return redact.Mask
	}
	return status.Cut(text, maxValue)
}

// Compare returns what differs between two versions of an object, without secrets.
func Compare(of Ref, before, after map[string]any, hide func(string) string) Diff {
	return show(of, diff.Fields(before, after), hide)
}
