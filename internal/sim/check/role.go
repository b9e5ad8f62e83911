package check

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/sim/simulator/rbac"
)

// A permission is one verb on one resource, such as "databases/status".
type permission struct{ group, resource, verb string }

// verbs returns what to grant for p. Whoever watches must also list on a server without
// streaming lists, and get after a conflict or a lost reply, which a scenario may never show.
func (p permission) verbs() []string {
	if p.verb == "watch" {
		return []string{"get", "list", "watch"}
	}
	return []string{p.verb}
}

// A Role is a set of permissions.
type Role map[permission]bool

// needs returns the permissions that an answered request took.
func needs(req faults.Request) []permission {
	if req.Resource == "" {
		return nil
	}
	p := permission{req.Group, path.Join(req.Resource, req.Subresource), req.Verb}
	if req.Code == http.StatusCreated && req.Subresource == "" && (req.Verb == "patch" || req.Verb == "update") { // an apply that created
		return []permission{p, {p.group, p.resource, "create"}}
	}
	return []permission{p}
}

// ownPart returns what the controllers' own rights must allow. Of a request that
// they make as another user, that is the impersonation: the server judges the rest.
func (r *Run) ownPart(req faults.Request) faults.Request {
	if req.As == "" || req.As == userOf(r.checker.opts.ServiceAccount).name {
		return req
	}
	act := rbac.Impersonating(req.As)
	return faults.Request{Verb: act.Verb, Resource: act.Resource, Namespace: act.Namespace, Name: act.Name, Host: req.Host, Code: req.Code}
}

func (r *Run) role() Role {
	role := Role{}
	for _, req := range r.requests() {
		if r.clusterAt(req.Host) != r.home {
			continue
		}
		for _, p := range needs(r.ownPart(req)) {
			for _, verb := range p.verbs() {
				role[permission{p.group, p.resource, verb}] = true
			}
		}
	}
	return role
}

func (role Role) merge(other Role) { maps.Copy(role, other) }

// Rules returns the role with one rule for the resources of a group that need the same verbs.
func (role Role) Rules() (rules []rbacv1.PolicyRule) {
	verbs := map[permission][]string{}
	for p := range role {
		on := permission{group: p.group, resource: p.resource}
		verbs[on] = append(verbs[on], p.verb)
	}
	for _, on := range slices.SortedFunc(maps.Keys(verbs), func(a, b permission) int {
		return cmp.Or(strings.Compare(a.group, b.group), strings.Compare(a.resource, b.resource))
	}) {
		slices.Sort(verbs[on])
		i := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool {
			return rule.APIGroups[0] == on.group && slices.Equal(rule.Verbs, verbs[on])
		})
		if i < 0 {
			i, rules = len(rules), append(rules, rbacv1.PolicyRule{APIGroups: []string{on.group}, Verbs: verbs[on]})
		}
		rules[i].Resources = append(rules[i].Resources, on.resource)
	}
	return rules
}

// A user is a ServiceAccount as the server knows it.
type user struct {
	name   string
	groups []string
}

func userOf(account types.NamespacedName) user {
	u := rbac.NewUser("system:serviceaccount:" + account.Namespace + ":" + account.Name)
	return user{u.Username, u.Groups}
}

// authorize fails the run if a request of the controllers is more than their ServiceAccount may do.
func (r *Run) authorize(req faults.Request) {
	account := r.checker.opts.ServiceAccount
	if account.Name == "" || r.clusterAt(req.Host) != r.home {
		return
	}
	req = r.ownPart(req)
	if p, refused := r.home.server.refusal(userOf(account), req); refused {
		r.failWith(newProblem(rulePermission, p.verb+" "+p.resource, "The ServiceAccount %s may not %s.\nIt lacks the verb %q. In a project, add this marker and run \"settle generate\":\n  // +kubebuilder:rbac:groups=%q,resources=%s,verbs=%s",
			account, r.describe(req), p.verb, p.group, p.resource, strings.Join(p.verbs(), ";")))
	}
}
