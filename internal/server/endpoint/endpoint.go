// Package endpoint finds where webhook configurations and CRDs say that their
// webhooks are, and defines how a local cluster names a Service by a loopback URL.
package endpoint

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// LocalPrefix begins the path of a local URL. The Service's namespace and name follow, and then its own path.
	LocalPrefix = "/local-service/"
	// Unserved is the port of a local URL that no process has claimed. Nothing can listen on it.
	Unserved = 0
)

var localURL = regexp.MustCompile(`^https://127\.0\.0\.1:(\d{1,5})` + LocalPrefix + `([^/]+)/([^/]+)(/.*)?$`)

// ConfigurationKinds returns the kinds that configure admission webhooks.
func ConfigurationKinds() []schema.GroupVersionKind {
	version := schema.GroupVersion{Group: "admissionregistration.k8s.io", Version: "v1"}
	return []schema.GroupVersionKind{version.WithKind("MutatingWebhookConfiguration"), version.WithKind("ValidatingWebhookConfiguration")}
}

// CRDKind returns the kind that configures conversion webhooks.
func CRDKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
}

// An Endpoint is a clientConfig that names a Service, itself or by a local URL.
type Endpoint struct {
	Pointer  string // to the clientConfig within its object, as in a JSON Patch
	Service  types.NamespacedName
	Path     string
	CABundle []byte
	Local    bool
	Port     int // of a local URL

	config map[string]any
}

// In returns the endpoints of a webhook configuration or a CRD. Other kinds have none.
func In(obj *unstructured.Unstructured) (endpoints []Endpoint) {
	add := func(pointer string, parent any) {
		fields, _ := parent.(map[string]any)
		config, _ := fields["clientConfig"].(map[string]any)
		if e, ok := parse(config); ok {
			e.Pointer = pointer + "/clientConfig"
			endpoints = append(endpoints, e)
		}
	}
	switch obj.GroupVersionKind().Group {
	case CRDKind().Group:
		conversion, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "conversion", "webhook")
		add("/spec/conversion/webhook", conversion)
	case ConfigurationKinds()[0].Group:
		webhooks, _ := obj.Object["webhooks"].([]any)
		for i, webhook := range webhooks {
			add(fmt.Sprint("/webhooks/", i), webhook)
		}
	}
	return endpoints
}

func parse(config map[string]any) (e Endpoint, ok bool) {
	text := func(fields ...string) string {
		value, _, _ := unstructured.NestedString(config, fields...)
		return value
	}
	e = Endpoint{config: config, Service: types.NamespacedName{Namespace: text("service", "namespace"), Name: text("service", "name")}, Path: text("service", "path")}
	if match := localURL.FindStringSubmatch(text("url")); match != nil {
		e.Local, e.Service, e.Path = true, types.NamespacedName{Namespace: match[2], Name: match[3]}, match[4]
		e.Port, _ = strconv.Atoi(match[1]) // it is at most five digits
	}
	e.CABundle, _ = base64.StdEncoding.DecodeString(text("caBundle")) // a broken one is as good as none
	return e, e.Service.Namespace != "" && e.Service.Name != ""
}

// LocalURL returns the URL at which a process on this machine serves e, if it listens on port.
func (e Endpoint) LocalURL(port int) string {
	return fmt.Sprintf("https://127.0.0.1:%d%s%s%s", port, LocalPrefix, e.Service, e.Path)
}

// Localize replaces the Service, in the object that e came from, with an unserved local URL.
func (e Endpoint) Localize() {
	if !e.Local {
		delete(e.config, "service")
		e.config["url"] = e.LocalURL(Unserved)
	}
}
