package wire

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Request is one call to the server, other than a list or a watch.
type Request struct {
	Method      string
	Resource    Resource
	Namespace   string // ignored for a cluster-scoped resource
	Name        string // empty: the collection
	Subresource string
	Query       url.Values
	ContentType string
	Body        []byte
	Format      Format

	// Guard, if set, is called right before each attempt is sent, after any
	// throttling. Its error ends the request and is returned as it is.
	Guard func() error
}

// A Reply is a successful answer. The caller owns it.
type Reply struct {
	Code   int
	Object Object         // no Data if the server sent a Status, or nothing
	Status *metav1.Status // as after most deletions, a binding or an eviction
}

// Do sends req. An error from the server is an [*apierrors.StatusError].
//
// When the server names a Retry-After, Do retries a 429, and a 5xx to a GET, a
// bounded number of times. It never resends a write that may have committed:
// see [OutcomeUnknown].
func (c *Client) Do(ctx context.Context, req Request) (Reply, error) {
	call, err := c.callFor(req)
	if err != nil {
		return Reply{}, err
	}
	resp, err := c.send(ctx, call)
	if err != nil {
		return Reply{}, err
	}
	defer resp.close()
	reply := Reply{Code: resp.code}
	if reply.Object, reply.Status, err = resp.readObject(); err != nil {
		return Reply{}, resp.unreadable(err)
	}
	if reply.Status != nil && reply.Status.Status == metav1.StatusFailure {
		return Reply{}, &apierrors.StatusError{ErrStatus: *reply.Status}
	}
	return reply, nil
}

func (c *Client) callFor(req Request) (call, error) {
	method, kind := cmp.Or(req.Method, http.MethodGet), req.Resource.Kind.Kind
	switch {
	case req.Name == "" && (method == http.MethodPut || method == http.MethodPatch):
		return call{}, fmt.Errorf("a %s needs a name to be changed", kind)
	case req.Name == "" && method != http.MethodGet && req.Resource.Namespaced && req.Namespace == "":
		return call{}, fmt.Errorf("a %s needs a namespace: the kind is namespaced", kind)
	}
	path, err := req.Resource.path(req.Namespace, req.Name, req.Subresource)
	as := asMetadata
	if req.Name == "" && method != http.MethodPost {
		as = asMetadataList
	}
	if req.ContentType == string(types.ApplyYAMLPatchType) {
		req.Body = SafeAsYAML(req.Body)
	}
	return call{
		method:      method,
		path:        path,
		query:       req.Query,
		accept:      c.accept(req.Format, as),
		contentType: req.ContentType,
		body:        req.Body,
		resource:    req.Resource.GroupResource(),
		name:        req.Name,
		guard:       req.Guard,
		// An eviction's 429 is a disruption budget's answer, not a sign of load.
		noRetry: req.Subresource == "eviction",
	}, err
}
