package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// The fields that an entry has without an index.
const (
	NameField      = "metadata.name"
	NamespaceField = "metadata.namespace"
)

// A FieldTerm is one requirement of a field selector.
type FieldTerm struct {
	Field, Value string
	Not          bool
	Index        string // that has the field's values; the name and the namespace need none
}

// SelectFields narrows q by the requirements of selector.
func (q *Query) SelectFields(selector fields.Selector) {
	requirements := selector.Requirements()
	if len(requirements) == 0 && !selector.Matches(fields.Set{}) { // fields.Nothing, which no term can express
		q.Labels = labels.Nothing()
	}
	for _, r := range requirements {
		q.Fields = append(q.Fields, FieldTerm{Field: r.Field, Value: r.Value, Not: r.Operator == selection.NotEquals})
	}
}

// String returns t as the server takes it.
func (t FieldTerm) String() string {
	if t.Not {
		return fields.OneTermNotEqualSelector(t.Field, t.Value).String()
	}
	return fields.OneTermEqualSelector(t.Field, t.Value).String()
}

// matches is true if the entry's value is not known.
func (t FieldTerm) matches(e *Entry) bool {
	switch {
	case t.Index != "":
		values, known := e.IndexValues(t.Index)
		return !known || slices.Contains(values, t.Value) != t.Not
	case t.Field == NameField:
		return (e.Key().Name == t.Value) != t.Not
	case t.Field == NamespaceField:
		return (e.Key().Namespace == t.Value) != t.Not
	}
	return true
}
