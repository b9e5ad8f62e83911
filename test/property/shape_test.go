package property

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// An object is decoded JSON. Functions here return new ones, which may share parts with their arguments.
type object = map[string]any

// A shape is a place in upstream's schema. It says which values are atomic, and what tells list items apart.
type shape struct {
	schema *smd.Schema
	ref    smd.TypeRef
}

// asMap returns v and its schema, if it is a map or struct whose fields are separate.
func (s shape) asMap(v any) (object, *smd.Map) {
	atom, _ := s.schema.Resolve(s.ref)
	if m, ok := v.(object); ok && atom.Map != nil && atom.Map.ElementRelationship != smd.Atomic {
		return m, atom.Map
	}
	return nil, nil
}

// asList returns v and its schema, if it is a list whose items are separate.
func (s shape) asList(v any) ([]any, *smd.List) {
	atom, _ := s.schema.Resolve(s.ref)
	if l, ok := v.([]any); ok && atom.List != nil && atom.List.ElementRelationship == smd.Associative {
		return l, atom.List
	}
	return nil, nil
}

func (s shape) field(m *smd.Map, name string) shape {
	if f, ok := m.FindField(name); ok {
		return shape{s.schema, f.Type}
	}
	return shape{s.schema, m.ElementType}
}

func (s shape) item(l *smd.List) shape { return shape{s.schema, l.ElementType} }

// key returns an item's step in a path, such as "[main]" or "[80/TCP]".
func (s shape) key(l *smd.List, item any) string {
	if len(l.Keys) == 0 {
		return fmt.Sprintf("[%v]", item)
	}
	atom, _ := s.schema.Resolve(l.ElementType)
	var parts []string
	for _, name := range l.Keys {
		value := item.(object)[name]
		if f, _ := atom.FindField(name); value == nil {
			value = f.Default
		}
		parts = append(parts, fmt.Sprint(value))
	}
	return "[" + strings.Join(parts, "/") + "]"
}

// present is the value of a struct, map or list item whose content has paths of its own.
const present = "{…}"

// fields is an object taken apart, by paths such as ".spec.containers[main].image".
type fields struct {
	values map[string]string   // in JSON, or present; empty for what is absent
	order  map[string][]string // the keys of each list
}

func (f fields) has(path string) bool { return f.values[path] != "" }

func (f fields) paths() []string { return slices.Sorted(maps.Keys(f.values)) }

// within reports whether path is ancestor, or lies below it.
func within(path, ancestor string) bool {
	rest, ok := strings.CutPrefix(path, ancestor)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// flatten takes obj apart. Of items with one key the last counts, as in a container's env.
func (s shape) flatten(obj object) fields {
	f := fields{map[string]string{}, map[string][]string{}}
	s.flattenInto(f, "", obj)
	return f
}

func (s shape) flattenInto(f fields, path string, v any) {
	if m, schema := s.asMap(v); schema != nil {
		f.values[path] = present
		for name, value := range m {
			s.field(schema, name).flattenInto(f, path+"."+name, value)
		}
	} else if l, schema := s.asList(v); schema != nil {
		for _, item := range slices.Backward(l) {
			if key := s.key(schema, item); !slices.Contains(f.order[path], key) {
				f.order[path] = slices.Insert(f.order[path], 0, key)
				s.item(schema).flattenInto(f, path+key, item)
			}
		}
	} else if v != nil {
		f.values[path] = encode(v)
	}
}

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // it came from JSON
	}
	return string(text)
}

// merge lays patch over base. A null removes a field, and patch's items end up in its order.
func (s shape) merge(base, patch object) object { return s.mergeValues(base, patch).(object) }

func (s shape) mergeValues(base, patch any) any {
	if m, schema := s.asMap(patch); schema != nil {
		old, _ := base.(object)
		merged := object{}
		maps.Copy(merged, old)
		for name, value := range m {
			if merged[name] = s.field(schema, name).mergeValues(old[name], value); value == nil {
				delete(merged, name)
			}
		}
		return merged
	}
	l, schema := s.asList(patch)
	if schema == nil {
		return patch
	}
	old, _ := base.([]any)
	merged := append([]any{}, old...)
	var places []int
	var items []any
	for _, item := range l {
		i := slices.IndexFunc(old, func(o any) bool { return s.key(schema, o) == s.key(schema, item) })
		if i < 0 || slices.Contains(places, i) {
			i, merged = len(merged), append(merged, nil)
		}
		places, items = append(places, i), append(items, s.item(schema).mergeValues(merged[i], item))
	}
	slices.Sort(places)
	for n, i := range places {
		merged[i] = items[n]
	}
	return merged
}

// rewrite calls change for each path from the top down. Nil removes a value, but an item keeps its key.
func (s shape) rewrite(obj object, change func(path string, v any) any) object {
	result, _ := s.rewriteValue("", obj, change).(object)
	return result
}

func (s shape) rewriteValue(path string, v any, change func(string, any) any) any {
	v = change(path, v)
	if m, schema := s.asMap(v); schema != nil {
		result := object{}
		for name, value := range m {
			if value = s.field(schema, name).rewriteValue(path+"."+name, value, change); value != nil {
				result[name] = value
			}
		}
		return result
	}
	l, schema := s.asList(v)
	if schema == nil {
		return v
	}
	result := []any{}
	for _, item := range l {
		changed := s.item(schema).rewriteValue(path+s.key(schema, item), item, change)
		if changed == nil {
			continue
		}
		for _, name := range schema.Keys {
			if key := item.(object)[name]; key != nil {
				changed.(object)[name] = key
			}
		}
		result = append(result, changed)
	}
	return result
}

// without returns obj less the given paths.
func (s shape) without(obj object, paths []string) object {
	return s.rewrite(obj, func(path string, v any) any {
		if slices.Contains(paths, path) {
			return nil
		}
		return v
	})
}

// only returns the given paths of obj, and what leads to them.
func (s shape) only(obj object, paths []string) object {
	return s.rewrite(obj, func(path string, v any) any {
		if path == "" || leadsTo(path, paths) {
			return v
		}
		return nil
	})
}

func leadsTo(ancestor string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return within(path, ancestor) })
}
