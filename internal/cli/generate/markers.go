package generate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/controller-tools/pkg/deepcopy"
	"sigs.k8s.io/controller-tools/pkg/genall"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"
	"sigs.k8s.io/controller-tools/pkg/rbac"
	"sigs.k8s.io/controller-tools/pkg/webhook"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

const (
	deepCopyFile = "zz_generated.deepcopy.go"
	// conversionMarker, as in +settle:conversion:crd=widgets.example.com, has a CRD call the operator to convert.
	conversionMarker = "settle:conversion"
)

type conversion struct {
	CRD string `marker:"crd"`
}

// marked is what a project's markers say.
type marked struct {
	code     map[string][]byte // by path within the project
	codeless []string          // where the other packages would have theirs

	crds       []*apiextensionsv1.CustomResourceDefinition
	roles      []*rbacv1.Role // those of kind ClusterRole too
	mutating   []*registrationv1.MutatingWebhookConfiguration
	validating []*registrationv1.ValidatingWebhookConfiguration
	converted  []string // names of CRDs
	targets    bool     // the code uses Pass.In
	memory     int64    // for the programs that the operator starts
	packages   map[schema.GroupVersion]string
	contents   []watches.ImageNeeds // of a project with no Go in it
}

// readMarkers runs controller-gen in memory.
func readMarkers(ctx context.Context, p *project.Project) (*marked, error) {
	tree, err := readTree(p)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", p.Dir, err)
	}
	// Users cannot pass options. Without these two, a float is refused, and the server drops the labels of a Pod template.
	crds := crd.Generator{OmitToolVersion: new(true), AllowDangerousTypes: new(true), GenerateEmbeddedObjectMeta: new(true)}
	generators := genall.Generators{
		new(genall.Generator(deepcopy.Generator{})), new(genall.Generator(crds)),
		new(genall.Generator(rbac.Generator{RoleName: p.Name})), new(genall.Generator(webhook.Generator{})),
	}
	loaded, err := generators.ForRootsWithConfig(&packages.Config{Context: ctx, Dir: p.Dir}, tree.patterns...)
	if err != nil {
		return nil, fmt.Errorf("loading the project's packages: %w", err)
	}
	if len(loaded.Roots) == 0 {
		return nil, fmt.Errorf(`%s holds no package of a Go module; check that "go list ./..." works there`, p.Dir)
	}
	if err := loaded.Collector.Define(conversionMarker, markers.DescribesPackage, conversion{}); err != nil {
		return nil, err
	}
	written := outputs{}
	loaded.OutputRule = written
	m := &marked{code: map[string][]byte{}, codeless: tree.orphans, packages: map[schema.GroupVersion]string{}}
	err = outcome.Recover(func() (err error) {
		for _, generator := range generators {
			err = errors.Join(err, (*generator).Generate(&loaded.GenerationContext))
		}
		for _, pkg := range loaded.Roots {
			err = errors.Join(err, m.readPackage(p, pkg, loaded.Collector, written))
		}
		return err
	})
	if err := cmp.Or(sourceErrors(p, loaded.Roots), err); err != nil {
		return nil, err
	}
	for at, text := range written {
		if at.pkg == nil {
			if err := m.readManifests(at.name, text.Bytes()); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(m.crds, func(a, b *apiextensionsv1.CustomResourceDefinition) int { return strings.Compare(a.Name, b.Name) })
	if m.targets {
		grants{m.roles, m.kinds()}.grantForTargets()
	}
	return m, nil
}

func (m *marked) readPackage(p *project.Project, pkg *loader.Package, collector *markers.Collector, written outputs) error {
	found, err := markers.PackageMarkers(collector, pkg)
	if err != nil || len(pkg.GoFiles) == 0 {
		return err
	}
	pkg.NeedSyntax()
	m.targets = m.targets || slices.ContainsFunc(pkg.Syntax, usesTargets)
	for _, marker := range found[conversionMarker] {
		m.converted = append(m.converted, marker.(conversion).CRD)
	}
	if group, ok := found.Get("groupName").(string); ok {
		version, _ := found.Get("versionName").(string)
		m.packages[schema.GroupVersion{Group: group, Version: cmp.Or(version, pkg.Name)}] = pkg.PkgPath
	}
	dir, err := filepath.Rel(p.Dir, filepath.Dir(pkg.GoFiles[0]))
	if name := filepath.ToSlash(filepath.Join(dir, deepCopyFile)); written[output{pkg, deepCopyFile}] != nil {
		m.code[name] = written[output{pkg, deepCopyFile}].Bytes()
	} else {
		m.codeless = append(m.codeless, name)
	}
	return err
}

func (m *marked) readManifests(name string, text []byte) error {
	if strings.HasPrefix(name, "_") { // a struct that looks like a kind, in a package without a group
		return nil
	}
	objects, err := manifest.Parse(name, text)
	for _, o := range objects {
		switch o.GetKind() {
		case "CustomResourceDefinition":
			err = errors.Join(err, appendTyped(&m.crds, o))
		case "MutatingWebhookConfiguration":
			err = errors.Join(err, appendTyped(&m.mutating, o))
		case "ValidatingWebhookConfiguration":
			err = errors.Join(err, appendTyped(&m.validating, o))
		default:
			err = errors.Join(err, appendTyped(&m.roles, o))
		}
	}
	return err
}

func appendTyped[T any](list *[]*T, o manifest.Object) error {
	typed := new(T)
	*list = append(*list, typed)
	return runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed)
}

func (m *marked) kinds() (kinds []Kind) {
	for _, crd := range m.crds {
		for _, version := range crd.Spec.Versions {
			gv := schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}
			kinds = append(kinds, Kind{
				GroupVersionKind: gv.WithKind(crd.Spec.Names.Kind), Plural: crd.Spec.Names.Plural, Package: m.packages[gv],
				Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped, Stored: version.Storage,
			})
		}
	}
	return kinds
}

// sourceErrors leaves out type errors, which are to be expected while deep-copy code is missing.
func sourceErrors(p *project.Project, roots []*loader.Package) error {
	var lines []string
	for _, root := range roots {
		for pkg := range packages.Postorder([]*packages.Package{root.Package}) {
			for _, err := range pkg.Errors {
				line := strings.ReplaceAll(strings.TrimPrefix(err.Error(), "-: "), p.Dir+string(filepath.Separator), "")
				if err.Kind != packages.TypeError && !slices.Contains(lines, line) {
					lines = append(lines, line)
				}
			}
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New("the source has mistakes:\n" + strings.Join(lines, "\n"))
}

// outputs is a genall.OutputRule that keeps what is written.
type outputs map[output]*buffer

// An output is a file of code in a package, or else a manifest.
type output struct {
	pkg  *loader.Package
	name string
}

type buffer struct{ bytes.Buffer }

func (*buffer) Close() error { return nil }

func (o outputs) Open(pkg *loader.Package, name string) (io.WriteCloser, error) {
	o[output{pkg, name}] = &buffer{}
	return o[output{pkg, name}], nil
}
