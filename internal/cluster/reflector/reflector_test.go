package reflector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

// story runs in a bubble, with a server that holds a, b and c and stands at version 4.
func story(t *testing.T, name string, tell func(t *testing.T, r *rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { tell(t, newRig(t, "a", "b", "c")) })
	})
}

// answerOnce scripts the next watch.
func (r *rig) answerOnce(frames ...string) {
	r.server.do(func() {
		r.server.script = func(url.Values) []string {
			r.server.script = nil
			return frames
		}
	})
}

func TestListing(t *testing.T) {
	story(t, "one request streams the list and then the changes", func(t *testing.T, r *rig) {
		r.start(t.Context())
		r.wantInSync()
		pass(time.Second)
		r.server.put("a")
		r.server.remove("b")
		r.server.put("d")
		r.wantInSync()
		r.wantRequests("stream")
		r.wantHealth("ok")
		if got := r.Stats(); got.Lists != 1 || !got.LastContact.Equal(time.Now()) {
			t.Errorf("stats: %+v", got)
		}
	})

	story(t, "objects over the store's limits are refused by name, and the rest carry on", func(t *testing.T, r *rig) {
		added := func(name, spec string) string {
			return strings.Replace(change{watch.Added, widget{name, name, 1}}.frame(), `"metadata"`, `"spec":`+spec+`,"metadata"`, 1)
		}
		r.answerOnce(
			added("deep", strings.Repeat("[", store.MaxNesting)+strings.Repeat("]", store.MaxNesting)),
			added("large", `"`+strings.Repeat("x", store.MaxObjectBytes)+`"`),
			added("plain", "{}"), bookmarkFrame(4, true))
		r.start(t.Context())
		r.wantHealth("ok")
		for name, want := range map[string]string{"deep": "Widget ns/deep: it nests deeper", "large": "Widget ns/large: its 16777", "plain": "<nil>"} {
			e, _ := r.store.Get(types.NamespacedName{Namespace: "ns", Name: name})
			if e == nil {
				t.Fatalf("%s was taken for deleted", name)
			}
			if _, err := e.Raw(); !strings.HasPrefix(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})

	story(t, "a refusal leads to paging, and streaming is tried again much later", func(t *testing.T, r *rig) {
		refusal := r.faults.Always(widgets, faults.RefuseStreamingLists())
		r.start(t.Context())
		r.wantRequests("stream page page watch@4")
		r.faults.ExpireWatches(widgets)
		pass(time.Second)
		r.wantRequests("verify watch@4 page page watch@4")

		refusal.Lift()
		pass(pagingPeriod)
		r.faults.ClearLog()
		r.faults.ExpireWatches(widgets)
		pass(time.Second)
		r.wantRequests("verify watch@4 stream")
		r.wantInSync()
		r.wantHealth("ok")
	})

	for name, frames := range map[string][]string{
		"an error event":          {errorFrame(statusJSON(500, "InternalError", ""))},
		"a version too large":     {errorFrame(statusJSON(504, "Timeout", `"retryAfterSeconds":1,"causes":[{"reason":"ResourceVersionTooLarge"}]`))},
		"a change before the end": {change{watch.Modified, widget{"a", "uid-2", 2}}.frame()},
		"an ordinary bookmark":    {bookmarkFrame(4, false)},
		"a garbled stream":        {"<html>"},
	} {
		story(t, name+" leads to paging", func(t *testing.T, r *rig) {
			r.answerOnce(frames...)
			r.start(t.Context())
			r.wantRequests("stream page page watch@4")
			r.wantInSync()
			r.wantHealth("ok")
		})
	}

	story(t, "a streaming list with no end leads to paging", func(t *testing.T, r *rig) {
		r.faults.Always(widgets, faults.SwallowListEnd())
		r.start(t.Context())
		pass(streamPatience - time.Millisecond)
		r.wantHealth("")
		pass(time.Millisecond)
		r.wantRequests("stream page page watch@4")
		r.wantInSync()
		r.wantHealth("ok")
	})

	story(t, "a slow streaming list takes as long as it needs", func(t *testing.T, r *rig) {
		for i := range 40 {
			r.server.put(fmt.Sprint("more-", i))
		}
		r.server.credit = 0
		r.start(t.Context())
		for range 44 {
			pass(9 * time.Second)
			r.server.do(func() { r.server.credit++ })
		}
		r.wantHealth("ok")
		if query := r.faults.Requests(watches)[0].Query; query.Has("timeoutSeconds") {
			t.Errorf("the server was asked to end it: %v", query)
		}
		r.wantRequests("stream")
		r.wantInSync()
	})

	story(t, "a streaming list that is cut starts again, and in the end pages", func(t *testing.T, r *rig) {
		r.server.script = func(q url.Values) []string {
			if q.Has("sendInitialEvents") {
				return []string{change{watch.Added, widget{"gone-since", "uid-0", 1}}.frame()}
			}
			return nil
		}
		r.start(t.Context())
		pass(time.Second)
		r.wantRequests("stream stream stream page page watch@4")
		r.wantInSync()
		r.wantHealth("ok")
	})

	story(t, "a list that expires between pages starts again", func(t *testing.T, r *rig) {
		r.faults.Always(widgets, faults.RefuseStreamingLists())
		r.faults.Once(faults.Match{If: func(req faults.Request) bool { return req.Query.Has("continue") }}, faults.Before(func(faults.Request) {
			r.server.remove("a")
			r.server.compact()
		}))
		r.start(t.Context())
		pass(time.Second)
		r.wantRequests("stream page page page watch@5")
		r.wantInSync()
		r.wantHealth("ok")
	})

	story(t, "a list that always expires is reported", func(t *testing.T, r *rig) {
		r.faults.Always(widgets, faults.Fail(http.StatusGone))
		r.start(t.Context())
		pass(time.Minute)
		r.wantHealth("failed")
	})

	story(t, "a paged list that stalls is given up", func(t *testing.T, r *rig) {
		r.faults.Always(widgets, faults.RefuseStreamingLists())
		r.server.credit = 2
		r.start(t.Context())
		pass(70 * time.Second)
		r.wantHealth("failed")
		r.server.do(func() { r.server.credit = math.MaxInt })
		r.wantInSync()
		r.wantHealth("failed ok")
	})
}

func TestResuming(t *testing.T) {
	story(t, "a cut watch resumes where it stood", func(t *testing.T, r *rig) {
		r.start(t.Context())
		r.server.put("a")
		r.wantInSync()
		held := r.faults.Always(widgets, faults.HoldEvents())
		r.server.remove("b")
		<-held.Hit()
		r.faults.CutWatches(widgets)
		held.Lift()
		pass(time.Second)
		r.wantRequests("stream verify watch@5")
		r.wantInSync()
		r.wantHealth("ok")
	})

	story(t, "bookmarks keep a quiet watch from expiring", func(t *testing.T, r *rig) {
		r.start(t.Context())
		pass(time.Minute)
		for range 60 {
			r.server.do(func() { r.server.compacted, r.server.version = r.server.version-200, r.server.version+100 })
			pass(time.Minute)
		}
		if lists := r.Stats().Lists; lists != 1 {
			t.Errorf("%d lists, want 1", lists)
		}
		for _, req := range r.faults.Requests(watches)[1:] {
			if seconds, _ := strconv.Atoi(req.Query.Get("timeoutSeconds")); seconds < 45 || seconds > 55 {
				t.Errorf("watch with %v", req.Query)
			}
		}
		r.wantHealth("ok")
		r.wantLogged("\n", 0)
	})

	for name, expire := range map[string]func(*rig){
		"410 as an event": func(r *rig) { r.server.compact() },
		"410 as a status": func(r *rig) { r.faults.Once(watches, faults.Fail(http.StatusGone)) },
		"the reason Gone": func(r *rig) { r.answerOnce(errorFrame(statusJSON(410, "Gone", ""))) },
		"a version too large": func(r *rig) {
			r.answerOnce(errorFrame(statusJSON(504, "Timeout", `"causes":[{"reason":"ResourceVersionTooLarge"}]`)))
		},
	} {
		story(t, name+" leads to a list that finds the missed deletion", func(t *testing.T, r *rig) {
			r.start(t.Context())
			r.faults.SilenceWatches(widgets)
			r.server.remove("b")
			expire(r)
			r.faults.CutWatches(widgets)
			pass(time.Second)
			r.wantRequests("stream verify watch@4 stream")
			r.wantInSync()
			r.wantHealth("ok")
		})
	}

	story(t, "a silent streaming list is replaced within a minute", func(t *testing.T, r *rig) {
		r.start(t.Context())
		r.faults.SilenceWatches(widgets)
		r.server.put("a")
		pass(time.Minute)
		r.wantInSync()
	})

	story(t, "a silent watch is reported and replaced within a minute", func(t *testing.T, r *rig) {
		r.faults.Always(widgets, faults.RefuseStreamingLists())
		r.start(t.Context())
		r.faults.SilenceWatches(widgets)
		r.server.put("a")
		pass(time.Minute)
		r.wantRequests("stream page page watch@4 verify watch@4")
		r.wantInSync()
		r.wantHealth("ok failed ok")
	})

	story(t, "so is a watch that never opens", func(t *testing.T, r *rig) {
		r.start(t.Context())
		r.faults.Once(watches, faults.Block())
		r.faults.CutWatches(widgets)
		r.server.put("a")
		pass(time.Minute)
		r.wantInSync()
		r.wantHealth("ok failed ok")
	})

	for name, cut := range map[string]bool{"with a cut": true, "under an open watch": false} {
		story(t, "a restore "+name+" leads to a list", func(t *testing.T, r *rig) {
			restore := r.server.backUp()
			r.start(t.Context())
			pass(time.Minute)
			r.server.put("a")
			r.server.put("d")
			r.server.remove("b")
			r.wantInSync()
			restore()
			r.server.put("c")
			if cut {
				r.faults.CutWatches(widgets)
				pass(time.Second)
			} else {
				pass(time.Minute)
			}
			r.wantInSync()
			r.server.put("b")
			r.wantInSync()
			r.wantLogged("went back in time", 1)
		})
	}

	for name, lose := range map[string]func(*server){
		"a creation":    func(s *server) { s.put("d") },
		"a change":      func(s *server) { s.put("a") },
		"a deletion":    func(s *server) { s.remove("b") },
		"only versions": func(s *server) { s.do(func() { s.version += 5 }); s.put("c") },
	} {
		story(t, "a restore that loses "+name+" is noticed after the server has overtaken the store", func(t *testing.T, r *rig) {
			restore := r.server.backUp()
			r.start(t.Context())
			lose(r.server)
			r.wantInSync()
			r.faults.SilenceWatches(widgets)
			restore()
			if name == "only versions" { // but the watch would skip this
				r.server.put("e")
			}
			for range 20 {
				r.server.put("c")
			}
			r.faults.CutWatches(widgets)
			pass(15 * time.Second)
			r.wantInSync()
			r.wantLogged("went back in time", 1)
		})
	}

	story(t, "a proxy that cuts every watch costs an audit in ten minutes, and no list", func(t *testing.T, r *rig) {
		r.start(t.Context())
		for range 60 {
			r.server.put("d")
			pass(15 * time.Second)
			r.faults.CutWatches(widgets)
			r.server.remove("d")
			pass(10 * time.Second)
		}
		r.wantInSync()
		firstPages := r.faults.Requests(faults.Match{Verb: "list", If: func(req faults.Request) bool { return req.Query.Get("limit") != "1" && !req.Query.Has("continue") }})
		if lists := r.Stats().Lists; lists != 1 || len(firstPages) != 3 {
			t.Errorf("%d lists and %d audits in 25 minutes", lists, len(firstPages))
		}
	})

	story(t, "permission to watch is enough", func(t *testing.T, r *rig) {
		r.faults.Always(faults.Match{Verb: "list"}, faults.Fail(http.StatusForbidden))
		r.start(t.Context())
		pass(5 * time.Minute)
		r.server.put("a")
		r.wantInSync()
		r.wantHealth("ok")
		r.wantLogged("Without permission to list", 1)
	})
}

func TestFailures(t *testing.T) {
	story(t, "retries back off up to a cap, and are logged once per cause", func(t *testing.T, r *rig) {
		var attempts []time.Time
		down := r.faults.Always(faults.Match{If: func(faults.Request) bool {
			attempts = append(attempts, time.Now())
			return true
		}}, faults.Refuse())
		r.start(t.Context())
		pass(5 * time.Minute)
		forbidden := r.faults.Always(widgets, faults.Fail(http.StatusForbidden))
		down.Lift()
		for i := 1; i < len(attempts); i++ {
			ceiling := min(100*time.Millisecond<<min(i-1, 10), maxPause)
			if gap := attempts[i].Sub(attempts[i-1]); gap > ceiling || gap < ceiling/2 {
				t.Fatalf("pause %d was %v, want up to %v", i, gap, ceiling)
			}
		}
		if got := len(r.healthReports()); got != len(attempts) || got < 30 {
			t.Errorf("%d reports of %d attempts", got, len(attempts))
		}
		pass(time.Minute)
		if reports := r.healthReports(); !apierrors.IsForbidden(reports[len(reports)-1]) {
			t.Errorf("last report: %v", reports[len(reports)-1])
		}
		forbidden.Lift()
		pass(maxPause)
		r.wantInSync()
		r.wantHealth("failed ok")
		r.wantLogged("Cannot watch", 2)
		r.wantLogged("Watching again", 1)
	})

	story(t, "Retry-After is honoured, and the version kept", func(t *testing.T, r *rig) {
		r.start(t.Context())
		pass(steadyAfter)
		r.faults.Once(watches, faults.Throttle(25*time.Second))
		r.faults.CutWatches(widgets)
		pass(25*time.Second - time.Millisecond)
		r.wantRequests("stream verify watch@4")
		pass(time.Millisecond)
		r.wantRequests("verify watch@4")
		r.wantHealth("ok failed ok")
	})

	story(t, "a server that is filling its cache is not failing, until that lasts", func(t *testing.T, r *rig) {
		r.faults.Times(toleratedWaits, watches, faults.Throttle(time.Second))
		r.start(t.Context())
		pass(toleratedWaits * time.Second)
		r.wantHealth("ok")
		r.wantLogged("\n", 0)
		r.faults.Times(toleratedWaits+1, watches, faults.Throttle(time.Second))
		r.faults.CutWatches(widgets)
		pass(time.Minute)
		r.wantHealth("ok failed ok")
	})

	story(t, "a streaming list that is asked to wait does not page", func(t *testing.T, r *rig) {
		r.faults.Once(watches, faults.Throttle(time.Second))
		r.answerOnce(errorFrame(statusJSON(503, "ServiceUnavailable", `"retryAfterSeconds":2`)))
		r.start(t.Context())
		pass(3 * time.Second)
		r.wantRequests("stream stream stream")
		r.wantInSync()
	})

	for name, frames := range map[string][]string{
		"close at once":       {},
		"expire at once":      {errorFrame(statusJSON(410, "Expired", ""))},
		"repeat themselves":   {bookmarkFrame(4, false)},
		"fail at once":        {errorFrame(statusJSON(500, "InternalError", ""))},
		"are garbled at once": {"<html>"},
	} {
		story(t, "watches that "+name+" are no hot loop", func(t *testing.T, r *rig) {
			r.faults.Always(widgets, faults.RefuseStreamingLists())
			r.server.script = func(url.Values) []string { return frames }
			r.start(t.Context())
			pass(time.Minute)
			if got := len(r.faults.Requests(watches)); got < 6 || got > 25 {
				t.Errorf("%d watches in a minute", got)
			}
		})
	}

	story(t, "watches that open and then fail are one failure", func(t *testing.T, r *rig) {
		r.start(t.Context())
		r.server.do(func() {
			r.server.script = func(url.Values) []string { return []string{errorFrame(statusJSON(500, "InternalError", ""))} }
		})
		r.faults.CutWatches(widgets)
		pass(time.Minute)
		r.server.do(func() { r.server.script = nil })
		r.server.put("a")
		pass(maxPause)
		r.wantHealth("ok failed ok")
		r.wantLogged("Cannot watch", 1)
	})

	story(t, "a kind comes, goes and comes back", func(t *testing.T, r *rig) {
		r.server.absent = true
		r.start(t.Context())
		for round := range 2 {
			pass(time.Minute)
			if round > 0 && len(r.stored()) != 3 {
				t.Errorf("objects were taken for deleted: %v", r.stored())
			}
			r.server.put("a")
			r.server.do(func() { r.server.absent = false })
			pass(maxPause)
			r.wantInSync()
			r.server.do(func() { r.server.absent = true })
		}
		pass(maxPause)
		r.wantHealth("failed ok failed ok failed")
		r.wantLogged("Cannot watch", 3)
		for _, err := range r.healthReports() {
			if err != nil && (!meta.IsNoMatchError(err) || apierrors.IsNotFound(err)) {
				t.Fatalf("reported %#v", err)
			}
		}
	})

	story(t, "an object that cannot be stored is not taken for deleted", func(t *testing.T, r *rig) {
		var broken atomic.Bool
		r.transform = func(obj wire.Object) (wire.Object, error) {
			if broken.Load() && bytes.Contains(obj.Data, []byte(`"name":"b"`)) {
				return wire.Object{}, fmt.Errorf("b is short: %w", io.ErrUnexpectedEOF)
			}
			return obj, nil
		}
		r.start(t.Context())
		broken.Store(true)
		r.server.put("b")
		pass(time.Minute)
		if reports := r.healthReports(); len(r.stored()) != 3 || len(reports) < 2 {
			t.Fatalf("stored %v, reported %v", r.stored(), reports)
		}
		broken.Store(false)
		pass(maxPause)
		r.wantInSync()
		r.wantHealth("ok failed ok")
	})

	story(t, "what is stored is what Transform returns", func(t *testing.T, r *rig) {
		r.transform = func(obj wire.Object) (wire.Object, error) {
			obj.Data = bytes.ReplaceAll(obj.Data, []byte("uid-"), []byte("new-"))
			return obj, nil
		}
		r.start(t.Context())
		r.server.put("d")
		synctest.Wait()
		if got := r.stored(); got["a"].uid != "new-2" || got["d"].uid != "new-5" {
			t.Errorf("stored %v", got)
		}
	})
}

func TestRunEndsAtOnceAndQuietly(t *testing.T) {
	for name, stall := range map[string]func(*rig){
		"resolving":   func(r *rig) { r.faults.Always(faults.Match{}, faults.Block()) },
		"streaming":   func(r *rig) { r.server.credit = 1 },
		"paging":      func(r *rig) { r.faults.Always(widgets, faults.RefuseStreamingLists()); r.server.credit = 1 },
		"watching":    func(*rig) {},
		"backing off": func(r *rig) { r.faults.Always(widgets, faults.Throttle(time.Hour)) },
	} {
		story(t, name, func(t *testing.T, r *rig) {
			stall(r)
			ctx, cancel := context.WithCancel(t.Context())
			stopped := r.start(ctx)
			cancel()
			synctest.Wait()
			select {
			case <-stopped:
			default:
				t.Error("Run has not returned")
			}
			for _, err := range r.healthReports() {
				if errors.Is(err, context.Canceled) {
					t.Errorf("reported %v", err)
				}
			}
		})
	}
}
