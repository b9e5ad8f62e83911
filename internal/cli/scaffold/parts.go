package scaffold

import (
	"bytes"
	"fmt"
	"os"
	"path"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
)

// qualify puts the group in the names of s if the plain file of a part is about another group's kind.
func (p *Plan) qualify(s kindData, part string) kindData {
	text, err := os.ReadFile(p.Project.Path(s.file(part) + ".go"))
	sign := `"` + path.Dir(s.Package) + "/"
	if s.ThirdParty {
		sign = "groups=" + s.Group + ","
	}
	s.Qualified = s.Qualified || err == nil && !bytes.Contains(text, []byte(sign))
	return s
}

// addPart creates a controller or a webhook, and has main register it.
func (p *Plan) addPart(part, template, register string, s kindData, withTest bool) {
	p.create(s.file(part)+".go", template+".go", s)
	if withTest {
		p.create(s.file(part)+"_test.go", template+"_test.go", s)
	}
	p.insert("main.go", partsSlot(), register+",")
}

// AddWebhook plans defaulting and validation, for the project's kind or else a built-in one.
func AddWebhook(p *project.Project, own []generate.Kind, of Selector) (_ *Plan, err error) {
	versions := of.own(p, own)
	if len(versions) == 0 {
		s, err := of.builtin(p, own)
		if err != nil {
			return nil, err
		}
		versions = append(versions, s)
	}
	if err := inOneGroup(versions); err != nil {
		return nil, err
	}
	plan := &Plan{Project: p}
	s := plan.qualify(versions[0], "webhook")
	plan.addPart("webhook", "webhook", "register"+s.Ident()+"Webhook", s, false)
	return plan.done()
}

// AddConversion plans a conversion between the stored version of a kind and each that has none yet.
// A version in of narrows that to one, unless it is the stored one.
func AddConversion(p *project.Project, own []generate.Kind, of Selector) (*Plan, error) {
	versions := Selector{Group: of.Group, Kind: of.Kind}.own(p, own)
	if len(versions) < 2 {
		return nil, fmt.Errorf(`the project has no kind %q with two versions; add the second with "settle add api"`, of.Kind)
	}
	if err := inOneGroup(versions); err != nil {
		return nil, err
	}
	if of.Version == versions[0].Version {
		of.Version = ""
	}
	plan := &Plan{Project: p}
	for _, s := range versions[1:] {
		part := s.Version + "_conversion"
		if s = plan.qualify(s, part); of.matches(s.GroupVersionKind) && !plan.exists(s.file(part)+".go") {
			s.Hub = &versions[0]
			plan.addPart(part, "conversion", "register"+s.Conversion(), s, true)
		}
	}
	if plan.err == nil && len(plan.files) == 0 {
		return nil, fmt.Errorf("no such version of %s lacks a conversion to %s, so nothing was written", of.Kind, versions[0].Version)
	}
	return plan.done()
}

func inOneGroup(versions []kindData) error {
	for _, s := range versions {
		if s.Group != versions[0].Group {
			return refuse("%s is in both %q and %q; choose with --group", s.Kind, versions[0].Group, s.Group)
		}
	}
	return nil
}
