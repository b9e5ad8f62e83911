package cache

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// A Scope is which objects of a kind are held, and in what form.
type Scope struct {
	Namespaces []string        // sorted; none means all, unless Selected
	Selected   bool            // Namespaces are those that Config.NamespaceSelector matches at present
	Labels     labels.Selector // nil means all
	Fields     fields.Selector // nil means all
	// ByNamespace gives each namespace that is read a watch of its own, for an identity
	// that may not watch all. Only a read of all namespaces watches those.
	ByNamespace bool
	JSON        bool // never ask for protobuf
	OnDemand    bool // watch metadata, and fetch a body when it is read
}

// HasSelector reports whether an object in a cached namespace can be left out.
func (s Scope) HasSelector() bool { return s.Labels != nil || s.Fields != nil }

// String says how the scope narrows a kind, or returns "".
func (s Scope) String() string {
	var parts []string
	if s.Selected {
		parts = append(parts, "the selected namespaces")
	} else if len(s.Namespaces) > 0 {
		parts = append(parts, "namespaces "+strings.Join(s.Namespaces, ", "))
	}
	if s.Labels != nil {
		parts = append(parts, "labels "+s.Labels.String())
	}
	if s.Fields != nil {
		parts = append(parts, "fields "+s.Fields.String())
	}
	if s.OnDemand {
		parts = append(parts, "bodies on demand")
	}
	return strings.Join(parts, "; ")
}

// Includes reports whether the scope has all of namespace. The empty one stands for every namespace.
func (s Scope) Includes(namespace string) bool {
	_, listed := slices.BinarySearch(s.Namespaces, namespace)
	return listed || s.IncludesAll()
}

// IncludesAll reports whether the scope leaves out no namespace.
func (s Scope) IncludesAll() bool { return len(s.Namespaces) == 0 && !s.Selected }

// A ScopeError is a read in a namespace that the cache does not hold.
type ScopeError struct {
	Kind, Namespace string
	Cached          []string // nil if a selector chooses them
}

func (e *ScopeError) Error() string {
	if e.Cached == nil {
		return fmt.Sprintf("%s is not cached in namespace %q, which the namespace selector does not match; label the namespace, or read with settle.Live()", e.Kind, e.Namespace)
	}
	return fmt.Sprintf("%s is not cached in namespace %q, only in %s; add it to Options.Namespaces or to the kind's entry in Options.Kinds, or read with settle.Live()",
		e.Kind, e.Namespace, strings.Join(e.Cached, ", "))
}

// Reason is the reason of the condition that a pass which returns e gets.
func (e *ScopeError) Reason() string { return "OutsideCache" }

func isScopeError(err error) bool {
	_, ok := errors.AsType[*ScopeError](err)
	return ok
}
