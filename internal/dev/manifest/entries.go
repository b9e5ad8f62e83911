package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An Entry is one item of a file that is a list of maps.
type Entry struct {
	source source
	path   string
	fields map[string]any
}

// ParseEntries accepts the same encodings and line ends as Parse, and its errors name the line too.
func ParseEntries(file string, data []byte) (entries []Entry, err error) {
	values, err := decodeFile(file, data)
	if err != nil {
		return nil, err
	}
	for _, v := range values {
		items, ok := v.content.([]any)
		if !ok && v.content != nil {
			return nil, v.errorAt("", `it must be a list, with "- " before each entry`)
		}
		for i, item := range items {
			e := Entry{source: v.source, path: fmt.Sprintf("[%d]", i)}
			if e.fields, ok = item.(map[string]any); !ok {
				return nil, e.Errorf("", `an entry must be lines such as "key: value"`)
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// Has reports whether key has a value.
func (e Entry) Has(key string) bool { return e.fields[key] != nil }

// Expand replaces each value that is text, at any depth, with what f makes of it.
func (e Entry) Expand(f func(string) string) { expand(e.fields, f) }

func expand(value any, f func(string) string) any {
	switch value := value.(type) {
	case string:
		return f(value)
	case map[string]any:
		for key, inner := range value {
			value[key] = expand(inner, f)
		}
	case []any:
		for i, inner := range value {
			value[i] = expand(inner, f)
		}
	}
	return value
}

// Only refuses any key but those named.
func (e Entry) Only(keys ...string) error {
	for _, key := range slices.Sorted(maps.Keys(e.fields)) {
		if !slices.Contains(keys, key) {
			return e.Errorf(key, "there is no key %q here; the keys are %s", key, strings.Join(keys, ", "))
		}
	}
	return nil
}

// Decode fills into as encoding/json would, if key has a value. want says what that must be.
func (e Entry) Decode(key string, into any, want string) error {
	text, err := json.Marshal(e.fields[key])
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if e.Has(key) && (err != nil || decoder.Decode(into) != nil) {
		return e.Errorf(key, "%s must be %s", key, want)
	}
	return nil
}

// Errorf returns an error that starts with the file and line of a key, or of the entry if that is empty.
func (e Entry) Errorf(key, format string, args ...any) error {
	return e.source.errorAt(strings.TrimSuffix(e.path+"."+key, "."), format, args...)
}
