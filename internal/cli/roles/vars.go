package roles

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
)

// variables returns the extra variables of a run. All that comes from obj is marked as text.
// They are of use even with an error, since they lack what that names.
func (e *entry) variables(obj *unstructured.Unstructured, written ...map[string]any) (_ map[string]any, err error) {
	spec, isMap := obj.Object["spec"].(map[string]any)
	if !isMap && obj.Object["spec"] != nil {
		err = settle.Stalled("Invalid", "the spec must be a map of variables")
	}
	var refused string
	same := func(key string) string { return key }
	rename := same
	if e.snakeCase {
		rename = snakeCase
	}
	vars := asText(spec, rename, &refused).(map[string]any)
	for name := range vars {
		if strings.HasPrefix(name, "ansible_") {
			refused = max(refused, name)
			delete(vars, name)
		}
	}
	if refused != "" {
		err = settle.Stalled("Invalid", "the spec cannot have the key %q, since Ansible would act on it; rename it", refused)
	}
	name := strings.NewReplacer(".", "_", "-", "_").Replace("_" + e.kind.Group + "_" + strings.ToLower(e.kind.Kind))
	vars[name], vars[name+"_spec"] = asText(obj.Object, same, new(string)), asText(spec, same, new(string))
	vars["ansible_operator_meta"] = asText(map[string]any{"name": obj.GetName(), "namespace": obj.GetNamespace()}, same, new(string))
	for _, more := range written {
		maps.Copy(vars, more)
	}
	return vars, err
}

// activeKey matches a key that Ansible may evaluate or decode. Unlike a value, a key cannot be marked.
var activeKey = regexp.MustCompile(`\{[{%#]|^#jinja2:|^__ansible_`)

// asText returns value with each string marked so that it is never a template. It leaves out active keys, and names one in refused.
func asText(value any, rename func(string) string, refused *string) any {
	switch value := value.(type) {
	case string:
		return map[string]string{"__ansible_unsafe": value}
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = asText(item, rename, refused)
		}
		return list
	case map[string]any:
		fields := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) { // two may get one name
			if name := rename(key); activeKey.MatchString(name) {
				*refused = key
			} else {
				fields[name] = asText(value[key], rename, refused)
			}
		}
		return fields
	}
	return value
}

var digitsBetween = regexp.MustCompile(`([a-zA-Z])(\d+)([a-zA-Z]\d+)`)

// snakeCase names a key exactly as Operator SDK does, oddities and all, since roles rely on those.
func snakeCase(key string) string {
	key = strings.Trim(digitsBetween.ReplaceAllString(key, "$1 $2 $3"), " ")
	isUpper := func(text string, i int) bool { return i < len(text) && 'A' <= text[i] && text[i] <= 'Z' }
	isLower := func(text string, i int) bool { return i < len(text) && 'a' <= text[i] && text[i] <= 'z' }
	capital, acronyms := isUpper(key, 0), []string{"HTTP", "URL", "IP"}
	for _, acronym := range acronyms {
		key = setApart(key, acronym)
	}
	words := []string{""}
	for i, r := range key {
		switch word := &words[len(words)-1]; {
		case strings.ContainsRune(" _-", r):
			words = append(words, "")
		case *word != "" && isUpper(key, i) && isLower(key, i+1):
			words = append(words, string(r))
		case *word != "" && isLower(key, i) && isUpper(key, i+1):
			*word += string(r)
			words = append(words, "")
		default:
			*word += string(r)
		}
	}
	if capital && !slices.Contains(acronyms, strings.ToUpper(words[0])) {
		words = slices.Insert(words, 0, "")
	}
	return strings.ToLower(strings.Join(words, "_"))
}

// setApart puts underscores around the first use of an acronym, or of its plural.
func setApart(key, acronym string) string {
	before, after, found := strings.Cut(key, acronym)
	if !found {
		return key
	}
	if rest, plural := strings.CutPrefix(after, "s"); plural {
		acronym, after = acronym+"S", rest
	}
	switch {
	case after == "":
		return before + "_" + acronym
	case before == "":
		return acronym + "_" + after
	}
	return before + "_" + acronym + "_" + after
}
