package track

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

func TestAKeyHoldsWhatItsLastPassRead(t *testing.T) {
	for name, kind := range map[string]schema.GroupVersionKind{
		"a kind that is served": corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		"one that is not":       {Group: "example.com", Version: "v1", Kind: "Mistyped"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, tracker := runningCache(t), New()
				read := func(r *Run) *Run {
					_, err := c.Get(t.Context(), cache.Read{Kind: kind, Like: &unstructured.Unstructured{}, Tracker: r}, key{Namespace: "default", Name: "absent"})
					if served := kind.Group == ""; apierrors.IsNotFound(err) != served {
						t.Fatalf("the read returned %v", err)
					}
					return r
				}
				expect := func(watched bool, when string) {
					t.Helper()
					time.Sleep(time.Minute)
					if c.Watching(kind) != watched {
						t.Fatalf("a minute %s, the kind is watched: %v", when, !watched)
					}
				}
				a, b := key{Name: "a"}, key{Name: "b"}

				first := read(tracker.Begin(a))
				expect(true, "after a read by a pass that goes on")
				first.End()
				expect(true, "after that pass")
				second := tracker.Begin(a)
				expect(true, "into the next pass, which has not read it yet")
				read(second).End()
				read(tracker.Begin(b)).End()
				tracker.Begin(a).End()
				expect(true, "after one of two keys stopped reading it")
				tracker.Forget(b)
				expect(false, "after the other was forgotten")

				third := tracker.Begin(a)
				third.Unreadable(c, kind)
				third.End()
				expect(true, "after a pass found it unreadable")
				tracker.Begin(a).End()
				expect(false, "after a pass without it")
				if len(tracker.keys)+len(tracker.sources) > 0 {
					t.Errorf("the tracker keeps %v and %v", tracker.keys, tracker.sources)
				}
			})
		})
	}
}

func runningCache(t *testing.T) *cache.Cache {
	server, err := simulator.New(simulator.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	log := slog.New(slog.DiscardHandler)
	client, err := wire.New(server.Config(), log)
	if err != nil {
		t.Fatal(err)
	}
	c := cache.New(cache.Config{
		Client: client, Scheme: runtime.NewScheme(), Log: log,
		Scope:   func(schema.GroupKind) cache.Scope { return cache.Scope{} },
		Observe: func(cache.Change) {}, Failed: func(schema.GroupVersionKind) {}, Recovered: func(schema.GroupVersionKind) {},
	})
	c.Start()
	t.Cleanup(c.Stop)
	return c
}
