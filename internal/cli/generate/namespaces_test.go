package generate

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cli/project"
)

func TestNamespacesGetRolesInPlaceOfTheClusterRole(t *testing.T) {
	p := project.New("", "shop", "example.com")
	p.Namespaces = []string{"x", "y"}
	own := []Kind{{GroupVersionKind: schema.GroupVersionKind{Group: "shop"}, Plural: "regions"}}
	const events = " core events create,patch"
	for marked, want := range map[string]string{
		"":                                      "x" + events + "; y" + events,
		"all core pods get; x core secrets get": "x core secrets get; x core pods get; x" + events + "; y core pods get; y" + events,
		"all * * get":                           "x * * get; x" + events + "; y * * get; y" + events,
		"all core nodes/proxy get; all networking.k8s.io ingressclasses list": "all core nodes/proxy get; all networking.k8s.io ingressclasses list; x" + events + "; y" + events,
		"all shop regions watch,patch":                                        "all shop regions watch,patch; x" + events + "; y" + events + "; default" + events,
	} {
		var roles []*rbacv1.Role
		for _, obj := range permissions(p, parseRoles(marked), own, webhooks{}) {
			if r, ok := obj.(*rbacv1.Role); ok && r.Name == p.Name {
				roles = append(roles, r)
			}
		}
		if got := strings.Join(printRules(roles), "; "); got != want || slices.ContainsFunc(roles, func(r *rbacv1.Role) bool { return len(r.Rules) == 0 }) {
			t.Errorf("%q: got %q, want %q", marked, got, want)
		}
	}
	if args := container(p, webhooks{}).Args; !slices.Contains(args, "--namespaces=x,y") {
		t.Errorf("the Deployment passes %q", args)
	}
}
