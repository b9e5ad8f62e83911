package faults

import "slices"

const (
	// Write, as a Match's Verb, selects create, update, patch, delete and deletecollection.
	Write = "write"
	// None, in a field of a Match, selects requests in which that field is empty:
	// as the Subresource, those for the object itself.
	None = "<none>"
)

// A Match selects requests by the fields of [Request] with the same names. An
// empty field selects anything, so the zero Match selects everything, discovery
// included. A watch across all namespaces has no Namespace.
type Match struct {
	Verb        string // get, list, watch, create, update, patch, delete, deletecollection or Write
	Group       string
	Resource    string // plural and lower case, as in "configmaps"
	Subresource string
	Namespace   string
	Name        string

	// If, when set, must hold too. It must not call the Injector.
	If func(Request) bool
}

func (m Match) selects(req Request) bool {
	return (fieldSelects(m.Verb, req.Verb) || m.Verb == Write && req.IsWrite()) &&
		fieldSelects(m.Group, req.Group) &&
		fieldSelects(m.Resource, req.Resource) &&
		fieldSelects(m.Subresource, req.Subresource) &&
		fieldSelects(m.Namespace, req.Namespace) &&
		fieldSelects(m.Name, req.Name) &&
		(m.If == nil || m.If(req))
}

func fieldSelects(want, got string) bool {
	return want == "" || want == got || want == None && got == ""
}

// IsWrite reports whether r is of a verb that [Write] selects.
func (r Request) IsWrite() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}
