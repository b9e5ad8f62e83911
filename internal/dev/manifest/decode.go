package manifest

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

// A value is decoded JSON or YAML.
type value struct {
	source
	content any
}

// decode returns the one value of a YAML document, or a run of JSON values.
func (d document) decode() ([]value, error) {
	start := strings.TrimSpace(d.text)
	if !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
		return d.decodeYAML()
	}
	values, jsonErr := d.decodeJSON()
	if jsonErr == nil {
		return values, nil
	}
	values, err := d.decodeYAML() // in flow style
	if err != nil && jsonStart.MatchString(start) {
		return nil, jsonErr
	}
	return values, err
}

var jsonStart = regexp.MustCompile(`^[\[{\s]+["/]`)

func (d document) decodeJSON() ([]value, error) {
	var values []value
	decoder := json.NewDecoder(strings.NewReader(d.text))
	line, counted := 1, 0
	lineAt := func(offset int) int {
		line += strings.Count(d.text[counted:offset], "\n")
		counted = offset
		return line
	}
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			// Decode the rest again: a Decoder's offsets leave out white space between values.
			offset := len(strings.TrimRight(d.text, " \t\n"))
			rest := int(decoder.InputOffset())
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(d.text[rest:offset]), &raw)); ok {
				offset = rest + max(0, int(syntax.Offset)-1)
			}
			number := lineAt(offset)
			return nil, d.errorOnLine(number, "invalid JSON: %w%s", err, hint(strings.Split(d.text, "\n")[number-1]))
		}
		v := value{source: source{file: d.file, line: d.line + lineAt(int(decoder.InputOffset())-len(raw)) - 1}}
		if err := kubejson.Unmarshal(raw, &v.content); err != nil {
			return nil, v.errorAt("", "invalid JSON: %w", err)
		}
		v.node, _ = parseNode(string(raw)) // the rare JSON that is not YAML gets coarser positions
		values = append(values, v)
	}
}

func (d document) decodeYAML() ([]value, error) {
	node, content, err := parseYAML(d.text)
	if err == nil {
		return []value{{source{file: d.file, line: d.line, node: node}, content}}, nil
	}

	// The parser often names the enclosing block, or no line at all. The mistake
	// is on the first line that makes the text so far fail in the same way.
	problem := yamlProblem(err)
	lines := strings.SplitAfter(strings.TrimRight(d.text, "\n"), "\n")
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, _, err := parseYAML(strings.Join(lines[:i+1], ""))
		return err != nil && yamlProblem(err) == problem
	})
	index, fix := blame(lines, index)
	return nil, d.errorOnLine(index+1, "invalid YAML: %s%s", problem, fix)
}

var yamlKey = regexp.MustCompile(`:\s`)

// blame returns the line to fix, and how, given the line where parsing failed.
// Lines with no key read as one long string, so their fault shows only at the next key.
func blame(lines []string, failed int) (index int, fix string) {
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

// parseYAML takes positions from one parser and values from another: kubectl's,
// which differs on scalars such as yes and 2025-01-01.
func parseYAML(text string) (node *yaml.Node, content any, err error) {
	if node, err = parseNode(text); err != nil {
		return nil, nil, err
	}
	data, err := kubeyaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, nil, err
	}
	err = kubejson.Unmarshal(data, &content)
	return node, content, err
}

// parseNode refuses text after the first value, which kubectl's parser would drop.
func parseNode(text string) (*yaml.Node, error) {
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	if err := decoder.Decode(&extra); !errors.Is(err, io.EOF) {
		return nil, errors.New(`this line is outside the object above; fix its indentation, or put "---" before it`)
	}
	return document.Content[0], nil
}

var yamlErrorPrefix = regexp.MustCompile(`^(yaml: )?(line \d+: )?`)

// yamlProblem returns the parser's complaint with no position, and with no
// quoted content, which may be a Secret's.
func yamlProblem(err error) string {
	problem := yamlErrorPrefix.ReplaceAllString(err.Error(), "")
	switch {
	case strings.HasPrefix(problem, "invalid map key"), strings.HasPrefix(problem, "unsupported map key"):
		return "a key must be a string"
	case strings.HasPrefix(problem, "unknown anchor"):
		return "unknown anchor; put a value that starts with * in quotes"
	case strings.HasPrefix(problem, "cannot decode"):
		return "the value does not fit its tag"
	}
	return problem
}

// hint suggests a fix for a line that does not parse, if its fault is a common one.
func hint(line string) string {
	text := strings.TrimLeft(line, " \t")
	switch {
	case strings.Contains(line, noBreakSpace):
		return "; replace no-break spaces with plain spaces"
	case strings.HasPrefix(text, "```"):
		return "; remove the Markdown code fence"
	case strings.HasPrefix(text, "//"), strings.HasPrefix(text, "/*"):
		return "; remove the comment"
	case strings.Contains(line, "{{"):
		return "; if this is a template, render it first"
	}
	return ""
}
