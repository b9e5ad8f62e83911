package apply

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/patch"
)

// A Live object is one that the server holds.
type Live interface {
	metav1.Object
	runtime.Object
}

// A Manager is one controller's identity on its children.
type Manager struct {
	Controller   string   // names the hash annotation
	FieldManager string   // names the entry in managedFields
	Former       []string // field managers whose fields it takes over
}

// Applied reports whether m ever applied live.
func (m Manager) Applied(live metav1.Object) bool {
	_, stamped := live.GetAnnotations()[HashAnnotationPrefix+m.Controller]
	return stamped && slices.ContainsFunc(live.GetManagedFields(), m.isOurs)
}

func (m Manager) isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == m.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// UpToDate reports whether applying the stamped intent would leave live as it is.
func (m Manager) UpToDate(intent *unstructured.Unstructured, live Live) bool {
	annotation := HashAnnotationPrefix + m.Controller
	hash, _, _ := unstructured.NestedString(intent.Object, "metadata", "annotations", annotation)
	entries := live.GetManagedFields()
	at := slices.IndexFunc(entries, m.isOurs)
	if at < 0 || hash != live.GetAnnotations()[annotation] || entries[at].APIVersion != intent.GetAPIVersion() {
		return false
	}
	// Nobody owns an object's identity.
	wanted := without(intent.Object, "apiVersion", "kind")
	metadata, _ := wanted["metadata"].(map[string]any)
	wanted["metadata"] = without(metadata, "name", "namespace", "uid", "resourceVersion")

	return covers(wanted, parseFields(entries[at]), sync.OnceValue(func() surroundings {
		var s surroundings
		if u, ok := live.(*unstructured.Unstructured); ok {
			s.live = u.Object
		} else {
			lean := patch.ShallowCopy(live)
			lean.SetManagedFields(nil)                                            // which are slow to convert
			s.live, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(lean) // without it the answer is a safe no
		}
		for i, entry := range entries {
			if i != at {
				s.others = append(s.others, parseFields(entry))
			}
		}
		return s
	}))
}

// fields is a node of a FieldsV1 tree. Its keys are "f:name" for a field,
// "k:{…}" for a list item with those keys, "v:value" for a member of a set, and
// "." for the node itself.
type fields = map[string]any

func parseFields(entry metav1.ManagedFieldsEntry) (f fields) {
	if entry.FieldsV1 == nil || utiljson.Unmarshal(entry.FieldsV1.GetRawBytes(), &f) != nil {
		return nil
	}
	return f
}

// surroundings is the live value at some path, and what other managers own there.
// It is only worked out where our own entry is ambiguous.
type surroundings struct {
	live   any
	others []fields
}

func (s surroundings) descend(step string, live any) surroundings {
	next := surroundings{live: live}
	for _, other := range s.others {
		if node, ok := other[step].(fields); ok {
			next.others = append(next.others, node)
		}
	}
	return next
}

// covers reports whether ours, our node at some path (nil if we have none), still holds all of wanted.
func covers(wanted any, ours fields, around func() surroundings) bool {
	object, isObject := wanted.(map[string]any)
	if isObject && len(object) == 0 { // {} is recorded like a scalar
		return ours != nil
	}
	if !isObject && isEmpty(wanted) {
		// An empty list is often not recorded. It is only violated by a manager
		// that owns it whole, with something in it.
		return ours != nil || isEmpty(around().live) || !slices.ContainsFunc(around().others, isLeaf)
	}
	if ours == nil && !isObject {
		return false
	}
	switch wanted := wanted.(type) {
	case map[string]any:
		if ours != nil && isLeaf(ours) {
			return coversWhole(wanted, around())
		}
		for name, value := range wanted {
			node, _ := ours["f:"+name].(fields)
			if !covers(value, node, func() surroundings {
				s := around()
				object, _ := s.live.(map[string]any)
				return s.descend("f:"+name, object[name])
			}) {
				return false
			}
		}
	case []any:
		if isLeaf(ours) {
			return coversWhole(wanted, around())
		}
		return coversItems(wanted, ours, around)
	}
	return true
}

// coversWhole decides a leaf that stands for a map or list. Either the value is
// atomic and still ours, or it is not, and every part of it was taken or removed.
func coversWhole(wanted any, s surroundings) bool {
	if slices.ContainsFunc(s.others, func(other fields) bool { return !isLeaf(other) }) {
		return false
	}
	object, isObject := wanted.(map[string]any)
	if !isObject {
		return !isEmpty(s.live)
	}
	live, _ := s.live.(map[string]any)
	for name := range object {
		if _, ok := live[name]; ok {
			return true
		}
	}
	return isZero(object) // which a Go type omits
}

// isZero reports whether value holds nothing but zeros.
func isZero(value any) bool {
	object, isObject := value.(map[string]any)
	for _, inner := range object {
		if !isZero(inner) {
			return false
		}
	}
	return isObject || isEmpty(value) || reflect.ValueOf(value).IsZero()
}

func coversItems(wanted []any, ours fields, around func() surroundings) bool {
	unmatched := map[string]any{} // each step's key or value
	for step := range ours {
		var id any
		if len(step) > 2 && utiljson.Unmarshal([]byte(step[2:]), &id) == nil {
			unmatched[step] = id
		}
	}
	// Items that spell out their key go first, or one that leaves part of it to a default could take their step.
	for _, exact := range []bool{true, false} {
		var rest []any
		for _, item := range wanted {
			step, id := findStep(unmatched, item, exact)
			if step == "" {
				rest = append(rest, item)
				continue
			}
			delete(unmatched, step)
			node, _ := ours[step].(fields)
			if strings.HasPrefix(step, "k:") && !covers(item, node, func() surroundings {
				s := around()
				list, _ := s.live.([]any)
				if at := slices.IndexFunc(list, func(live any) bool { return hasKey(live, id, true) }); at >= 0 {
					return s.descend(step, list[at])
				}
				return s.descend(step, nil)
			}) {
				return false
			}
		}
		wanted = rest
	}
	return len(wanted) == 0
}

func findStep(steps map[string]any, item any, exact bool) (step string, id any) {
	for step, id := range steps {
		if strings.HasPrefix(step, "k:") && hasKey(item, id, exact) || strings.HasPrefix(step, "v:") && reflect.DeepEqual(item, id) {
			return step, id
		}
	}
	return "", nil
}

func hasKey(item, key any, exact bool) bool {
	object, _ := item.(map[string]any)
	parts, _ := key.(map[string]any)
	for name, want := range parts {
		if got, present := object[name]; (present || exact) && !reflect.DeepEqual(got, want) {
			return false
		}
	}
	return true
}

func isLeaf(f fields) bool { return len(f) == 0 }

// isEmpty reports whether value is null or an empty list.
func isEmpty(value any) bool {
	list, isList := value.([]any)
	return value == nil || isList && len(list) == 0
}

func without(object map[string]any, names ...string) map[string]any {
	result := make(map[string]any, len(object))
	for name, value := range object {
		if !slices.Contains(names, name) {
			result[name] = value
		}
	}
	return result
}
