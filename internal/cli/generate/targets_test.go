package generate

import (
	"go/parser"
	"go/token"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestUseOfATargetIsFoundUnderAnyImportName(t *testing.T) {
	for source, want := range map[string]bool{
		`import "` + settlePath + `"; var _ = settle.Target{}`:  true,
		`import s "` + settlePath + `"; var _ s.Target`:         true,
		`import . "` + settlePath + `"; var _ = Target{}`:       true,
		`import "` + settlePath + `"; var _ = site.Spec.Target`: false,
		`import "example.com/settle"; var _ = settle.Target{}`:  false,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; "+source, 0)
		if err != nil || usesTargets(file) != want {
			t.Errorf("%s: want %v (error: %v)", source, want, err)
		}
	}
}

func TestOwnersOfChildrenInTargetsGetAWitness(t *testing.T) {
	const read, witness = " get,list,watch", " apps controllerrevisions create,delete,get"
	own := []Kind{
		{GroupVersionKind: schema.GroupVersionKind{Group: "shop"}, Plural: "widgets", Namespaced: true},
		{GroupVersionKind: schema.GroupVersionKind{Group: "shop"}, Plural: "regions"},
	}
	for marked, want := range map[string]string{
		"all shop widgets" + read + "; all shop widgets/status patch":                        "all" + witness,
		"all shop regions" + read + "; all shop regions/status patch; a core secrets" + read: "a" + witness,
		"all shop regions" + read + "; all shop regions/status patch":                        "",
	} {
		roles := parseRoles(marked)
		before := printRules(roles)
		grants{roles, own}.grantForTargets()
		if got := strings.Join(slices.DeleteFunc(printRules(roles), func(rule string) bool { return slices.Contains(before, rule) }), "; "); got != want {
			t.Errorf("%s: it added %q, want %q", marked, got, want)
		}
	}
}
