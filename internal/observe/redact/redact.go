// Package redact keeps the values of Secrets out of text that others will read.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// Mask stands where a value was.
const Mask = "[redacted]"

const (
	// shortest is the length under which a value would match ordinary words and numbers.
	shortest = 4
	// longest is how much of a value is kept, so that a walk over many Secrets does
	// not hold them all. A longer value is known by its start, and masks all that follows.
	longest = 256
)

// Values is a set of secret values. The zero value is empty, and safe for concurrent use.
type Values struct {
	mu     sync.Mutex
	values map[string]struct{}
}

// Add remembers obj's values if it is a Secret.
func (v *Values) Add(obj runtime.Object) {
	switch obj := obj.(type) {
	case *corev1.Secret:
		if obj == nil {
			return
		}
		for _, value := range obj.Data {
			v.add(string(value))
		}
		for _, value := range obj.StringData {
			v.add(value)
		}
	case *unstructured.Unstructured:
		if obj == nil || obj.GetKind() != "Secret" || obj.GetAPIVersion() != "v1" {
			return
		}
		for _, field := range []string{"data", "stringData"} {
			values, _ := obj.Object[field].(map[string]any)
			for _, value := range values {
				text, _ := value.(string)
				v.addEither(text)
			}
		}
	}
}

// AddJSON remembers the values in a patch to a Secret, of any patch type.
func (v *Values) AddJSON(patch []byte) {
	var merge map[string]any
	if json.Unmarshal(patch, &merge) == nil || yaml.Unmarshal(patch, &merge) == nil { // YAML forbids characters that JSON allows
		v.Add(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": merge["data"], "stringData": merge["stringData"]}})
	}
	var operations []struct{ Value any }
	if json.Unmarshal(patch, &operations) == nil {
		for _, operation := range operations {
			values, ok := operation.Value.(map[string]any)
			if !ok {
				values = map[string]any{"": operation.Value}
			}
			for _, value := range values {
				text, _ := value.(string)
				v.addEither(text)
			}
		}
	}
}

// addEither adds text, which may be a value or its base64.
func (v *Values) addEither(text string) {
	v.add(text)
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		v.add(string(decoded))
	}
}

func (v *Values) add(value string) {
	if len(value) < shortest {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.values == nil {
		v.values = map[string]struct{}{}
	}
	v.values[strings.Clone(value[:min(len(value), longest)])] = struct{}{}
}

// Text masks each value in text, in any of its spellings. Masks that text has
// already stay as they are, so a message does not change by passing through again.
func (v *Values) Text(text string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.values) == 0 || len(text) < shortest {
		return text
	}
	// Marking first leaves nothing showing of values that overlap.
	hidden := make([]bool, len(text))
	hide(hidden, text, Mask, len(Mask))
	for value := range v.values {
		for _, form := range spellings(value) {
			length := len(form)
			if len(value) == longest {
				form, length = form[:min(length, longest/2)], len(text)
			}
			if len(form) >= shortest {
				hide(hidden, text, form, length)
			}
		}
	}
	var masked strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			masked.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			masked.WriteString(Mask)
		}
	}
	return masked.String()
}

// spellings returns the ways in which value commonly ends up in an error.
func spellings(value string) []string {
	inner := func(enclosed string) string { return enclosed[1 : len(enclosed)-1] }
	inJSON, _ := json.Marshal(value) // a string always encodes
	return []string{
		value,
		strings.TrimSpace(value),
		inner(strconv.Quote(value)),
		inner(string(inJSON)),
		inner(fmt.Sprintf("%d", []byte(value))),
		url.QueryEscape(value),
		url.User(value).String(),
		base64.StdEncoding.EncodeToString([]byte(value)),
	}
}

// hide marks length bytes from each place where form is in text.
func hide(hidden []bool, text, form string, length int) {
	for from, done := 0, 0; done < len(text); from++ {
		at := strings.Index(text[from:], form)
		if at < 0 {
			return
		}
		from += at
		for done = max(done, from); done < min(from+length, len(text)); done++ {
			hidden[done] = true
		}
	}
}

// Refusal masks the values in place if err is the server's refusal, which may quote the request.
func (v *Values) Refusal(err error) {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return
	}
	status := &refusal.ErrStatus
	status.Message = v.Text(status.Message)
	if status.Details != nil {
		for i := range status.Details.Causes {
			status.Details.Causes[i].Message = v.Text(status.Details.Causes[i].Message)
		}
	}
}

// Size estimates the bytes that the set holds.
func (v *Values) Size() (bytes int) {
	const overhead = 48
	v.mu.Lock()
	defer v.mu.Unlock()
	for value := range v.values {
		bytes += len(value) + overhead
	}
	return bytes
}
