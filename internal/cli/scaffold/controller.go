package scaffold

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/module"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// A Controller is one for a kind that exists already. API's plural and scope, and
// Package, are for a third party's kind.
type Controller struct {
	API
	Package   string // that has the kind's Go type; if empty, its objects are unstructured
	Condition string // that a further controller of the project's own kind keeps
}

// AddController plans a controller for a built-in kind or a third party's, or a further one for the project's own.
func AddController(p *project.Project, own []generate.Kind, c Controller) (*Plan, error) {
	versions := c.own(p, own)
	s, notBuiltin := c.builtin(p, own)
	switch {
	case len(versions) == 0 && c.Condition != "":
		return nil, refuse("--condition is for a further controller of the project's own kind, and it has no %q in that group and version", c.Kind)
	case len(versions) == 0 && notBuiltin != nil && isThirdParty(c.Group, own):
		return addThirdPartyController(p, c)
	case c.Package != "" || c.Plural != "" || c.ClusterScoped:
		return nil, refuse("--package, --plural and --cluster-scoped are for a third party's kind; name its group in full with --group, or leave them out")
	case c.Condition != "":
		return addFurtherController(p, versions, c.Condition)
	case len(versions) > 0 && (notBuiltin != nil || c.Group == ""):
		advice := "for a further one, name the condition that it keeps with --condition"
		if notBuiltin == nil {
			advice += "; for the built-in kind, pass --group " + cmp.Or(s.Group, "core")
		}
		return nil, fmt.Errorf(`%s is the project's own kind, and "settle add api" wrote its controller; %s`, c.Kind, advice)
	case notBuiltin != nil:
		return nil, fmt.Errorf("%w; for a third party's kind, pass its group in full and its version", notBuiltin)
	}
	return addBuiltinController(p, s)
}

// isThirdParty reports whether group is a whole one that neither Kubernetes nor the project has.
func isThirdParty(group string, own []generate.Kind) bool {
	return strings.Contains(group, ".") && !builtin.Scheme.IsGroupRegistered(group) &&
		!slices.ContainsFunc(own, func(k generate.Kind) bool { return k.Group == group })
}

func addBuiltinController(p *project.Project, s kindData) (*Plan, error) {
	catalog, err := kinds.Builtin()
	if err != nil {
		return nil, err
	}
	plan := &Plan{Project: p}
	i := slices.IndexFunc(catalog.Kinds, func(k *kinds.Kind) bool { return k.GroupVersionKind == s.GroupVersionKind })
	if i >= 0 {
		s.Namespaced = !catalog.Kinds[i].Is(kinds.ClusterScoped)
	} else {
		plan.Notes = append(plan.Notes, fmt.Sprintf("There is no test, since the simulator lacks %s %s. Write one with settletest.RealCluster.", s.Kind, s.GroupVersion()))
	}
	s = plan.qualify(s, "controller")
	plan.addPart("controller", "builtin_controller", "register"+s.Ident()+"Controller", s, i >= 0)
	return plan.done()
}

func addThirdPartyController(p *project.Project, c Controller) (*Plan, error) {
	switch {
	case len(validation.IsDNS1123Subdomain(c.Group)) > 0:
		return nil, refuse(`the group %q must be lower-case letters, digits, dashes and dots, such as "cert-manager.io"`, c.Group)
	case len(validation.IsDNS1035Label(c.Version)) > 0 || strings.Contains(c.Version, "-"):
		return nil, refuse(`a third party's kind needs its version, as in "--version v1", and %q is none`, c.Version)
	case !kindName.MatchString(c.Kind) || isReserved(c.Kind):
		return nil, refuse(`write the kind %q as its objects do, such as "Certificate"`, c.Kind)
	case len(validation.IsDNS1035Label(c.plural())) > 0:
		return nil, refuse(`the plural %q must be at most 63 lower-case letters, digits and dashes, such as "certificates"`, c.plural())
	case c.Package != "" && module.CheckImportPath(c.Package) != nil:
		return nil, refuse(`the package %q must be an import path; to choose its version, run "go get" first`, c.Package)
	}
	plan := &Plan{Project: p}
	s := plan.qualify(kindData{
		GroupVersionKind: schema.GroupVersionKind{Group: c.Group, Version: c.Version, Kind: c.Kind},
		Plural:           c.plural(), Package: c.Package, Namespaced: !c.ClusterScoped, ThirdParty: true, Project: p,
	}, "controller")
	if err := s.checkLabel(); err != nil {
		return nil, err
	}
	plan.addPart("controller", "third_party_controller", "register"+s.Ident()+"Controller", s, true)
	if s.Package != "" {
		plan.insert("main.go", schemesSlot(), plan.addImport("main.go", s.Alias(), s.Package)+".AddToScheme(opts.Scheme),")
	}
	if !plan.exists(s.CRDFile()) {
		plan.create(s.CRDFile(), "third_party_crd.yaml", s)
		plan.Notes = append(plan.Notes, fmt.Sprintf("The test installs %s, which takes any fields. Replace it with the real CRD.\n"+
			`Give that to "settle dev" with --apply. Until a cluster has it, the controller waits.`, s.CRDFile()))
	}
	return plan.done()
}

func addFurtherController(p *project.Project, versions []kindData, condition string) (*Plan, error) {
	if err := inOneGroup(versions); err != nil {
		return nil, err
	}
	if !kindName.MatchString(condition) {
		return nil, refuse(`the condition %q must be at most 50 letters and digits that start with a capital, such as "BackedUp"`, condition)
	}
	if err := status.CheckType(condition); err != nil {
		return nil, InputError{err}
	}
	plan := &Plan{Project: p}
	s := plan.qualify(versions[0], "controller")
	s.Condition = condition
	if err := s.checkLabel(); err != nil {
		return nil, err
	}
	hasSample := plan.exists(s.SampleFile())
	plan.addPart("controller", "further_controller", "register"+s.Ident()+"Controller", s, hasSample)
	if !hasSample {
		plan.Notes = append(plan.Notes, fmt.Sprintf("There is no test, since there is no %s.", s.SampleFile()))
	}
	return plan.done()
}

func (s kindData) checkLabel() error {
	if len(s.Label()) > validation.DNS1123LabelMaxLength {
		return refuse("%q is too long for a controller's name, which has at most 63 characters", s.Label())
	}
	return nil
}
