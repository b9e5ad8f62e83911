package scaffold

import (
	"fmt"
	"slices"

	"github.com/settle-k8s/settle/internal/generate"
	"github.com/settle-k8s/settle/internal/project"
	"github.com/settle-k8s/settle/internal/simulator/kinds"
)

// addPart creates a controller or a webhook, and has main register it.
func (p *Plan) addPart(file, template, register string, s subject, withTest bool) {
	p.create(file+".go", template+".go", s)
	if withTest {
		p.create(file+"_test.go", template+"_test.go", s)
	}
	p.insert("main.go", partsSlot(), register+",")
}

// AddController plans a controller for a built-in kind.
func AddController(p *project.Project, own []generate.Kind, of Selector) (*Plan, error) {
	s, err := of.builtin(p)
	if err != nil && len(of.own(p, own)) > 0 {
		return nil, fmt.Errorf(`%s is the project's own kind, and "settle add api" wrote its controller; this command is for kinds such as Deployment`, of.Kind)
	} else if err != nil {
		return nil, err
	}
	catalog, err := kinds.Builtin()
	if err != nil {
		return nil, err
	}
	plan := &Plan{Project: p}
	simulated := slices.ContainsFunc(catalog.Kinds, func(k *kinds.Kind) bool { return k.GroupVersionKind == s.GroupVersionKind })
	if !simulated {
		plan.Notes = append(plan.Notes, fmt.Sprintf("There is no test, since the simulator lacks %s %s. Write one with settletest.RealCluster.", s.Kind, s.GroupVersion()))
	}
	plan.addPart(s.Lower()+"_controller", "builtin_controller", "register"+s.Kind+"Controller", s, simulated)
	return plan.done()
}

// AddWebhook plans defaulting and validation, for the project's kind or else a built-in one.
func AddWebhook(p *project.Project, own []generate.Kind, of Selector) (_ *Plan, err error) {
	versions := of.own(p, own)
	if len(versions) == 0 {
		s, err := of.builtin(p)
		if err != nil {
			return nil, err
		}
		versions = append(versions, s)
	}
	if err := inOneGroup(versions); err != nil {
		return nil, err
	}
	s, plan := versions[0], &Plan{Project: p}
	plan.addPart(s.Lower()+"_webhook", "webhook", "register"+s.Kind+"Webhook", s, false)
	return plan.done()
}

// AddConversion plans a conversion between the stored version of a kind and each that has none yet.
func AddConversion(p *project.Project, own []generate.Kind, of Selector) (*Plan, error) {
	versions := Selector{Group: of.Group, Kind: of.Kind}.own(p, own)
	if len(versions) < 2 {
		return nil, fmt.Errorf(`the project has no kind %q with two versions; add the second with "settle add api"`, of.Kind)
	}
	if err := inOneGroup(versions); err != nil {
		return nil, err
	}
	plan := &Plan{Project: p}
	for _, s := range versions[1:] {
		if file := s.Lower() + "_" + s.Version + "_conversion"; of.matches(s.GroupVersionKind) && !plan.exists(file+".go") {
			s.Hub = &versions[0]
			plan.addPart(file, "conversion", "register"+s.Conversion(), s, true)
		}
	}
	if plan.err == nil && len(plan.files) == 0 {
		return nil, fmt.Errorf("no such version of %s lacks a conversion to %s, so nothing was written", of.Kind, versions[0].Version)
	}
	return plan.done()
}

func inOneGroup(versions []subject) error {
	for _, s := range versions {
		if s.Group != versions[0].Group {
			return refuse("%s is in both %q and %q; choose with --group", s.Kind, versions[0].Group, s.Group)
		}
	}
	return nil
}
