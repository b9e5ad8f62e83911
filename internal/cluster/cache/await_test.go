package cache_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

func TestNoReadWaitsForAStoreThatWillNotCome(t *testing.T) {
	kind := faults.Match{Resource: "configmaps"}
	stopSoon := func(r *rig) { time.AfterFunc(time.Second, r.Stop) }
	catchUp := func(r *rig, fault faults.Fault) {
		r.expectValue(inDefault, "1")
		r.faults.Always(kind, fault)
		r.CatchUp()
	}
	for name, c := range map[string]struct {
		prepare func(*rig)
		want    string
	}{
		"stopped in discovery": {func(r *rig) {
			r.Client.Forget(configMaps.Kind)
			r.faults.Always(faults.Match{}, faults.Block())
			stopSoon(r)
		}, "has stopped"},
		"stopped in a first list": {func(r *rig) { r.faults.Always(kind, faults.Block()); stopSoon(r) }, "has stopped"},
		"stopped in a catch-up":   {func(r *rig) { catchUp(r, faults.Block()); stopSoon(r) }, "catch up"},
		"a throttled stream":      {func(r *rig) { r.faults.Always(kind, faults.Throttle(time.Second)) }, "reading ConfigMap"},
		"throttled pages": {func(r *rig) {
			r.faults.Always(kind, faults.RefuseStreamingLists())
			r.faults.Always(kind, faults.Throttle(20*time.Second))
		}, "reading ConfigMap"},
		"a throttled catch-up":         {func(r *rig) { catchUp(r, faults.Throttle(20*time.Second)) }, "catch up"},
		"a catch-up of a removed kind": {func(r *rig) { catchUp(r, faults.Fail(http.StatusNotFound)) }, "no matches for kind"},
	} {
		withRig(t, cache.Scope{}, func(t *testing.T, r *rig) {
			r.set(inDefault, "1")
			c.prepare(r)
			began := time.Now()
			_, err := r.Get(t.Context(), plainRead, inDefault)
			if err == nil || apierrors.IsNotFound(err) || !strings.Contains(err.Error(), c.want) || time.Since(began) > 7*time.Second {
				t.Errorf("%s: got %v after %v, want %q", name, err, time.Since(began), c.want)
			}
		})
	}
}
