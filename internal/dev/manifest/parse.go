package manifest

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Parse returns the objects in YAML or JSON data, with lists replaced by their
// items. Errors, here and in Apply, call the data file.
func Parse(file string, data []byte) ([]Object, error) {
	values, err := decodeFile(file, data)
	if err != nil {
		return nil, err
	}
	var all []Object
	for _, v := range values {
		objects, err := v.objects()
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// checkKeys refuses keys that JSON cannot hold, or that would silently lose or misplace a value.
func checkKeys(s source) error {
	if s.node == nil {
		return nil
	}
	seen := map[string]bool{}
	for i, child := range s.node.Content {
		at := s.within(child)
		isKey := s.node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && (scalar(child) == nil || child.Tag == "!!null") {
			return at.errorAt("", "invalid YAML: a key must be a string; if this is a template, render it first")
		}
		if isKey && child.Kind == yaml.ScalarNode {
			if seen[child.Value] && child.Value != "<<" {
				return at.errorAt("", `%q is set twice; remove one, or put "---" between two objects`, child.Value)
			}
			if child.Style == 0 && strings.HasPrefix(child.Value, noBreakSpace) {
				return at.errorAt("", "this line is indented with no-break spaces; indent with plain spaces")
			}
			seen[child.Value] = true
		}
		if err := checkKeys(at); err != nil {
			return err
		}
	}
	return nil
}

// within narrows the source to one of its nodes, if that is known.
func (s source) within(node *yaml.Node) source {
	if node != nil {
		s.node = node
	}
	return s
}

func (v value) objects() ([]Object, error) {
	switch content := v.content.(type) {
	case nil:
		return nil, nil
	case []any:
		return listItems(v.source, content, nil)
	case map[string]any:
		kind, _ := content["kind"].(string)
		items, hasItems := content["items"]
		if list, ok := items.([]any); strings.HasSuffix(kind, "List") && (ok || hasItems && items == nil) {
			// The server leaves the type off the items of a list such as PodList.
			itemType := map[string]any{"apiVersion": content["apiVersion"], "kind": strings.TrimSuffix(kind, "List")}
			_, node := entry(v.node, "items")
			return listItems(v.within(node), list, itemType)
		}
		object := Object{&unstructured.Unstructured{Object: content}, v.source}
		return []Object{object}, object.check()
	default:
		return nil, v.errorAt("", "this is not a Kubernetes object; one has apiVersion, kind and metadata")
	}
}

func listItems(list source, items []any, itemType map[string]any) ([]Object, error) {
	var all []Object
	for i, item := range items {
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			maps.Copy(fields, itemType)
		}
		objects, err := value{list.within(element(list.node, strconv.Itoa(i))), item}.objects()
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// check verifies what it takes to send the object. The rest is the server's to judge.
func (o Object) check() error {
	if strings.HasPrefix(o.GetAPIVersion(), "kustomize.config.k8s.io/") {
		return o.source.errorAt("", `this is a kustomization; apply the output of "kubectl kustomize" instead`)
	}
	for _, field := range []string{"apiVersion", "kind", "metadata.name", "metadata.namespace"} {
		content, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(field, ".")...)
		text, isText := content.(string)
		if content != nil && !isText {
			return o.source.errorAt(field, "%s must be a string; put it in quotes", field)
		}
		if text == "" && field != "metadata.namespace" {
			return o.source.errorAt(field, "%s is missing; every object needs apiVersion, kind and metadata.name", field)
		}
	}
	if version, err := schema.ParseGroupVersion(o.GetAPIVersion()); err != nil || version.Version == "" {
		return o.errorAt("apiVersion", "apiVersion %q must look like v1 or apps/v1", o.GetAPIVersion())
	}
	if o.GetAPIVersion() == "v1" && o.GetKind() == "Secret" {
		return o.checkSecret()
	}
	return nil
}

// checkSecret finds the mistakes that the server would answer by quoting the value.
func (o Object) checkSecret() error {
	for _, field := range []string{"data", "stringData"} {
		values, ok := o.Object[field].(map[string]any)
		if !ok && o.Object[field] != nil {
			return o.errorAt(field, "%s must map keys to strings", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			path := field + "[" + key + "]"
			text, ok := values[key].(string)
			if !ok && values[key] != nil {
				return o.errorAt(path, "%s must be a string; put it in quotes", path)
			}
			if _, err := base64.StdEncoding.DecodeString(text); err != nil && field == "data" {
				return o.errorAt(path, "%s is not base64; encode it, or move it to stringData", path)
			}
		}
	}
	return nil
}
