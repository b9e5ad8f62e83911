// Package intent works out what an object asks for, and how a live object
// differs from that. It does no I/O.
//
// managedFields is evidence and not proof: a restore or a reset loses it, and it
// misses reordered lists and a Secret's stringData. So a [Comparison] looks at
// values, and uses managedFields and the child's stamp to tell whose they are.
package intent

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/patch"
)

// hashVersion changes with the way the hash is computed. The cost is one apply per child.
const hashVersion = "v1:"

// An Intent is the fields that a child should have.
type Intent struct {
	*unstructured.Unstructured
	zeros   any      // the plain zero fields that its Go type omitted
	exactly []string // paths below which it is the whole truth
}

// Fields returns the fields that obj sets, sharing nothing with it.
//
// A Go struct cannot tell zero from unset, so in a typed object an optional
// field that is not a pointer and holds its zero value is left out.
func Fields(obj runtime.Object, kind schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	in, err := read(obj, kind, reader{})
	if err != nil {
		return nil, err
	}
	return in.Unstructured, nil
}

// New returns the intent of a child. Beyond [Fields], it asserts a list or map that is
// empty and not nil, takes null for unset, and asserts the zeros below the paths in exactly.
func New(child runtime.Object, kind schema.GroupVersionKind, exactly []string) (*Intent, error) {
	for _, path := range exactly {
		if err := checkPath(reflect.TypeOf(child), path); err != nil {
			return nil, fmt.Errorf("in Exactly(%q): %w", path, err)
		}
	}
	in, err := read(child, kind, reader{empties: true})
	if err != nil {
		return nil, err
	}
	if in.exactly = exactly; len(exactly) > 0 {
		assertZeros(in.Object, in.zeros, position{}, func(at position, _ any) bool { return in.isExact(at.path) })
	}
	return in, normalize(in.Object, kind.GroupKind())
}

// FromConfiguration returns one of client-go's apply configurations as an object.
// For a nil one the object is empty, and has no kind.
func FromConfiguration(configuration runtime.ApplyConfiguration) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	if data, err := json.Marshal(configuration); err == nil && utiljson.Unmarshal(data, &u.Object) == nil {
		reader{empties: true}.walk(reflect.ValueOf(configuration), u.Object)
	}
	return u
}

func read(obj runtime.Object, kind schema.GroupVersionKind, r reader) (*Intent, error) {
	content, err := patch.Content(obj)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", kind.Kind, err)
	}
	in := &Intent{Unstructured: &unstructured.Unstructured{Object: content}}
	if _, generic := obj.(*unstructured.Unstructured); !generic {
		in.zeros = r.walk(reflect.ValueOf(obj), content)
	}
	in.SetGroupVersionKind(kind)
	if isSecret(kind.GroupKind()) {
		foldStringData(in.Object)
	}
	return in, cleanMetadata(in.Object)
}

func isSecret(kind schema.GroupKind) bool { return kind == schema.GroupKind{Kind: "Secret"} }

// DropStatus leaves out the status, for a kind that takes it only through a subresource.
func (in *Intent) DropStatus() {
	delete(in.Object, "status")
	if zeros, ok := in.zeros.(patch.Object); ok {
		delete(zeros, "status")
	}
}

// KeepFalse asserts each plain bool that is false, and is among the stored Paths of an earlier intent.
func (in *Intent) KeepFalse(stored []byte) { in.keepFalse(parsePaths(stored)) }

func (in *Intent) keepFalse(set pathSet) (changed bool) {
	return assertZeros(in.Object, in.zeros, position{}, func(at position, zero any) bool { return zero == false && set[at.hash] })
}

// Clone returns a copy that can be changed freely.
func (in *Intent) Clone() *Intent {
	return &Intent{Unstructured: &unstructured.Unstructured{Object: patch.Copy(in.Object)}, zeros: in.zeros, exactly: in.exactly}
}

// Hash identifies the intent, to be stored. It leaves out a Secret's values, or
// whoever can read metadata could test guesses at them.
func (in *Intent) Hash() (string, error) {
	content := in.Object
	if data, ok := content["data"].(patch.Object); ok && isSecret(in.GroupVersionKind().GroupKind()) {
		content = maps.Clone(content)
		content["data"] = slices.Sorted(maps.Keys(data))
	}
	data, err := json.Marshal(content) // sorts keys
	sum := sha256.Sum256(data)
	return hashVersion + base64.RawURLEncoding.EncodeToString(sum[:16]), err
}

// IsIn reports whether live has each of the intent's values just as it is spelled, and no further item in any of its lists.
func (in *Intent) IsIn(live *unstructured.Unstructured) bool { return isIn(in.Object, live.Object) }

func isIn(want, live any) bool {
	switch want := want.(type) {
	case patch.Object:
		fields, ok := live.(patch.Object)
		for name, value := range want {
			ok = ok && isIn(value, fields[name])
		}
		return ok && (len(want) > 0 || len(fields) == 0)
	case []any:
		items, ok := live.([]any)
		return ok && slices.EqualFunc(want, items, isIn)
	}
	return want == live
}

// isExact reports whether path is one of those in Exactly, or below one.
func (in *Intent) isExact(path string) bool {
	return slices.ContainsFunc(in.exactly, func(exact string) bool { return isWithin(path, exact) })
}

// isWithin reports whether path is ancestor, or below it.
func isWithin(path, ancestor string) bool {
	rest, ok := strings.CutPrefix(path, ancestor)
	return ok && (rest == "" || ancestor == "" || rest[0] == '.')
}

// checkPath catches a mistyped path, which would otherwise be exact about nothing.
func checkPath(t reflect.Type, path string) error {
	names := strings.Split(path, ".")
	if slices.Contains(names, "") || strings.ContainsAny(path, "[]*") {
		return fmt.Errorf("join field names with dots, and leave out list indexes, as in %q", "spec.template.spec.containers.env")
	}
	for _, name := range names {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct || encodesItself(t) { // which may hold anything
			return nil
		}
		inner := fieldType(t, name)
		if inner == nil {
			return fmt.Errorf("%v has no field %q; spell it as in YAML", t, name)
		}
		t = inner
	}
	return nil
}

func fieldType(t reflect.Type, name string) reflect.Type {
	for _, field := range reflect.VisibleFields(t) {
		if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag == name || tag == "" && field.Name == name {
			return field.Type
		}
	}
	return nil
}
