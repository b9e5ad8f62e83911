package faults

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
)

const protobufMagic = "k8s\x00"

// A Request describes a request in the terms of RBAC. It holds no body.
type Request struct {
	Verb        string // an apply is a patch, and a streaming list a watch
	Group       string
	Resource    string // empty for discovery and other paths that are not resources
	Subresource string
	Namespace   string // empty for a cluster-scoped object, a Namespace included
	Name        string // also from the body of a create, and from a field selector on metadata.name
	Host        string
	As          string // the user that it impersonates, if any
	Path        string
	Query       url.Values
	Serial      uint64 // tells it from every other request through the same Injector

	Code      int  // of the reply, even a lost or injected one; 0 if there is none, or none yet
	Forwarded bool // it was passed on to the server
}

// String returns a line such as "patch databases/status prod/db: 409".
func (r Request) String() string {
	target := cmp.Or(strings.TrimSpace(path.Join(r.Resource, r.Subresource)+" "+path.Join(r.Namespace, r.Name)), r.Path)
	if r.Code == 0 {
		return fmt.Sprintf("%s %s: no reply", r.Verb, target)
	}
	return fmt.Sprintf("%s %s: %d", r.Verb, target, r.Code)
}

func (r Request) isStreamingList() bool {
	return r.Verb == "watch" && r.Query.Get("sendInitialEvents") == "true"
}

// describe may replace req's body with an equal one.
func describe(req *http.Request, prefix string) (Request, error) {
	r := Request{Verb: strings.ToLower(req.Method), Host: req.URL.Host, Path: strings.TrimPrefix(req.URL.Path, prefix), Query: req.URL.Query()}
	r.As = req.Header.Get("Impersonate-User")
	if !r.parsePath() {
		return r, nil
	}
	switch {
	case req.Method == http.MethodPut:
		r.Verb = "update"
	case req.Method == http.MethodPost:
		r.Verb = "create"
		if r.Name == "" && req.Body != nil {
			body, err := io.ReadAll(req.Body)
			_ = req.Body.Close()
			req.Body, r.Name = io.NopCloser(bytes.NewReader(body)), nameIn(body)
			return r, err
		}
	case r.Name != "":
	case req.Method == http.MethodDelete:
		r.Verb = "deletecollection"
	case req.Method == http.MethodGet:
		r.Verb = "list"
		if watch := r.Query.Get("watch"); watch == "true" || watch == "1" {
			r.Verb = "watch"
		}
		if selector, err := fields.ParseSelector(r.Query.Get("fieldSelector")); err == nil {
			r.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
	return r, nil
}

// parsePath fills in what the path says, and reports whether it names a resource.
func (r *Request) parsePath() bool {
	parts := strings.Split(strings.Trim(r.Path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		parts = parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		r.Group, parts = parts[1], parts[3:]
	default:
		return false
	}
	// A Namespace's own subresources look like resources within it.
	if len(parts) > 2 && parts[0] == "namespaces" && !slices.Contains([]string{"status", "finalize"}, parts[2]) {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
	return true
}

// nameIn returns the name of an encoded object. The server will judge one that has none.
func nameIn(body []byte) string {
	var obj metav1.PartialObjectMetadata
	if message, ok := bytes.CutPrefix(body, []byte(protobufMagic)); ok {
		var envelope runtime.Unknown
		if envelope.Unmarshal(message) != nil || obj.Unmarshal(envelope.Raw) != nil {
			return ""
		}
	} else if json.Unmarshal(body, &obj) != nil {
		return ""
	}
	return obj.Name
}
