package simulator

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/rbac"
)

// An exchange is one request and its response.
type exchange struct {
	*Server
	req   *http.Request
	query url.Values
	body  []byte
	user  rbac.User // whose rights apply

	kind        *kinds.Kind
	key         types.NamespacedName
	subresource string
	format      format

	header   http.Header
	response *http.Response
}

// parameters are understood, or ignored as a real server with default feature gates ignores them.
const parameters = `allowWatchBookmarks continue dryRun fieldManager fieldSelector fieldValidation force gracePeriodSeconds
	labelSelector limit orphanDependents pretty propagationPolicy resourceVersion resourceVersionMatch
	sendInitialEvents shardSelector timeout timeoutSeconds watch`

func (x *exchange) serve(caller rbac.User) (err error) {
	if x.user, err = x.authorizer.ActingUser(caller, x.req.Header); err != nil {
		return err
	}
	if len(x.body) > maxBody {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxBody))
	}
	var gv schema.GroupVersion
	path := strings.Split(strings.Trim(x.req.URL.Path, "/"), "/")
	switch {
	case path[0] == "api" && len(path) >= 2:
		gv, path = schema.GroupVersion{Version: path[1]}, path[2:]
	case path[0] == "apis" && len(path) >= 3:
		gv, path = schema.GroupVersion{Group: path[1], Version: path[2]}, path[3:]
	default:
		return x.describeServer(path)
	}
	if len(path) == 0 {
		return x.describeResources(gv)
	}
	if err := x.resolve(gv, path); err != nil {
		return err
	}
	for name := range x.query {
		if !slices.Contains(strings.Fields(parameters), name) {
			return kinds.Unsupported("the parameter %q", name)
		}
	}

	method, isCollection := x.req.Method, x.key.Name == ""
	switch {
	case x.subresource == kinds.Binding || x.subresource == kinds.Eviction:
		if method == http.MethodPost {
			return x.actOnPod()
		}
	case method == http.MethodGet && isCollection:
		return x.listOrWatch()
	case x.key.Namespace == "" && !x.kind.Is(kinds.ClusterScoped):
	case method == http.MethodGet:
		return x.get()
	case method == http.MethodPost && isCollection:
		return x.create()
	case method == http.MethodPut && !isCollection:
		return x.replace()
	case method == http.MethodPatch && !isCollection:
		return x.patch()
	case method == http.MethodDelete && isCollection && x.kind.Resource().String() != "namespaces":
		return x.deleteCollection()
	case method == http.MethodDelete && !isCollection && x.subresource == "":
		return x.delete()
	}
	return apierrors.NewMethodNotSupported(x.kind.Resource(), method)
}

// resolve reads [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]], and authorizes the request before it looks for the resource.
func (x *exchange) resolve(gv schema.GroupVersion, path []string) error {
	if path[0] == "namespaces" && len(path) > 2 && path[2] != kinds.Status && path[2] != kinds.Finalize {
		x.key.Namespace, path = path[1], path[2:]
	}
	if len(path) > 1 {
		x.key.Name, x.subresource = path[1], strings.Join(path[2:], "/")
	}
	if err := x.authorizer.Authorize(x.user, x.action(gv.Group, path[0])); err != nil {
		return err
	}
	x.kind = x.registry.Find(func(k *kinds.Kind) bool { return k.Plural == path[0] && k.GroupVersion() == gv })
	if x.kind == nil {
		return x.notServed(gv, "the resource "+path[0]+" in "+gv.String())
	}
	if x.kind.Is(kinds.NeedsWebhook) {
		if err := x.webhooks.CheckConversion(x.kind); err != nil {
			return err
		}
	}
	if clusterScoped := x.kind.Is(kinds.ClusterScoped); clusterScoped && x.key.Namespace != "" || !clusterScoped && x.key.Namespace == "" && x.key.Name != "" {
		return noSuchPath()
	}
	if x.subresource != "" && !slices.Contains(x.kind.Subresources, x.subresource) {
		if x.subresource == kinds.Status || x.subresource == kinds.Scale {
			return apierrors.NewNotFound(x.kind.Resource(), x.key.Name)
		}
		return x.notServed(gv, "the subresource "+x.kind.Plural+"/"+x.subresource)
	}
	return nil
}

// aggregation is the one API of a real server that client-go has no types for.
const aggregation = "apiregistration.k8s.io/v1"

// notServed is a plain 404, unless a real server may well have what was asked for.
func (x *exchange) notServed(gv schema.GroupVersion, what string) error {
	isStable := !strings.Contains(gv.Version, "alpha") && !strings.Contains(gv.Version, "beta")
	if isStable && x.registry.Catalog().Scheme.IsVersionRegistered(gv) || gv.String() == aggregation {
		return kinds.Unsupported("%s", what)
	}
	return noSuchPath()
}

func noSuchPath() error {
	return apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)
}
