package manifest

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

const outsideObject = `this line is outside the object above; fix its indentation, or put "---" before it`

// decodeYAML takes positions from one parser and values from another: kubectl's,
// which differs on scalars such as yes and 2025-01-01.
func (d document) decodeYAML() ([]value, error) {
	node, err := parseNode(d.text)
	if err != nil {
		return nil, d.syntaxError(err)
	}
	v := value{source: d.within(node)}
	if err := checkKeys(v.source); err != nil {
		return nil, err
	}
	data, err := kubeyaml.YAMLToJSON([]byte(d.text))
	if err == nil {
		err = kubejson.Unmarshal(data, &v.content)
	}
	if err != nil {
		return nil, v.within(unconvertible(node)).errorAt("", "invalid YAML: %s", reword(err.Error()))
	}
	return []value{v}, nil
}

// unconvertible returns the first scalar that has no JSON form, such as .inf, or nil.
func unconvertible(node *yaml.Node) *yaml.Node {
	for _, child := range node.Content {
		if found := unconvertible(child); found != nil {
			return found
		}
	}
	if node.Kind != yaml.ScalarNode {
		return nil
	}
	var content any
	if node.Decode(&content) == nil {
		if _, err := kubejson.Marshal(content); err == nil {
			return nil
		}
	}
	return node
}

// parseNode refuses text after the first value, which kubectl's parser would drop.
func parseNode(text string) (*yaml.Node, error) {
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	switch err := decoder.Decode(&extra); {
	case err == nil:
		return nil, &yaml.LoadError{Message: outsideObject, Mark: yaml.Mark{Line: extra.Line}}
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return document.Content[0], nil
}

// syntaxError reports an error of parseNode at the line to fix.
func (d document) syntaxError(err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return d.errorAt("", "invalid YAML: %s", reword(err.Error()))
	}
	line := syntax.Mark.Line
	switch {
	case syntax.Stage == yaml.ReaderStage: // it gives only an offset
		line = 1 + strings.Count(d.text[:min(syntax.Mark.Index, len(d.text))], "\n")
	case syntax.Stage == yaml.ScannerStage && syntax.ContextMark.Line > 0 && !strings.Contains(syntax.Message, "tab character"):
		line = syntax.ContextMark.Line // where the unfinished string or key starts
	}
	lines := strings.Split(strings.TrimRight(d.text, "\n"), "\n")
	index, fix := findCause(lines, min(max(line, 1), len(lines))-1)
	return d.errorOnLine(index+1, "invalid YAML: %s%s", reword(syntax.Message), fix)
}

// reword replaces the parsers' messages that are obscure, or that quote a value, which may be a Secret's.
func reword(message string) string {
	message = strings.TrimPrefix(message, "yaml: ")
	switch {
	case strings.HasPrefix(message, "invalid map key"), strings.HasPrefix(message, "unsupported map key"):
		return "a key must be a string"
	case strings.Contains(message, "<document start>"):
		return outsideObject
	case strings.HasPrefix(message, "unknown anchor"):
		return "unknown anchor; put a value that starts with * in quotes"
	case strings.HasPrefix(message, "cannot decode"), strings.HasPrefix(message, "cannot construct"):
		return "the value does not fit its tag"
	}
	return message
}

var yamlKey = regexp.MustCompile(`:\s`)

// findCause returns the line to fix, and how, given the line where parsing failed.
// Lines with no key read as one long string, so their fault shows only at the next key.
func findCause(lines []string, failed int) (index int, fix string) {
	if strings.HasPrefix(strings.TrimLeft(lines[failed], " "), "\t") {
		return failed, "; indent with plain spaces"
	}
	for i := failed; i == failed || i >= 0 && !yamlKey.MatchString(lines[i]); i-- {
		if fix := hint(lines[i]); fix != "" {
			return i, fix
		}
	}
	return failed, ""
}
