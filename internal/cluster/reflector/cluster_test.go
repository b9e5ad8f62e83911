package reflector_test

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/reflector"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/settletest"
)

var (
	configMap = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	gadget    = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Gadget"}
	crd       = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
)

// objects are those of one kind, changed and read with client-go.
type objects struct {
	t        *testing.T
	kind     schema.GroupVersionKind
	resource dynamic.ResourceInterface
}

func objectsOf(t *testing.T, cluster *rest.Config, kind schema.GroupVersionKind, namespace string) objects {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	cfg := rest.CopyConfig(cluster)
	cfg.QPS = -1
	return objects{t, kind, dynamic.NewForConfigOrDie(cfg).Resource(resource).Namespace(namespace)}
}

func (o objects) apply(name, label, more string) {
	o.t.Helper()
	body := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"labels":{"set":%q}}%s}`, o.kind.GroupVersion(), o.kind.Kind, name, label, more)
	if _, err := o.resource.Patch(o.t.Context(), name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "test"}); err != nil {
		o.t.Fatal(err)
	}
}

func (o objects) delete(name string) {
	o.t.Helper()
	if err := o.resource.Delete(o.t.Context(), name, metav1.DeleteOptions{}); err != nil {
		o.t.Fatal(err)
	}
}

func (o objects) install(kind schema.GroupVersionKind) (name string) {
	o.t.Helper()
	plural := strings.ToLower(kind.Kind) + "s"
	o.apply(plural+"."+kind.Group, "", fmt.Sprintf(`,"spec":{"group":%q,"scope":"Namespaced","names":{"kind":%q,"plural":%q},
		"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}`, kind.Group, kind.Kind, plural))
	return plural + "." + kind.Group
}

// A mirror is a running reflector.
type mirror struct {
	*reflector.Reflector
	t      *testing.T
	cfg    reflector.Config
	health atomic.Pointer[error]
}

func startMirror(t *testing.T, cluster *rest.Config, cfg reflector.Config) *mirror {
	cfg.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	var err error
	if cfg.Client, err = wire.New(cluster, cfg.Log); err != nil {
		t.Fatal(err)
	}
	m := &mirror{t: t}
	cfg.Store, cfg.Health = store.New(store.Config{Kind: cfg.Kind}), func(err error) { m.health.Store(&err) }
	m.Reflector, m.cfg = reflector.New(cfg), cfg
	var running sync.WaitGroup
	running.Go(func() { m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return m
}

func (m *mirror) awaitHealth(is func(error) bool) {
	m.t.Helper()
	testenv.Eventually(m.t, func() error {
		if err := m.health.Load(); err == nil {
			return fmt.Errorf("nothing reported of %s", m.cfg.Kind.Kind)
		} else if !is(*err) {
			return fmt.Errorf("reported: %w", *err)
		}
		return nil
	})
}

func healthy(err error) bool { return err == nil }

func (m *mirror) awaitEqualTo(o objects) {
	m.t.Helper()
	list, err := o.resource.List(m.t.Context(), metav1.ListOptions{LabelSelector: m.cfg.Labels})
	if err != nil {
		m.t.Fatal(err)
	}
	want := map[string]string{}
	for _, item := range list.Items {
		want[item.GetName()] = item.GetResourceVersion()
	}
	testenv.Eventually(m.t, func() error {
		entries, _, err := m.cfg.Store.List(store.Query{})
		got := map[string]string{}
		for _, e := range entries {
			got[e.Key().Name] = e.ResourceVersion()
		}
		if err == nil && !maps.Equal(got, want) {
			err = fmt.Errorf("stored %v, want %v", got, want)
		}
		return err
	})
}

func TestAgainstRealServer(t *testing.T) {
	cluster := settletest.Cluster(t, settletest.Bare())
	objectsOf(t, cluster, crd, "").install(gadget)
	testenv.Eventually(t, func() error {
		_, err := objectsOf(t, cluster, gadget, "default").resource.List(t.Context(), metav1.ListOptions{})
		return err
	})

	release, err := discovery.NewDiscoveryClientForConfigOrDie(cluster).ServerVersion()
	if err != nil {
		t.Fatal(err)
	}
	canStream := release.Minor != "33"

	for _, tc := range []struct {
		name     string
		kind     schema.GroupVersionKind
		format   wire.Format
		encoding wire.Encoding
	}{
		{"protobuf", configMap, wire.Format{Protobuf: true}, wire.Protobuf},
		{"json", configMap, wire.Format{}, wire.JSON},
		{"metadata", configMap, wire.Format{Protobuf: true, MetadataOnly: true}, wire.Protobuf},
		{"custom", gadget, wire.Format{Protobuf: true}, wire.JSON},
		{"custom-metadata", gadget, wire.Format{Protobuf: true, MetadataOnly: true}, wire.Protobuf},
		{"custom-json-metadata", gadget, wire.Format{MetadataOnly: true}, wire.JSON},
	} {
		for _, lists := range []string{"streamed", "paged"} {
			set := tc.name + "-" + lists
			t.Run(set, func(t *testing.T) {
				const body = `,"data":{"key":"the \"body\" {"}`
				f, o := faults.New(), objectsOf(t, cluster, tc.kind, "default")
				if lists == "paged" {
					f.Always(faults.Match{}, faults.RefuseStreamingLists())
				}
				for _, name := range []string{"-kept", "-deleted", "-leaving", "-missed"} {
					o.apply(set+name, set, body)
				}
				m := startMirror(t, f.Wrap(cluster), reflector.Config{Kind: tc.kind, Namespace: "default", Labels: "set=" + set, Format: tc.format})
				m.awaitHealth(healthy)
				m.awaitEqualTo(o)
				if paged := len(f.Requests(faults.Match{Verb: "list"})) > 0; paged != (lists == "paged" || !canStream) {
					t.Errorf("requests: %v", f.Requests(faults.Match{}))
				}
				e, _ := m.cfg.Store.Get(types.NamespacedName{Namespace: "default", Name: set + "-kept"})
				if raw, err := e.Raw(); err != nil || raw.Encoding != tc.encoding || strings.Contains(string(raw.Data), "body") == tc.format.MetadataOnly {
					t.Errorf("stored %v %q, %v", raw.Encoding, raw.Data, err)
				}

				o.delete(set + "-deleted")
				m.awaitEqualTo(o)
				f.CutWatches(faults.Match{})
				o.apply(set+"-leaving", "another", body)
				o.apply(set+"-new", set, body)
				m.awaitEqualTo(o)
				if got := m.Stats().Lists; got != 1 {
					t.Errorf("%d lists after a cut", got)
				}

				f.Always(faults.Match{}, faults.HoldEvents())
				o.delete(set + "-missed")
				f.ExpireWatches(faults.Match{})
				m.awaitEqualTo(o)
			})
		}
	}

	t.Run("a version that the server has dropped", func(t *testing.T) {
		cfg := rest.CopyConfig(cluster)
		cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if query := req.URL.Query(); query.Has("resourceVersion") {
					query.Set("resourceVersion", "1")
					req = req.Clone(req.Context())
					req.URL.RawQuery = query.Encode()
				}
				return next.RoundTrip(req)
			})
		})
		f := faults.New()
		m := startMirror(t, f.Wrap(cfg), reflector.Config{Kind: gadget, Format: wire.Format{Protobuf: true, MetadataOnly: true}})
		m.awaitHealth(healthy)
		f.CutWatches(faults.Match{})
		testenv.Eventually(t, func() error {
			if m.Stats().Lists < 2 {
				return fmt.Errorf("no second list: %v", f.Requests(faults.Match{}))
			}
			return nil
		})
	})

	t.Run("a large object", func(t *testing.T) {
		o := objectsOf(t, cluster, configMap, "kube-public")
		m := startMirror(t, cluster, reflector.Config{Kind: configMap, Namespace: "kube-public"})
		m.awaitHealth(healthy)
		large := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{"key": strings.Repeat("<", 450_000)}}} // six bytes each in JSON
		large.SetGroupVersionKind(configMap)
		large.SetName("large")
		if _, err := o.resource.Create(t.Context(), large, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		m.awaitEqualTo(o)
	})

	t.Run("a forbidden kind", func(t *testing.T) {
		cfg := rest.CopyConfig(cluster)
		cfg.Impersonate.UserName = "reader"
		m := startMirror(t, cfg, reflector.Config{Kind: configMap, Namespace: "default", Format: wire.Format{Protobuf: true}})
		m.awaitHealth(func(err error) bool {
			return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `cannot watch resource "configmaps" in API group "" in the namespace "default"`)
		})
		binding := schema.GroupVersionKind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "RoleBinding"}
		objectsOf(t, cluster, binding, "default").apply("reader", "", `,"roleRef":{"kind":"ClusterRole","name":"cluster-admin"},"subjects":[{"kind":"User","name":"reader"}]`)
		m.awaitHealth(healthy)
		m.awaitEqualTo(objectsOf(t, cluster, configMap, "default"))
	})

	t.Run("a kind that comes and goes", func(t *testing.T) {
		kind := schema.GroupVersionKind{Group: "later.example.com", Version: "v1", Kind: "Gizmo"}
		crds, o := objectsOf(t, cluster, crd, ""), objectsOf(t, cluster, kind, "default")
		m := startMirror(t, cluster, reflector.Config{Kind: kind})
		for round := range 2 {
			m.awaitHealth(meta.IsNoMatchError)
			name := crds.install(kind)
			m.awaitHealth(healthy)
			o.apply(fmt.Sprint("round-", round), "", "")
			m.awaitEqualTo(o)
			crds.delete(name)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
