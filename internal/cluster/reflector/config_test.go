package reflector

import (
	"net/http"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

func TestConfig(t *testing.T) {
	story(t, "a given resource needs no discovery, and its absence is a NotFound", func(t *testing.T, r *rig) {
		r.configure = func(c *Config) { c.Resource = &wire.Resource{Kind: widgetKind, Plural: "widgets", Namespaced: true} }
		r.faults.Once(widgets, faults.Fail(http.StatusNotFound))
		r.start(t.Context())
		pass(time.Second)
		r.wantInSync()
		if all := r.faults.Requests(faults.Match{}); len(all) != 2 || !apierrors.IsNotFound(r.healthReports()[0]) {
			t.Errorf("it sent %v and reported %v", all, r.healthReports())
		}
	})
	story(t, "without bookmarks, lists are paged", func(t *testing.T, r *rig) {
		r.configure = func(c *Config) { c.NoBookmarks = true }
		r.start(t.Context())
		r.wantInSync()
		if sent := r.faults.Requests(watches); len(sent) != 1 || sent[0].Query.Has("sendInitialEvents") || sent[0].Query.Get("allowWatchBookmarks") != "false" {
			t.Errorf("it sent %v", sent)
		}
	})
	story(t, "Listed follows each whole list", func(t *testing.T, r *rig) {
		sizes := make(chan int, 3)
		r.configure = func(c *Config) { c.Listed = func() { sizes <- len(r.stored()) } }
		r.start(t.Context())
		r.faults.ExpireWatches(widgets)
		r.server.remove("a")
		pass(5 * time.Second)
		if len(sizes) != 2 || !slices.Equal([]int{<-sizes, <-sizes}, []int{3, 2}) {
			t.Error("it was not called with three objects, and then with two")
		}
	})
}
