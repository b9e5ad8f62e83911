package generate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOwnersGetWhatTheRuntimeNeedsAndNoMore(t *testing.T) {
	const (
		read, write = " get,list,watch", " get,list,watch,create,patch,delete"
		widgets     = "all shop widgets" + read + "; all shop widgets/status patch; "
		patch       = "all shop widgets patch"
		witness     = "apps controllerrevisions create,delete,get"
	)
	own := []Kind{
		{GroupVersionKind: schema.GroupVersionKind{Group: "shop"}, Plural: "widgets", Namespaced: true},
		{GroupVersionKind: schema.GroupVersionKind{Group: "shop"}, Plural: "regions"},
	}
	// A rule is its namespace, group, resource, verbs and any names.
	for name, c := range map[string]struct{ marked, added string }{
		"no markers":                   {"", ""},
		"a kind that is only read":     {"all shop widgets" + read + "; all core secrets" + read, ""},
		"no children":                  {widgets, patch},
		"children":                     {widgets + "all core secrets" + write, patch + "; all " + witness},
		"children that are retained":   {widgets + "all core secrets" + read + ",create,patch", patch},
		"children made with Create":    {widgets + "all core pods" + read + ",create,delete", patch},
		"patch is there already":       {widgets + patch + "; all core secrets" + write, "all " + witness},
		"so is the witness":            {widgets + patch + "; all apps controllerrevisions" + write + "; all core secrets" + write, ""},
		"wildcards":                    {widgets + "all * * *", ""},
		"a wildcard names no owner":    {"all core pods" + read + "; all core */finalizers update", ""},
		"an owner at cluster scope":    {"all shop regions" + read + "; all shop regions/status update; all core secrets" + write, "all shop regions patch"},
		"the status of another's kind": {"all core pods" + read + "; all core pods/status patch", ""},
		"a built-in owner":             {"all core services" + read + "; all core services/finalizers update", "all core services patch"},
		"one that is only patched":     {"all core services" + read + ",patch; all core secrets" + write, "all " + witness},
		"one that owns its own kind":   {"all core secrets" + write, "all " + witness},
		"one of a certain name":        {"all core services" + read + " web; all core services/finalizers update web", "all core services patch web"},
		"all in one namespace":         {strings.ReplaceAll(widgets, "all", "a") + "a core secrets" + write, "a shop widgets patch"},
		"children in another":          {strings.ReplaceAll(widgets, "all", "a") + "b core secrets" + write, "a shop widgets patch; a " + witness},
	} {
		t.Run(name, func(t *testing.T) {
			roles := parseRoles(c.marked)
			before := printRules(roles)
			grants{roles, own}.grantToOwners()
			added := slices.DeleteFunc(printRules(roles), func(rule string) bool { return slices.Contains(before, rule) })
			if got := strings.Join(added, "; "); got != c.added {
				t.Errorf("it added %q, want %q", got, c.added)
			}
		})
	}
}

func parseRoles(text string) (roles []*rbacv1.Role) {
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		namespace := strings.TrimPrefix(words[0], "all")
		i := slices.IndexFunc(roles, func(r *rbacv1.Role) bool { return r.Namespace == namespace })
		if i < 0 {
			i, roles = len(roles), append(roles, Role(namespace, "shop"))
		}
		roles[i].Rules = append(roles[i].Rules, rule(strings.TrimPrefix(words[1], "core"), words[2], words[4:], strings.Split(words[3], ",")...))
	}
	return roles
}

func printRules(roles []*rbacv1.Role) (lines []string) {
	for _, role := range roles {
		for _, r := range role.Rules {
			line := fmt.Sprintln(cmp.Or(role.Namespace, "all"), cmp.Or(r.APIGroups[0], "core"), r.Resources[0], strings.Join(r.Verbs, ","), strings.Join(r.ResourceNames, " "))
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}
