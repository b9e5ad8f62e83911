package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
)

// An API is a new kind, or a new version of one.
type API struct {
	Selector
	Plural        string // if empty, by the rules of English
	ClusterScoped bool
}

var (
	// The limit leaves room for "List", and for the sample's name.
	kindName    = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,49}$`)
	versionName = regexp.MustCompile(`^v[1-9]\d{0,2}((alpha|beta)[1-9]\d{0,2})?$`)
)

// Check refuses names that Kubernetes or Go would.
func (a API) Check(p *project.Project) error {
	group, plural := a.shortGroup(p), a.plural()
	switch {
	case a.Group == "":
		return refuse("the group is empty; for kinds directly in the domain, pass --group %s", p.Domain)
	case len(validation.IsDNS1123Subdomain(group)) > 0:
		return refuse(`the group %q must be lower-case letters, digits, dashes and dots, such as "shop"`, a.Group)
	case module.CheckImportPath(group) != nil || slices.Contains([]string{"internal", "testdata", "vendor"}, group):
		return refuse("the group %q cannot be a Go package's directory; choose another", a.Group)
	case !versionName.MatchString(a.Version):
		return refuse(`the version %q must look like "v1", "v2beta1" or "v1alpha1"`, a.Version)
	case !kindName.MatchString(a.Kind):
		return refuse(`the kind %q must be at most 50 letters and digits that start with a capital, such as "Widget"`, a.Kind)
	case isReserved(a.Kind):
		return refuse("Kubernetes uses the kind %q in every group; choose another", a.Kind)
	case len(validation.IsDNS1035Label(plural)) > 0:
		return refuse(`the plural %q must be at most 63 lower-case letters, digits and dashes, such as "widgets"`, plural)
	case len("validate."+plural+"."+a.fullGroup(p)) > validation.DNS1123SubdomainMaxLength:
		return refuse("the plural, the group and the domain are too long together; shorten the group")
	}
	return nil
}

// isReserved reports whether registering a kind would panic, or clients would take its objects for something else.
func isReserved(kind string) bool {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	metav1.AddToGroupVersion(scheme, version)
	return scheme.Recognizes(version.WithKind(kind)) || kind == "Status" || kind == "List"
}

// fullGroup is the domain itself for a group of that name.
func (a API) fullGroup(p *project.Project) string {
	if a.Group == p.Domain {
		return p.Domain
	}
	return a.shortGroup(p) + "." + p.Domain
}

// shortGroup also takes the group in full.
func (a API) shortGroup(p *project.Project) string { return strings.TrimSuffix(a.Group, "."+p.Domain) }

func (a API) plural() string { return cmp.Or(a.Plural, project.Plural(a.Kind)) }

// AddAPI plans a kind's types and a sample and, unless the kind has another version, its controller.
// root is the import path of the project's directory.
func AddAPI(p *project.Project, root string, kinds []generate.Kind, a API) (*Plan, error) {
	if err := a.Check(p); err != nil {
		return nil, err
	}
	s := kindData{
		GroupVersionKind: schema.GroupVersionKind{Group: a.fullGroup(p), Version: a.Version, Kind: a.Kind},
		Plural:           a.plural(), Package: path.Join(root, "api", a.shortGroup(p), a.Version), Namespaced: !a.ClusterScoped, Project: p,
	}
	s.Stored = !slices.ContainsFunc(kinds, func(k generate.Kind) bool { return k.GroupKind() == s.GroupKind() })
	for _, k := range kinds {
		if k.GroupVersion() == s.GroupVersion() && strings.HasPrefix(k.Package, root+"/") { // it may have been moved
			s.Package = k.Package
		}
		switch {
		case k.GroupVersionKind == s.GroupVersionKind:
			return nil, fmt.Errorf("the project already has %s %s, so nothing was written", s.Kind, s.GroupVersion())
		case k.GroupKind() == s.GroupKind() && (a.Plural != "" && a.Plural != k.Plural || a.ClusterScoped && k.Namespaced):
			return nil, fmt.Errorf("all versions of %s have one plural and one scope; leave out --plural and --cluster-scoped", s.Kind)
		case k.GroupKind() == s.GroupKind():
			s.Plural, s.Namespaced = k.Plural, k.Namespaced
		case k.Group != s.Group:
			s.Qualified = s.Qualified || strings.EqualFold(k.Kind, s.Kind)
		case s.Stored && clash(k.Kind, k.Plural, s.Kind, s.Plural):
			return nil, fmt.Errorf("%s would have the same name in the cluster as %s; choose another kind, or another --plural", s.Kind, k.Kind)
		}
	}

	plan, dir := &Plan{Project: p}, strings.TrimPrefix(s.Package, root+"/")
	if s = plan.qualify(s, "controller"); len(s.Label()) > validation.DNS1123LabelMaxLength {
		return nil, fmt.Errorf("another group has a %s, and %q is too long for a controller's name; shorten the group", s.Kind, s.Label())
	}
	register := path.Join(dir, "register.go")
	if !plan.exists(register) {
		plan.create(register, "register.go", s)
		plan.insert("main.go", schemesSlot(), plan.addImport("main.go", s.Alias(), s.Package)+".AddToScheme(opts.Scheme),")
	}
	plan.insert(register, kindsSlot(), fmt.Sprintf("scheme.AddKnownTypes(version, &%s{}, &%[1]sList{})", s.Kind))
	plan.create(path.Join(dir, strings.ToLower(s.Kind)+"_types.go"), "types.go", s)
	plan.create(s.SampleFile(), "sample.yaml", s)
	if s.Stored {
		plan.addPart("controller", "controller", "register"+s.Ident()+"Controller", s, true)
	} else {
		plan.Notes = append(plan.Notes, fmt.Sprintf(`The stored version keeps its controller. The new one has only the example's fields, so copy yours into it.
Two versions that differ lose data, unless you run "settle add webhook --group %s --kind %s --conversion".`, s.Group, s.Kind))
	}
	return plan.done()
}

// clash reports whether the API server would serve only one of two kinds in a group.
func clash(kind, plural, other, otherPlural string) bool {
	resources := []string{strings.ToLower(other), otherPlural}
	return slices.Contains(resources, strings.ToLower(kind)) || slices.Contains(resources, plural) || kind == other+"List" || other == kind+"List"
}
