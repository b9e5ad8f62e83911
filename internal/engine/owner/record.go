package owner

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// AnyNamespace stands in an inventory for every namespace that is cached.
	AnyNamespace = "*"
	// maxNamespaces is how many an inventory lists for one kind before it says AnyNamespace.
	maxNamespaces = 16
)

// A Record is what a controller keeps in an annotation of an owner. Users can edit
// it, so it says only where to look. A child's own stamp and marker say whose it is.
type Record struct {
	// UID is the owner's first, which a restore from backup replaces.
	UID types.UID `json:"uid,omitempty"`
	// Inventory lists where there may be children that Controller.Owns and the
	// garbage collector would miss. A place is stored before its first child.
	Inventory Inventory `json:"inventory,omitempty"`
	// Sites list where there may be children in other clusters, or made as a tenant.
	Sites []Site `json:"sites,omitempty"`
	// Witness says that the owner may have a witness of orphaning.
	Witness bool `json:"witness,omitempty"`
	// WitnessIn is the namespace of that witness, if the owner has none.
	WitnessIn string `json:"witnessIn,omitempty"`
	// Released says that Finalize has run, and that the finalizer stays only to collect children.
	Released bool `json:"released,omitempty"`
	// Selector is what narrowed the cache of the operator that holds the finalizer, if anything.
	Selector string `json:"selector,omitempty"`
	// Runs are the finished runs of children that are ensured with Once, oldest first.
	Runs []Run `json:"runs,omitempty"`
	// Replacements are the children that are being deleted to be made again.
	Replacements []Replacement `json:"replacements,omitempty"`
}

// A Replacement is what a new child takes over from the one that it replaces.
type Replacement struct {
	Child    ID        `json:"child"`
	UID      types.UID `json:"uid"`                // of the old one
	Replicas *int64    `json:"replicas,omitempty"` // if the intent sets none
	Fields   []byte    `json:"fields,omitempty"`   // as in a Stamp, if a plain bool is held at false
}

// An Inventory has one place for each kind.
type Inventory []Place

// A Place is where children of one kind may be. The empty namespace is cluster scope.
type Place struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Namespaces []string `json:"namespaces"`
	Once       bool     `json:"once,omitempty"` // some may carry the finalizer of a run
}

// A Run is the result of running one intent to its end.
type Run struct {
	Child   ID     `json:"child"`
	Intent  string `json:"intent"`
	Failure string `json:"failure,omitempty"` // empty if it succeeded
}

// boundRecord is a Record as it is stored. Object makes a copy on another object void.
type boundRecord struct {
	Object ID `json:"object"`
	Record
}

// ParseRecord returns the record in text, or a zero one unless it was made for o.
func (o Owner) ParseRecord(text string) Record {
	var bound boundRecord
	if text == "" || json.Unmarshal([]byte(text), &bound) != nil || bound.Object != o.ID() {
		return Record{}
	}
	return bound.Record
}

// FormatRecord is the inverse of ParseRecord. A record without a UID is none.
func (o Owner) FormatRecord(r Record) string {
	if r.UID == "" {
		return ""
	}
	text, _ := json.Marshal(boundRecord{o.ID(), r}) // it holds nothing that cannot be encoded
	return string(text)
}

// GroupVersionKind returns the kind of the children, in the version that was last written.
func (p Place) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(p.APIVersion, p.Kind)
}

// Has reports whether the place includes namespace.
func (p Place) Has(namespace string) bool {
	return slices.Contains(p.Namespaces, namespace) || slices.Contains(p.Namespaces, AnyNamespace)
}

// Place returns the entry for kind, which has no namespaces if there is none.
func (in Inventory) Place(kind schema.GroupKind) Place {
	if at := in.indexOf(kind); at >= 0 {
		return in[at]
	}
	return Place{}
}

func (in Inventory) indexOf(kind schema.GroupKind) int {
	return slices.IndexFunc(in, func(p Place) bool { return p.GroupVersionKind().GroupKind() == kind })
}

// With returns the inventory, which it may change, with a namespace of kind added.
func (in Inventory) With(kind schema.GroupVersionKind, namespace string, once bool) Inventory {
	at := in.indexOf(kind.GroupKind())
	if at < 0 {
		at, in = len(in), append(in, Place{Kind: kind.Kind})
	}
	p := &in[at]
	p.APIVersion, p.Once = kind.GroupVersion().String(), p.Once || once
	if !p.Has(namespace) {
		p.Namespaces = append(p.Namespaces, namespace)
		slices.Sort(p.Namespaces)
	}
	return in
}

// Bounded returns the inventory, which it may change, with AnyNamespace for each long list of namespaces.
func (in Inventory) Bounded() Inventory {
	for i, p := range in {
		if len(p.Namespaces) > maxNamespaces {
			in[i].Namespaces = []string{AnyNamespace}
		}
	}
	return in
}

func (in Inventory) String() string {
	var places []string
	for _, p := range in {
		places = append(places, p.Kind+" in "+cmp.Or(strings.Join(p.Namespaces, ", "), "the cluster"))
	}
	return strings.Join(places, "; ")
}

// Run returns the recorded run of child, which is zero if there is none.
func (r Record) Run(child ID) Run {
	if at := slices.IndexFunc(r.Runs, func(run Run) bool { return run.Child == child }); at >= 0 {
		return r.Runs[at]
	}
	return Run{}
}

// AddRun records run in place of an earlier one of its child.
func (r *Record) AddRun(run Run) {
	r.Runs = append(slices.DeleteFunc(r.Runs, func(old Run) bool { return old.Child == run.Child }), run)
}

// Replacement returns the recorded replacement of child, which is zero if there is none.
func (r Record) Replacement(child ID) Replacement {
	if at := slices.IndexFunc(r.Replacements, func(old Replacement) bool { return old.Child == child }); at >= 0 {
		return r.Replacements[at]
	}
	return Replacement{}
}

// DropReplacement removes the recorded replacement of child.
func (r *Record) DropReplacement(child ID) {
	r.Replacements = slices.DeleteFunc(r.Replacements, func(old Replacement) bool { return old.Child == child })
}
