// Package redact keeps the values of Secrets out of text that others will read.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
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

// shortest is the length under which a value would match ordinary words and numbers.
const shortest = 4

// Values is a set of secret values. The zero value is empty, and safe for concurrent use.
type Values struct {
	mu     sync.Mutex
	values []string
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
	if yaml.Unmarshal(patch, &merge) == nil {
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
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(value) >= shortest {
		v.values = append(v.values, value)
	}
}

// Text masks each value in text, whether plain, trimmed, quoted or in base64.
func (v *Values) Text(text string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	var found []string
	for _, value := range v.values {
		trimmed := strings.TrimSpace(value)
		if len(trimmed) > len(text) {
			continue
		}
		quoted := strconv.Quote(value)
		for _, form := range []string{value, trimmed, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value))} {
			if len(form) >= shortest && strings.Contains(text, form) {
				found = append(found, form)
			}
		}
	}
	// Longest first, so that a value inside another does not leave the rest showing.
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, form := range found {
		text = strings.ReplaceAll(text, form, Mask)
	}
	return text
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
