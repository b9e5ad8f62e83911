package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

// A Selector is a kind as the user named it. The group and the version may be empty.
type Selector struct{ Group, Version, Kind string }

// A kindData is the kind that templates are about.
type kindData struct {
	schema.GroupVersionKind
	Plural, Package     string
	Namespaced, Stored  bool
	Builtin, ThirdParty bool
	Condition           string // of a further controller, whose names end with it
	Qualified           bool   // its names begin with its group, since another group's kind has the plain ones
	Project             *project.Project
	Hub                 *kindData // of a conversion
}

func dataOf(p *project.Project, k generate.Kind) kindData {
	return kindData{GroupVersionKind: k.GroupVersionKind, Plural: k.Plural, Package: k.Package, Namespaced: k.Namespaced, Stored: k.Stored, Project: p}
}

// Alias returns the name to import the kind's package by, such as shopv1.
func (s kindData) Alias() string {
	group := regexp.MustCompile(`^[^a-z]*|[^a-z0-9]`).ReplaceAllString(path.Base(path.Dir(s.Package)), "")
	if alias := group + s.Version; s.Builtin || !slices.Contains([]string{"corev1", "metav1", "admissionv1"}, alias) {
		return alias
	}
	return "my" + group + s.Version // the templates import those
}

// words returns what the kind is called outside its own package.
func (s kindData) words() (words []string) {
	if s.Qualified {
		group, _, _ := strings.Cut(cmp.Or(s.Group, "core"), ".")
		words = strings.FieldsFunc(group, func(r rune) bool { return r == '-' })
	}
	if words = append(words, s.Kind); s.Condition != "" {
		words = append(words, s.Condition)
	}
	return words
}

// Ident is the kind's part of a Go name.
func (s kindData) Ident() (name string) {
	for _, word := range s.words() {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

// Label is the kind's part of a name in the cluster.
func (s kindData) Label() string { return strings.ToLower(strings.Join(s.words(), "-")) }

// file returns the name of one of the kind's files, without the extension.
func (s kindData) file(part string) string {
	return strings.ToLower(strings.Join(append(s.words(), part), "_"))
}

// Type is unstructured for a kind that has no package.
func (s kindData) Type() string {
	if s.Package == "" {
		return "unstructured.Unstructured"
	}
	return s.Alias() + "." + s.Kind
}

// SampleFile is the kind's, whichever of its controllers s is about.
func (s kindData) SampleFile() string {
	s.Condition = ""
	return project.Samples + "/" + s.file(s.Version) + ".yaml"
}

// CRDFile is outside the base for a third party's kind, which the operator does not install.
func (s kindData) CRDFile() string {
	if s.ThirdParty {
		return path.Join("testdata", generate.CRDFile(s.Group, s.Plural))
	}
	return path.Join(project.Base, generate.CRDFile(s.Group, s.Plural))
}

func (s kindData) Sample() string       { return s.Label() + "-" + s.sampleSuffix() }
func (s kindData) MutatePath() string   { return hooks.Mutate.Path(s.GroupVersionKind) }
func (s kindData) ValidatePath() string { return hooks.Validate.Path(s.GroupVersionKind) }
func (s kindData) Conversion() string   { return s.Ident() + "V" + s.Version[1:] + "Conversion" }

// WebhookName is one that no other kind's webhook has.
func (s kindData) WebhookName() string {
	name := schema.GroupResource{Group: s.Group, Resource: s.Plural}.String()
	if s.Builtin {
		name += "." + s.Project.Domain
	}
	return name
}

// sampleSuffix keeps the samples of two versions from being one object.
func (s kindData) sampleSuffix() string {
	if s.Stored {
		return "sample"
	}
	return s.Version
}

func (s kindData) MarkerGroup() string {
	if s.Group == "" {
		return `""`
	}
	return s.Group
}

func (s Selector) matches(kind schema.GroupVersionKind) bool {
	return kind.Kind == s.Kind && slices.Contains([]string{"", kind.Version}, s.Version) &&
		(s.Group == "" || strings.HasPrefix(cmp.Or(kind.Group, "core")+".", s.Group+"."))
}

// own returns the versions of the project's kind that s names, the stored one first.
func (s Selector) own(p *project.Project, kinds []generate.Kind) (found []kindData) {
	for _, k := range kinds {
		if s.matches(k.GroupVersionKind) && k.Stored {
			found = slices.Insert(found, 0, dataOf(p, k))
		} else if s.matches(k.GroupVersionKind) {
			found = append(found, dataOf(p, k))
		}
	}
	return found
}

// misspells reports whether s names a kind as kubectl would take it.
func (s Selector) misspells(kind, plural string) bool {
	return kind != s.Kind && (strings.EqualFold(kind, s.Kind) || strings.EqualFold(plural, s.Kind))
}

// builtin returns the most mature version of the built-in kind that s names. It
// leaves out those that are only requests, such as Scale, which have no list.
func (s Selector) builtin(p *project.Project, own []generate.Kind) (kindData, error) {
	var found []kindData
	var spelling string
	for kind, goType := range builtin.Scheme.AllKnownTypes() {
		_, isObject := reflect.New(goType).Interface().(metav1.Object)
		if !isObject || !strings.HasPrefix(goType.PkgPath(), "k8s.io/api/") || !builtin.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind+"List")) {
			continue
		}
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		if s.matches(kind) {
			found = append(found, kindData{GroupVersionKind: kind, Plural: plural.Resource, Package: goType.PkgPath(), Builtin: true, Project: p})
		} else if s.misspells(kind.Kind, plural.Resource) {
			spelling = kind.Kind
		}
	}
	for _, k := range own {
		if s.misspells(k.Kind, k.Plural) {
			spelling = k.Kind
		}
	}
	slices.SortFunc(found, func(a, b kindData) int { return version.CompareKubeAwareVersionStrings(b.Version, a.Version) })
	switch {
	case len(found) == 0 && spelling != "":
		return kindData{}, refuse("there is no kind %q; write it as %q", s.Kind, spelling)
	case len(found) == 0:
		return kindData{}, fmt.Errorf(`neither k8s.io/api nor the project has a stored kind %q in that group and version; to define one, run "settle add api"`, s.Kind)
	case len(found) > 1 && found[0].Version == found[1].Version:
		return kindData{}, refuse("%s is in both %q and %q; choose with --group, where the first group's name is core", s.Kind, min(found[0].Group, found[1].Group), max(found[0].Group, found[1].Group))
	}
	return found[0], nil
}
