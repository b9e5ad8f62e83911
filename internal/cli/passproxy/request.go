package passproxy

import (
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/access"
)

// A request is one for a resource.
type request struct {
	method, contentType          string
	resource                     wire.Resource
	namespace, name, subresource string
	query                        url.Values
	body                         []byte
}

// parse returns nil if the path names no resource, as those of discovery do not.
func (x *Proxy) parse(r *http.Request) (_ *request, err error) {
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	var gv schema.GroupVersion
	switch {
	case slices.ContainsFunc(parts, func(part string) bool { return part == "." || part == ".." }) || strings.Contains(r.URL.Path, "//"):
		return nil, apierrors.NewBadRequest("the path has a name that is empty, or is only dots")
	case parts[0] == "api" && len(parts) > 2:
		gv, parts = schema.GroupVersion{Version: parts[1]}, parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		gv, parts = schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:]
	default:
		return nil, nil
	}
	q := &request{method: r.Method, query: r.URL.Query()}
	q.contentType, _, _ = mime.ParseMediaType(r.Header.Get("Content-Type")) // the server refuses a patch without one
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		q.namespace, parts = parts[1], parts[2:]
	}
	if len(parts) > 1 {
		q.name, q.subresource = parts[1], strings.Join(parts[2:], "/")
	}
	q.resource, err = x.resolve(r.Context(), gv.WithResource(parts[0]))
	return q, err
}

func (x *Proxy) resolve(ctx context.Context, name schema.GroupVersionResource) (wire.Resource, error) {
	server, kinds := x.client.Cluster.Wire, &x.upstream.kinds
	if kind, ok := kinds.Load(name); ok {
		if resource, err := server.Resolve(ctx, kind.(schema.GroupVersionKind)); err == nil && resource.Plural == name.Resource {
			return resource, nil
		}
	}
	lists, err := server.Group(ctx, name.Group)
	if err != nil {
		return wire.Resource{}, err
	}
	for _, list := range lists {
		for _, served := range list.APIResources {
			if list.GroupVersion != name.GroupVersion().String() || served.Name != name.Resource {
				continue
			}
			kind := name.GroupVersion().WithKind(served.Kind)
			resource, err := server.Rediscover(ctx, kind)
			if err == nil && resource.Plural != name.Resource {
				return resource, apierrors.NewBadRequest("a " + kind.Kind + " can only be reached as " + resource.Plural)
			}
			kinds.Store(name, kind)
			return resource, err
		}
	}
	return wire.Resource{}, apierrors.NewGenericServerResponse(http.StatusNotFound, "", name.GroupResource(), "", "", 0, false)
}

func (q *request) key() object.Key { return object.Key{Namespace: q.namespace, Name: q.name} }

func (q *request) connects() bool {
	first, _, _ := strings.Cut(q.subresource, "/")
	return slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, first)
}

func (q *request) isStream() bool {
	return q.connects() || q.subresource == "log" || q.method == http.MethodGet && q.name == "" && q.flag("watch")
}

// flag reads a parameter as the server does.
func (q *request) flag(name string) bool {
	return q.query.Has(name) && q.query.Get(name) != "0" && !strings.EqualFold(q.query.Get(name), "false")
}

// target returns an object with only the kind and the key that the path names.
func (q *request) target() *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(q.resource.Kind)
	obj.SetNamespace(q.namespace)
	obj.SetName(q.name)
	return obj
}

func (q *request) options(call string) access.WriteOptions {
	o := access.WriteOptions{
		Call: call, DryRun: q.query.Has("dryRun"), Force: q.flag("force"),
		FieldManager: q.query.Get("fieldManager"), FieldValidation: q.query.Get("fieldValidation"),
	}
	if q.subresource != "" {
		o.Subresource = access.Subresource{Of: q.target(), Name: q.subresource}
	}
	return o
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return nil, apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	return body, nil
}

// decode reads the body. Its error does not quote that, which may be a Secret.
func (q *request) decode(into any) (err error) {
	body := q.body
	if q.contentType == runtime.ContentTypeProtobuf {
		var obj runtime.Object
		if obj, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil); err == nil {
			body, err = utiljson.Marshal(obj)
		}
	}
	if err == nil && !json.Valid(body) {
		body, err = yaml.YAMLToJSON(body)
	}
	if err != nil || utiljson.Unmarshal(body, into) != nil {
		return apierrors.NewBadRequest("the body is not what its content type says")
	}
	return nil
}

// object returns the body, completed from the path.
func (q *request) object() (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	if err := q.decode(&obj.Object); err != nil {
		return nil, err
	}
	if obj.GetKind() == "" || obj.GetAPIVersion() == "" {
		obj.SetGroupVersionKind(q.resource.Kind)
	}
	switch name, namespace := obj.GetName(), obj.GetNamespace(); {
	case q.subresource == "" && obj.GroupVersionKind() != q.resource.Kind:
		return nil, apierrors.NewBadRequest("the object's kind is not the one in the path")
	case q.resource.Namespaced && namespace != "" && namespace != q.namespace, q.name != "" && name != "" && name != q.name:
		return nil, apierrors.NewBadRequest("the object's name or namespace is not the one in the path")
	case q.name != "":
		obj.SetName(q.name)
	}
	obj.SetNamespace(q.namespace)
	return obj, nil
}
