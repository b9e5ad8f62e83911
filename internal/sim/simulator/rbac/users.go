package rbac

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	impersonate          = "impersonate"
	serviceAccountPrefix = "system:serviceaccount:"

	anonymous       = "system:anonymous"
	authenticated   = "system:authenticated"
	unauthenticated = "system:unauthenticated"
	masters         = "system:masters"
)

// A User is who makes a request.
type User = authenticationv1.UserInfo

// Administrator returns a user who may do anything.
func Administrator() User { return NewUser("admin", masters) }

// NewUser adds the groups that a name implies. A ServiceAccount's own are implied only if no others are given.
func NewUser(name string, groups ...string) User {
	groups = slices.Clone(groups)
	if namespace, _, ok := serviceAccount(name); ok && len(groups) == 0 {
		groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace}
	}
	switch {
	case slices.Contains(groups, unauthenticated):
	case name == anonymous:
		groups = append(groups, unauthenticated)
	case !slices.Contains(groups, authenticated):
		groups = append(groups, authenticated)
	}
	return User{Username: name, Groups: groups}
}

func serviceAccount(user string) (namespace, name string, ok bool) {
	account, prefixed := strings.CutPrefix(user, serviceAccountPrefix)
	namespace, name, _ = strings.Cut(account, ":")
	return namespace, name, prefixed && namespace != "" && name != "" && !strings.Contains(name, ":")
}

// Impersonating returns what a caller must be allowed, to act as a user.
func Impersonating(user string) Action {
	if namespace, name, ok := serviceAccount(user); ok {
		return Action{Verb: impersonate, Resource: "serviceaccounts", Namespace: namespace, Name: name}
	}
	return Action{Verb: impersonate, Resource: "users", Name: user}
}

// impersonation returns the user that a request's headers ask to act as, and
// what its caller must be allowed for that. Without such headers it returns nothing.
func impersonation(header http.Header) (as User, needs []Action) {
	as = NewUser(header.Get(authenticationv1.ImpersonateUserHeader), header.Values(authenticationv1.ImpersonateGroupHeader)...)
	if as.Username != "" {
		needs = append(needs, Impersonating(as.Username))
	}
	for _, group := range header.Values(authenticationv1.ImpersonateGroupHeader) {
		needs = append(needs, Action{Verb: impersonate, Resource: "groups", Name: group})
	}
	if as.UID = header.Get(authenticationv1.ImpersonateUIDHeader); as.UID != "" {
		needs = append(needs, Action{Verb: impersonate, Group: authenticationv1.GroupName, Resource: "uids", Name: as.UID})
	}
	for name, values := range header {
		key, isExtra := strings.CutPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix)
		if !isExtra {
			continue
		}
		key = strings.ToLower(key)
		if unescaped, err := url.PathUnescape(key); err == nil {
			key = unescaped
		}
		if as.Extra == nil {
			as.Extra = map[string]authenticationv1.ExtraValue{}
		}
		as.Extra[key] = values
		for _, value := range values {
			needs = append(needs, Action{Verb: impersonate, Group: authenticationv1.GroupName, Resource: "userextras/" + key, Name: value})
		}
	}
	return as, needs
}

// ActingUser returns whose rights apply to a caller's request.
func (a Authorizer) ActingUser(caller User, header http.Header) (User, error) {
	as, needs := impersonation(header)
	if len(needs) == 0 {
		return caller, nil
	}
	if as.Username == "" {
		return User{}, apierrors.NewBadRequest("a group, UID or extra was requested without impersonating a user")
	}
	for _, action := range needs {
		if err := a.Authorize(caller, action); err != nil {
			return User{}, err
		}
	}
	return as, nil
}

// parent returns a resource without its subresource.
func parent(resource string) string {
	resource, _, _ = strings.Cut(resource, "/")
	return resource
}
