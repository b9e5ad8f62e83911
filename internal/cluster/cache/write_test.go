package cache_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

func TestOnlyAMissingObjectIsNotFoundToAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, err := simulator.New(simulator.Options{})
		must(t, err)
		defer server.Close()
		writeToWhatIsMissing(t, server.Config())
	})
}

func writeToWhatIsMissing(t *testing.T, cfg *rest.Config) {
	log := slog.New(slog.DiscardHandler)
	client, err := wire.New(cfg, log)
	must(t, err)
	c := cache.New(cache.Config{
		Client: client, Scheme: runtime.NewScheme(), Log: log,
		Scope:   func(schema.GroupKind) cache.Scope { return cache.Scope{} },
		Observe: func(cache.Change) {}, Failed: func(schema.GroupVersionKind) {}, Recovered: func(schema.GroupVersionKind) {},
	})
	c.Start()
	defer c.Stop()

	crds := wire.Resource{Kind: schema.FromAPIVersionAndKind("apiextensions.k8s.io/v1", "CustomResourceDefinition"), Plural: "customresourcedefinitions"}
	gadgets := wire.Resource{Kind: schema.FromAPIVersionAndKind("example.com/v1", "Gadget"), Plural: "gadgets", Namespaced: true}
	apply := func(resource wire.Resource, key types.NamespacedName, subresource, more string) error {
		_, err := c.Write(t.Context(), cache.Write{Key: key, Request: wire.Request{
			Method: http.MethodPatch, Resource: resource, Namespace: key.Namespace, Name: key.Name, Subresource: subresource,
			Query: url.Values{"fieldManager": {"test"}}, ContentType: string(types.ApplyYAMLPatchType),
			Body: fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q}%s}`, resource.Kind.GroupVersion(), resource.Kind.Kind, key.Name, more),
		}})
		return err
	}
	define := func(served bool, subresources string) {
		must(t, apply(crds, types.NamespacedName{Name: "gadgets.example.com"}, "", fmt.Sprintf(`,"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":"Gadget","plural":"gadgets"},
			"versions":[{"name":"v1","served":%v,"storage":true,"subresources":{%s},"schema":{"openAPIV3Schema":{"type":"object"}}}]}`, served, subresources)))
	}
	key := types.NamespacedName{Namespace: "default", Name: "a"}

	define(true, `"status":{}`)
	must(t, apply(gadgets, key, "", ""))
	_, err = c.Get(t.Context(), cache.Read{Kind: gadgets.Kind, Like: &unstructured.Unstructured{}}, key)
	must(t, err)
	if err := apply(gadgets, types.NamespacedName{Namespace: "default", Name: "b"}, "status", ""); !apierrors.IsNotFound(err) {
		t.Errorf("a missing object: %v", err)
	}
	if err := apply(gadgets, types.NamespacedName{Namespace: "nowhere", Name: "a"}, "", ""); !apierrors.IsNotFound(err) {
		t.Errorf("a missing namespace: %v", err)
	}

	define(true, "")
	if err := apply(gadgets, key, "status", ""); apierrors.IsNotFound(err) || !strings.Contains(fmt.Sprint(err), "status subresource") {
		t.Errorf("a subresource that was removed: %v", err)
	}
	if resource, err := client.Resolve(t.Context(), gadgets.Kind); err != nil || resource.HasStatus {
		t.Errorf("it is then resolved as %+v, %v", resource, err)
	}

	define(false, "")
	if err := apply(gadgets, key, "", ""); !meta.IsNoMatchError(err) {
		t.Errorf("a version that is no longer served: %v", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
