package manifest

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// A value is decoded JSON or YAML.
type value struct {
	source
	content any
}

// decodeFile returns the values in a file, in order.
func decodeFile(file string, data []byte) ([]value, error) {
	text, err := decodeText(file, data)
	if err != nil {
		return nil, err
	}
	documents, err := splitDocuments(file, text)
	if err != nil {
		return nil, err
	}
	var all []value
	for _, d := range documents {
		values, err := d.decode()
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
	}
	return all, nil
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
		if err := checkKeys(v.source); err != nil {
			return nil, err
		}
		values = append(values, v)
	}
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
