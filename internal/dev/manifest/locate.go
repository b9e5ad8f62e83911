package manifest

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// locate follows a field path from node as far as the text goes, and returns
// the line that it got to. Paths come from validation ("a.b[0].c", "a[key]")
// and from server-side apply (`.a.b[name="x"].c`).
func locate(node *yaml.Node, path string) int {
	line := node.Line
	for path != "" {
		var label *yaml.Node
		if label, node, path = step(node, strings.TrimPrefix(path, ".")); node == nil {
			break
		}
		line = label.Line
	}
	return line
}

// step follows the first element of path. The label is where the child starts:
// its key, or the child itself in a sequence.
func step(node *yaml.Node, path string) (label, child *yaml.Node, rest string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if inner, ok := strings.CutPrefix(path, "["); ok {
		selector, rest, _ := strings.Cut(inner, "]")
		if node.Kind == yaml.SequenceNode {
			child = element(node, selector)
			return child, child, rest
		}
		label, child = entry(node, selector)
		return label, child, rest
	}
	// Keys may hold dots, so try the longest first.
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		if label, child = entry(node, path[:end]); child != nil {
			return label, child, path[end:]
		}
	}
	return nil, nil, ""
}

// entry returns nils unless node is a mapping with that key.
func entry(node *yaml.Node, name string) (key, value *yaml.Node) {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil, nil
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == name {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}

var listKey = regexp.MustCompile(`(\w+)="?([^",]*)`)

// element finds an element of a sequence by its index, or by keys such as `port=80,protocol="TCP"`.
func element(node *yaml.Node, selector string) *yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	if i, err := strconv.Atoi(selector); err == nil && i >= 0 && i < len(node.Content) {
		return node.Content[i]
	}
	keys := listKey.FindAllStringSubmatch(selector, -1)
	for _, candidate := range node.Content {
		matches := len(keys) > 0
		for _, key := range keys {
			// A key that is absent was defaulted by the server.
			if _, value := entry(candidate, key[1]); value != nil && value.Value != key[2] {
				matches = false
			}
		}
		if matches {
			return candidate
		}
	}
	return nil
}
