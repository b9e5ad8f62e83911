// Package redact keeps the values of Secrets out of text that others will read.
//
// A set holds each value and its [parts]. Text is searched as it stands, and again
// under each encoding that it seems to have. So masking takes time linear in the
// text, however many values there are.
package redact

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// Mask stands where a value was.
const Mask = "[redacted]"

const (
	// shortest is the length under which a value would match ordinary words and numbers.
	shortest = 4
	// maxPending is how many bytes of whole values may wait to be indexed.
	maxPending = 64 << 10
	// overhead estimates the memory that a set takes for each entry, beside its text.
	overhead = 64
)

// Values is a set of secret values, and of the names that are public even if one of
// those is in them. The zero value is empty, and safe for concurrent use.
type Values struct {
	recent *Recent // whose values it masks too; may be nil

	mu sync.Mutex
	// Most sets never mask anything, so values are indexed only when that is needed.
	pending      []string
	pendingBytes int
	added        map[uint64]struct{} // the hashes of all values
	index        trie
	public       names
}

type contextKey struct{}

// NewContext returns a context that carries v, for code that is not handed it.
func NewContext(ctx context.Context, v *Values) context.Context {
	return context.WithValue(ctx, contextKey{}, v)
}

// FromContext returns the set that ctx carries, or nil.
func FromContext(ctx context.Context) *Values {
	v, _ := ctx.Value(contextKey{}).(*Values)
	return v
}

// Add remembers obj's values if it is a Secret.
func (v *Values) Add(obj runtime.Object) {
	if !isSecret(obj) {
		return
	}
	switch obj := obj.(type) {
	case *corev1.Secret:
		for _, value := range obj.Data {
			v.add(string(value))
		}
		for _, value := range obj.StringData {
			v.add(value)
		}
		v.PublicNames(obj.Namespace, obj.Name)
	case *unstructured.Unstructured:
		v.addFields(obj.Object)
		v.PublicNames(obj.GetNamespace(), obj.GetName())
	}
}

func isSecret(obj runtime.Object) bool {
	switch obj := obj.(type) {
	case *corev1.Secret:
		return obj != nil
	case *unstructured.Unstructured:
		return obj != nil && obj.GetKind() == "Secret" && obj.GetAPIVersion() == "v1"
	}
	return false
}

// AddJSON remembers the values in a patch to a Secret, of any patch type.
func (v *Values) AddJSON(patch []byte) {
	var merge map[string]any
	if json.Unmarshal(patch, &merge) == nil || yaml.Unmarshal(patch, &merge) == nil { // YAML forbids characters that JSON allows
		v.addFields(merge)
	}
	var operations []struct {
		Path  string
		Value any
	}
	if json.Unmarshal(patch, &operations) != nil {
		return
	}
	for _, operation := range operations {
		if !strings.HasPrefix(operation.Path, "/metadata") {
			v.addEither(operation.Value)
		}
	}
}

func (v *Values) addFields(secret map[string]any) {
	v.addEither(secret["data"])
	v.addEither(secret["stringData"])
}

// addEither adds a string, which may be a value or its base64, or each string in a map.
func (v *Values) addEither(field any) {
	switch field := field.(type) {
	case map[string]any:
		for _, value := range field {
			v.addEither(value)
		}
	case string:
		v.add(field)
		if decoded, err := base64.StdEncoding.DecodeString(field); err == nil {
			v.add(string(decoded))
		}
	}
}

func (v *Values) add(value string) {
	if len(value) < shortest {
		return
	}
	hash := xxhash.Sum64String(value)
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, known := v.added[hash]; known {
		return
	}
	if v.added == nil {
		v.added = map[uint64]struct{}{}
	}
	v.added[hash] = struct{}{}
	v.pending = append(v.pending, value)
	if v.pendingBytes += len(value); v.pendingBytes > maxPending {
		v.indexLocked()
	}
}

func (v *Values) indexLocked() {
	for _, value := range v.pending {
		parts(value, maxDepth, v.index.insert)
	}
	v.pending, v.pendingBytes = nil, 0
}

// Empty reports whether the set has no values of its own.
func (v *Values) Empty() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.added) == 0
}

// Size estimates the bytes that the set holds.
func (v *Values) Size() int {
	if v == nil {
		return 0
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.added)*overhead + v.pendingBytes + v.index.size + v.public.size
}
