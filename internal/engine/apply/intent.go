// Package apply turns an object into the intent of a server-side apply, and
// decides without asking the server whether that apply would change anything.
//
// Comparing values cannot decide it, since defaults and webhooks change them.
// Two facts can. A hash on the object says that this very intent was applied.
// And the server takes a field away from its manager when anybody else changes
// or removes it, so an entry in managedFields that still covers the intent says
// that nobody has.
package apply

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/patch"
)

// HashAnnotationPrefix, with a controller's name, is where the hash is stored. It must never change.
const HashAnnotationPrefix = "intent.settle-k8s.github.io/"

// hashVersion changes with the way the hash is computed. The cost is one apply per child.
const hashVersion = "v1:"

// Intent returns the fields that obj asks for, sharing nothing with it.
//
// A Go struct cannot tell zero from unset, so in a typed object an optional
// field that is not a pointer and holds its zero value is left out.
func Intent(obj runtime.Object, gvk schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	intent := &unstructured.Unstructured{}
	if u, ok := obj.(*unstructured.Unstructured); ok {
		intent.Object = patch.Copy(u.Object)
	} else {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return nil, fmt.Errorf("encoding %s: %w", gvk.Kind, err)
		}
		dropUnset(reflect.ValueOf(obj), content)
		intent.Object = content
	}
	intent.SetGroupVersionKind(gvk)
	for _, serverSet := range []string{"managedFields", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(intent.Object, "metadata", serverSet)
	}
	if gvk.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		foldStringData(intent.Object)
	}
	return intent, nil
}

// dropUnset walks value beside its encoded form, removing nulls and optional zeros.
func dropUnset(value reflect.Value, encoded any) {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	object, _ := encoded.(map[string]any)
	list, _ := encoded.([]any)
	if len(object)+len(list) == 0 || !value.IsValid() || reflect.PointerTo(value.Type()).Implements(reflect.TypeFor[json.Marshaler]()) {
		return
	}
	switch value.Kind() {
	case reflect.Struct:
		dropUnsetFields(value, object)
	case reflect.Map:
		for key, item := range value.Seq2() {
			if key.Kind() == reflect.String {
				dropUnset(item, object[key.String()])
			}
		}
	case reflect.Slice:
		for i := range min(len(list), value.Len()) {
			dropUnset(value.Index(i), list[i])
		}
	}
}

func dropUnsetFields(value reflect.Value, object map[string]any) {
	maps.DeleteFunc(object, func(_ string, encoded any) bool { return encoded == nil })
	for i := range value.NumField() {
		// The encoder omits every optional zero but a struct, and reading a tag is slow.
		if f := value.Field(i); f.Kind() == reflect.String || f.Kind() != reflect.Struct && f.IsZero() {
			continue
		}
		field := value.Type().Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			dropUnset(value.Field(i), object)
			continue
		}
		if name == "" {
			name = field.Name
		}
		encoded, present := object[name]
		switch {
		case !present:
		case strings.Contains(options, "omit") && value.Field(i).IsZero():
			delete(object, name)
		default:
			dropUnset(value.Field(i), encoded)
		}
	}
}

// foldStringData moves stringData into data. The server does that only after it
// has recorded who owns what, so a key dropped from stringData would linger.
func foldStringData(secret map[string]any) {
	texts, _ := secret["stringData"].(map[string]any)
	if len(texts) == 0 {
		return
	}
	data, _ := secret["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range maps.Clone(texts) {
		if text, ok := value.(string); ok {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(texts, key)
		}
	}
	secret["data"] = data
	if len(texts) == 0 {
		delete(secret, "stringData")
	}
}

// Stamp stores the hash of intent in its annotation for controller.
func Stamp(intent *unstructured.Unstructured, controller string) error {
	data, err := json.Marshal(intent.Object) // sorts keys
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	hash := hashVersion + base64.RawURLEncoding.EncodeToString(sum[:16])
	return unstructured.SetNestedField(intent.Object, hash, "metadata", "annotations", HashAnnotationPrefix+controller)
}
