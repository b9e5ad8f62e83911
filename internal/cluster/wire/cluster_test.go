package wire_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/settletest"
)

func TestAgainstRealServer(t *testing.T) {
	// Under another name the server is not known to be on loopback, and so is asked for gzip.
	cfg := rest.CopyConfig(settletest.Cluster(t, settletest.Bare()))
	server, err := url.Parse(cfg.Host)
	if err != nil {
		t.Fatal(err)
	}
	cfg.Host, cfg.ServerName, cfg.QPS, cfg.DisableCompression = "https://cluster.test", server.Hostname(), 0, false
	cfg.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	cfg.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Host)
	}
	c, err := wire.New(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()

	release, err := discovery.NewDiscoveryClientForConfigOrDie(cfg).ServerVersion()
	if err != nil {
		t.Fatal(err)
	}

	resolve := func(kind string) wire.Resource {
		t.Helper()
		resource, err := c.Resolve(ctx, corev1.SchemeGroupVersion.WithKind(kind))
		if err != nil {
			t.Fatal(err)
		}
		return resource
	}
	configMaps := resolve("ConfigMap")
	if nodes := resolve("Node"); nodes.Namespaced || !nodes.HasStatus || !configMaps.Namespaced || configMaps.HasStatus {
		t.Errorf("resolved %+v and %+v", nodes, configMaps)
	}
	if _, err := c.Resolve(ctx, corev1.SchemeGroupVersion.WithKind("Nothing")); !meta.IsNoMatchError(err) {
		t.Errorf("a missing kind: %v", err)
	}
	create := func(name string, format wire.Format) (wire.Reply, error) {
		return c.Do(ctx, wire.Request{
			Method: http.MethodPost, Resource: configMaps, Namespace: "default", Format: format,
			ContentType: runtime.ContentTypeJSON, Body: fmt.Appendf(nil, `{"metadata":{"name":%q},"data":{"key":"%0300d"}}`, name, 0),
		})
	}
	var names []string // more than a page
	for i := range 510 {
		names = append(names, fmt.Sprintf("map-%03d", i))
		if _, err := create(names[i], wire.Format{}); err != nil {
			t.Fatal(err)
		}
	}

	for _, format := range []wire.Format{{}, {Protobuf: true}, {MetadataOnly: true}, {Protobuf: true, MetadataOnly: true}} {
		t.Run(fmt.Sprintf("%+v", format), func(t *testing.T) {
			nameOf := func(obj wire.Object) string {
				t.Helper()
				var got corev1.ConfigMap
				if err := obj.Decode(configMaps.Kind, &got); err != nil || (obj.Encoding == wire.Protobuf) != format.Protobuf || (got.Data == nil) != format.MetadataOnly {
					t.Fatalf("got %v in %v, %v", got, obj.Encoding, err)
				}
				return got.Name
			}
			selection := wire.Selection{Resource: configMaps, Namespace: "default", Format: format}
			var listed []string
			version, err := c.List(ctx, selection, func(obj wire.Object) error {
				listed = append(listed, nameOf(obj))
				return nil
			})
			if err != nil || !slices.Equal(listed, names) {
				t.Fatalf("listed %d objects, %v", len(listed), err)
			}

			var watches []*wire.Watch
			switch stream, err := c.Watch(ctx, selection, wire.WatchOptions{}); {
			case release.Minor == "33" && apierrors.IsInvalid(err): // which has streaming lists turned off
			case err != nil:
				t.Fatal(err)
			default:
				defer stream.Close()
				var streamed []string
				event, err := stream.Next()
				for ; err == nil && event.Type == watch.Added; event, err = stream.Next() {
					streamed = append(streamed, nameOf(event.Object))
				}
				if slices.Sort(streamed); err != nil || !event.EndsList || !slices.Equal(streamed, names) {
					t.Fatalf("streamed %d objects, then %+v, %v", len(streamed), event, err)
				}
				watches = append(watches, stream)
			}

			if reply, err := create("new", format); err != nil || reply.Code != http.StatusCreated || nameOf(reply.Object) != "new" {
				t.Fatalf("create: %+v, %v", reply, err)
			}
			if _, err := create("new", format); !apierrors.IsAlreadyExists(err) || wire.OutcomeUnknown(err) {
				t.Errorf("create again: %v", err)
			}
			reply, err := c.Do(ctx, wire.Request{Method: http.MethodDelete, Resource: configMaps, Namespace: "default", Name: "new", Format: format})
			if err != nil || reply.Status == nil || reply.Status.Details.UID == "" {
				t.Fatalf("delete: %+v, %v", reply, err)
			}
			now, err := c.Version(ctx, selection)
			if order, _ := wire.CompareVersions(now, version); err != nil || order <= 0 {
				t.Errorf("version %q after %q, %v", now, version, err)
			}

			resumed, err := c.Watch(ctx, selection, wire.WatchOptions{After: version})
			if err != nil {
				t.Fatal(err)
			}
			defer resumed.Close()
			for _, w := range append(watches, resumed) {
				for _, want := range []watch.EventType{watch.Added, watch.Deleted} {
					if event, err := nextChange(w); err != nil || event.Type != want || nameOf(event.Object) != "new" {
						t.Fatalf("got %v, %v; want %v", event.Type, err, want)
					}
				}
			}
		})
	}

	t.Run("an apply keeps text that YAML would not", func(t *testing.T) {
		for i, text := range []string{"a\u0085b", "\x7f\u0080\u009f \u2028 \u2029 \ufeff\ufffe\uffff é😀"} {
			name := fmt.Sprint("text-", i)
			reply, err := c.Do(ctx, wire.Request{
				Method: http.MethodPatch, Resource: configMaps, Namespace: "default", Name: name,
				Query: url.Values{"fieldManager": {"test"}}, ContentType: string(types.ApplyYAMLPatchType),
				Body: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"key":"%s"}}`, name, text),
			})
			var got corev1.ConfigMap
			if err == nil {
				err = reply.Object.Decode(configMaps.Kind, &got)
			}
			if err != nil || got.Data["key"] != text {
				t.Errorf("applied %+q and got %+q, %v", text, got.Data["key"], err)
			}
		}
	})

	t.Run("each limit on size is a refusal", func(t *testing.T) {
		for _, size := range []int{1700 << 10, 2500 << 10, 3100 << 10} { // etcd's, its client's, the server's
			_, err := c.Do(ctx, wire.Request{
				Method: http.MethodPost, Resource: resolve("Event"), Namespace: "default", ContentType: runtime.ContentTypeJSON,
				Body: fmt.Appendf(nil, `{"metadata":{"name":"large"},"message":"%s"}`, strings.Repeat("x", size)),
			})
			if !wire.IsTooLarge(err) || wire.OutcomeUnknown(err) {
				t.Errorf("%d bytes: %v", size, err)
			}
		}
	})

	t.Run("a watch ends when asked to", func(t *testing.T) {
		selection := wire.Selection{Resource: configMaps, Namespace: "default"}
		version, err := c.Version(ctx, selection)
		if err != nil {
			t.Fatal(err)
		}
		w, err := c.Watch(ctx, selection, wire.WatchOptions{After: version, Timeout: time.Second})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		if event, err := nextChange(w); !errors.Is(err, io.EOF) {
			t.Errorf("got %+v, %v", event, err)
		}
	})
}

func nextChange(w *wire.Watch) (wire.Event, error) {
	for {
		if event, err := w.Next(); event.Type != watch.Bookmark {
			return event, err
		}
	}
}
