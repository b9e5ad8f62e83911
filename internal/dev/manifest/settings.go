package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Settings are a YAML file of keys and plain values, each read as the text that it is written as.
type Settings struct{ source source }

// ParseSettings accepts the same encodings and line ends as Parse, and its errors name the line too.
func ParseSettings(file string, data []byte) (Settings, error) {
	values, err := decodeFile(file, data)
	if err != nil {
		return Settings{}, err
	}
	if len(values) != 1 || values[0].node == nil || values[0].node.Kind != yaml.MappingNode {
		return Settings{}, fmt.Errorf(`%s must be one document of lines such as "key: value"`, file)
	}
	return Settings{values[0].source}, nil
}

// Only refuses any key but those named, and any value that is a list or a map. A key
// that is named with a final "[]" is for List, which checks its value.
func (s Settings) Only(keys ...string) error {
	for pair := range slices.Chunk(s.source.node.Content, 2) {
		switch key, at := pair[0].Value, s.source.within(pair[0]); {
		case slices.Contains(keys, key+"[]"):
		case !slices.Contains(keys, key) || strings.HasSuffix(key, "[]"):
			return at.errorAt("", "there is no setting %q; the settings are %s", key, strings.ReplaceAll(strings.Join(keys, ", "), "[]", ""))
		case scalar(pair[1]) == nil:
			return at.errorAt("", "%s must be one value", key)
		}
	}
	return nil
}

// Get returns a value, or "" if there is none.
func (s Settings) Get(key string) string {
	_, node := entry(s.source.node, key)
	if node = scalar(node); node == nil || node.Tag == "!!null" {
		return ""
	}
	return node.Value
}

// Bool returns a value such as true or off, and false if there is none.
func (s Settings) Bool(key string) (bool, error) {
	switch strings.ToLower(s.Get(key)) {
	case "true", "yes", "on":
		return true, nil
	case "", "false", "no", "off":
		return false, nil
	}
	return false, s.source.errorAt(key, "%s must be true or false", key)
}

// List returns the values of a list, or nil if the key is not there.
func (s Settings) List(key string) (values []string, err error) {
	_, node := entry(s.source.node, key)
	if node == nil {
		return nil, nil
	}
	if node.Kind != yaml.SequenceNode || len(node.Content) == 0 || slices.ContainsFunc(node.Content, func(item *yaml.Node) bool { return scalar(item) == nil }) {
		return nil, s.source.errorAt(key, "%s must be a list of one or more values, such as [a, b], or be left out", key)
	}
	for _, item := range node.Content {
		values = append(values, scalar(item).Value)
	}
	return values, nil
}

// ErrorAt returns err after the file and line of a key.
func (s Settings) ErrorAt(key string, err error) error { return s.source.errorAt(key, "%w", err) }

func scalar(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node == nil || node.Kind != yaml.ScalarNode {
		return nil
	}
	return node
}
