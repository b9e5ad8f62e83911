package simulator

import (
	"cmp"
	"net/http"
	"path"
	"strconv"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/rbac"
)

// ConfigAs is like Config for a caller who has only the rights that are bound to
// a user and its groups. The user name of a ServiceAccount implies its groups.
func (s *Server) ConfigAs(user string, groups ...string) *rest.Config {
	cfg := s.Config()
	cfg.Transport = transport{s, rbac.NewUser(user, groups...)}
	return cfg
}

// Allows reports whether the stored roles and bindings now let a user take an action.
func (s *Server) Allows(user string, action rbac.Action) bool {
	return s.authorizer.Authorize(rbac.NewUser(user), action) == nil
}

// action describes a request whose path has been read.
func (x *exchange) action(group, resource string) rbac.Action {
	act := rbac.Action{Group: group, Resource: path.Join(resource, x.subresource), Namespace: x.key.Namespace, Name: x.key.Name}
	if group == "" && resource == "namespaces" { // a Namespace counts as being within itself
		act.Namespace = x.key.Name
	}
	act.Verb = map[string]string{
		http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
	}[x.req.Method]
	switch {
	case act.Name != "":
	case act.Verb == "delete":
		act.Verb = "deletecollection"
	case act.Verb == "get":
		act.Verb = "list"
		if watches, _ := strconv.ParseBool(x.query.Get("watch")); watches {
			act.Verb = "watch"
		}
		if selector, err := fields.ParseSelector(x.query.Get("fieldSelector")); err == nil {
			act.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
	return act
}

// authorizeObject makes the checks that depend on what a write turns out to do.
func (x *exchange) authorizeObject(obj, old kinds.Object) error {
	var err error
	if old == nil && x.req.Method != http.MethodPost {
		create := x.action(x.kind.Group, x.kind.Plural)
		create.Verb = "create"
		err = x.authorizer.Authorize(x.user, create)
	}
	return cmp.Or(err, x.authorizer.CheckEscalation(x.user, x.kind, x.key.Name, obj, old))
}
