package scaffold

import (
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

	"github.com/settle-k8s/settle/internal/generate"
	"github.com/settle-k8s/settle/internal/hooks"
	"github.com/settle-k8s/settle/internal/project"
)

// A Selector is a kind as the user named it. The group and the version may be empty.
type Selector struct{ Group, Version, Kind string }

// A subject is the kind that templates are about.
type subject struct {
	schema.GroupVersionKind
	Plural, Package    string
	Namespaced, Stored bool
	Builtin            bool
	Project            *project.Project
	Hub                *subject // of a conversion
}

func subjectOf(p *project.Project, k generate.Kind) subject {
	return subject{GroupVersionKind: k.GroupVersionKind, Plural: k.Plural, Package: k.Package, Namespaced: k.Namespaced, Stored: k.Stored, Project: p}
}

// Alias returns the name to import the kind's package by, such as shopv1.
func (s subject) Alias() string {
	group := regexp.MustCompile(`^[^a-z]*|[^a-z0-9]`).ReplaceAllString(path.Base(path.Dir(s.Package)), "")
	if alias := group + s.Version; s.Builtin || !slices.Contains([]string{"corev1", "metav1", "admissionv1"}, alias) {
		return alias
	}
	return "my" + group + s.Version // the templates import those
}

func (s subject) Type() string   { return s.Alias() + "." + s.Kind }
func (s subject) Lower() string  { return strings.ToLower(s.Kind) }
func (s subject) Sample() string { return s.Lower() + "-" + s.sampleSuffix() }
func (s subject) SampleFile() string {
	return "config/samples/" + s.Lower() + "_" + s.Version + ".yaml"
}
func (s subject) MutatePath() string   { return hooks.Mutate.Path(s.GroupVersionKind) }
func (s subject) ValidatePath() string { return hooks.Validate.Path(s.GroupVersionKind) }
func (s subject) WebhookName() string  { return s.Plural + "." + s.Project.Domain }
func (s subject) Conversion() string   { return s.Kind + "V" + s.Version[1:] + "Conversion" }

// sampleSuffix keeps the samples of two versions from being one object.
func (s subject) sampleSuffix() string {
	if s.Stored {
		return "sample"
	}
	return s.Version
}

func (s subject) MarkerGroup() string {
	if s.Group == "" {
		return `""`
	}
	return s.Group
}

func (s Selector) matches(kind schema.GroupVersionKind) bool {
	short, _, _ := strings.Cut(kind.Group, ".")
	return kind.Kind == s.Kind && slices.Contains([]string{"", kind.Version}, s.Version) &&
		(slices.Contains([]string{"", kind.Group, short}, s.Group) || s.Group == "core" && kind.Group == "")
}

// own returns the versions of the project's kind that s names, the stored one first.
func (s Selector) own(p *project.Project, kinds []generate.Kind) (found []subject) {
	for _, k := range kinds {
		if s.matches(k.GroupVersionKind) && k.Stored {
			found = slices.Insert(found, 0, subjectOf(p, k))
		} else if s.matches(k.GroupVersionKind) {
			found = append(found, subjectOf(p, k))
		}
	}
	return found
}

// builtin returns the most mature version of the built-in kind that s names.
func (s Selector) builtin(p *project.Project) (subject, error) {
	var found []subject
	var spelling string
	for kind, goType := range builtin.Scheme.AllKnownTypes() {
		if _, isObject := reflect.New(goType).Interface().(metav1.Object); !isObject || !strings.HasPrefix(goType.PkgPath(), "k8s.io/api/") {
			continue
		}
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		if s.matches(kind) {
			found = append(found, subject{GroupVersionKind: kind, Plural: plural.Resource, Package: goType.PkgPath(), Builtin: true, Project: p})
		} else if kind.Kind != s.Kind && (strings.EqualFold(kind.Kind, s.Kind) || plural.Resource == strings.ToLower(s.Kind)) {
			spelling = kind.Kind
		}
	}
	slices.SortFunc(found, func(a, b subject) int { return version.CompareKubeAwareVersionStrings(b.Version, a.Version) })
	switch {
	case len(found) == 0 && spelling != "":
		return subject{}, refuse("there is no kind %q; write it as %q", s.Kind, spelling)
	case len(found) == 0:
		return subject{}, fmt.Errorf(`neither Kubernetes nor the project has a kind %q in that group and version; to define one, run "settle add api"`, s.Kind)
	case len(found) > 1 && found[0].Version == found[1].Version:
		return subject{}, refuse("%s is in both %q and %q; choose with --group, where the first group's name is core", s.Kind, min(found[0].Group, found[1].Group), max(found[0].Group, found[1].Group))
	}
	return found[0], nil
}
