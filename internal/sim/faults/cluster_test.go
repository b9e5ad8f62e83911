package faults_test

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/settletest"
)

// TestFaultsFoolAnInformer uses client-go's own machinery, over TLS, HTTP/2 and gzip.
func TestFaultsFoolAnInformer(t *testing.T) {
	cluster := settletest.Cluster(t, settletest.Bare())
	admin := corev1client.NewForConfigOrDie(cluster)
	for namespace, mediaType := range map[string]string{"json": runtime.ContentTypeJSON, "protobuf": runtime.ContentTypeProtobuf} {
		t.Run(namespace, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			if _, err := admin.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}); err != nil {
				t.Fatal(err)
			}
			create := func(name string) (version string) {
				t.Helper()
				made, err := admin.ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
				if err != nil {
					t.Fatal(err)
				}
				return made.ResourceVersion
			}
			eventually := func(what string, holds func() bool) {
				t.Helper()
				if wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
					t.Fatalf("never saw %s", what)
				}
			}

			f := faults.New()
			cfg := rest.CopyConfig(cluster)
			cfg.ContentType, cfg.DisableCompression = mediaType, false
			client := corev1client.NewForConfigOrDie(f.Wrap(cfg))
			f.Always(all, faults.StaleLists(create("a")))
			create("b")
			for version, want := range map[string]int{"0": 1, "": 2} {
				if list, err := client.ConfigMaps(namespace).List(ctx, metav1.ListOptions{ResourceVersion: version, Limit: 500}); err != nil || len(list.Items) != want {
					t.Fatalf("a list at %q: %v, %v", version, list, err)
				}
			}

			informer := cache.NewSharedInformer(cache.NewListWatchFromClient(client.RESTClient(), "configmaps", namespace, fields.Everything()), &corev1.ConfigMap{}, 0)
			go informer.RunWithContext(ctx)
			holds := func(name string) bool { return slices.Contains(informer.GetStore().ListKeys(), namespace+"/"+name) }
			eventually("the first list", func() bool { return holds("a") && holds("b") })
			create("c")
			eventually("an event", func() bool { return holds("c") })

			held := f.Always(all, faults.HoldEvents())
			if err := admin.ConfigMaps(namespace).Delete(ctx, "c", metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
			eventually("a held event", func() bool { return held.Hits() > 0 })
			if !holds("c") {
				t.Fatal("the deletion got through")
			}
			f.ExpireWatches(all)
			eventually("a new list, with events still held", func() bool { return !holds("c") })
		})
	}
}
