package build

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A chart's template is made from the fields of an object, some of which are replaced by values of these
// types. They are the only way to write a template action: every string is written so that it stays text.
type (
	// An inline is a scalar, written as it is.
	inline string
	// A block is a pipeline that returns YAML: the value of a field, or further items of a list.
	block string
	// An optional field or item is there only if its condition holds.
	optional struct {
		condition string
		value     any
	}
	fields = map[string]any
)

// ifSet returns the map or list that a chart's value holds, and nothing if that is empty.
func ifSet(value string) optional { return optional{value, block("toYaml " + value)} }

// A document is one object of a template.
type document struct {
	fields  fields
	control string // an "if" or a "range" around it, if any
}

// at returns the map at a path, which it makes if need be.
func at(f fields, path ...string) fields {
	for _, key := range path {
		next, ok := f[key].(fields)
		if !ok {
			next = fields{}
			f[key] = next
		}
		f = next
	}
	return f
}

// itemsOf returns the maps in a list.
func itemsOf(f fields, key string) (items []fields) {
	list, _ := f[key].([]any)
	for _, item := range list {
		if item, ok := item.(fields); ok {
			items = append(items, item)
		}
	}
	return items
}

func appendTo(f fields, key string, items ...any) {
	list, _ := f[key].([]any)
	f[key] = append(list, items...)
}

// substitute replaces the items of a list that are among the keys of with.
func substitute(f fields, key string, with map[string]any) {
	list, _ := f[key].([]any)
	for i, item := range list {
		if text, ok := item.(string); ok && with[text] != nil {
			list[i] = with[text]
		}
	}
}

func writeTemplate(documents []document) []byte {
	var w templateWriter
	for _, d := range documents {
		if d.control != "" {
			w.line(0, "{{- "+d.control+" }}")
		}
		w.line(0, "---")
		w.fields(0, d.fields)
		if d.control != "" {
			w.line(0, "{{- end }}")
		}
	}
	return []byte(strings.Join(w.lines, "\n") + "\n")
}

type templateWriter struct{ lines []string }

func (w *templateWriter) line(indent int, text string) {
	w.lines = append(w.lines, strings.Repeat(" ", indent)+text)
}

func (w *templateWriter) fields(indent int, f fields) {
	for _, key := range slices.Sorted(maps.Keys(f)) {
		w.entry(indent, scalar(key)+":", f[key])
	}
}

// entry writes a value after its lead, which is a key and a colon, or a dash.
func (w *templateWriter) entry(indent int, lead string, value any) {
	if condition := conditionOf(value); condition != "" {
		w.line(indent, "{{- if "+condition+" }}")
		defer w.line(indent, "{{- end }}")
	}
	switch v := value.(type) {
	case optional:
		w.entry(indent, lead, v.value)
	case block:
		if lead != "-" {
			w.line(indent, lead)
			indent += 2
		}
		w.line(indent, fmt.Sprintf("{{- %s | nindent %d }}", v, indent))
	case fields:
		if len(v) == 0 {
			w.line(indent, lead+" {}")
			return
		}
		w.line(indent, lead)
		first := len(w.lines)
		w.fields(indent+2, v)
		if text := strings.TrimSpace(w.lines[first]); lead == "-" && !strings.HasPrefix(text, "{{") {
			w.lines[first-1] += " " + text
			w.lines = slices.Delete(w.lines, first, first+1)
		}
	case []any:
		if len(v) == 0 {
			w.line(indent, lead+" []")
			return
		}
		if w.line(indent, lead); lead == "-" {
			indent += 2
		}
		for _, item := range v {
			w.entry(indent, "-", item)
		}
	case inline:
		w.line(indent, lead+" "+string(v))
	case string:
		w.line(indent, lead+" "+scalar(v))
	case nil:
		w.line(indent, lead+" null")
	default: // a number or a bool
		w.line(indent, fmt.Sprint(lead, " ", v))
	}
}

// conditionOf returns when a value is there, or "" if it always is. A map or
// a list whose entries are all optional is too, since it would otherwise be null.
func conditionOf(value any) string {
	var entries []any
	switch v := value.(type) {
	case optional:
		return v.condition
	case fields:
		entries = slices.Collect(maps.Values(v))
	case []any:
		entries = v
	}
	var conditions []string
	for _, entry := range entries {
		condition := conditionOf(entry)
		if condition == "" {
			return ""
		}
		conditions = append(conditions, condition)
	}
	if len(conditions) > 1 {
		return "or (" + strings.Join(slices.Sorted(slices.Values(conditions)), ") (") + ")"
	}
	return strings.Join(conditions, "")
}

var (
	plain   = regexp.MustCompile(`^[A-Za-z][\w./-]*$`)
	keyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

func scalar(text string) string {
	if plain.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	return `"` + escape(text) + `"`
}

// escape returns text as it stands between YAML's double quotes, whose escapes include all of Go's.
// Helm would take two braces for an action, and removes "<no value>" from all that it renders.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(strings.ReplaceAll(quoted[1:len(quoted)-1], "{{", `\x7b\x7b`), "<no value>", `\x3cno value>`)
}
