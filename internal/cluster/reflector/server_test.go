package reflector

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

var widgetKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}

// A widget is one version of an object. The zero version stands for its absence.
type widget struct {
	name, uid string
	version   int
}

func (w widget) encode() wire.Object {
	return wire.Object{Encoding: wire.JSON, Data: fmt.Appendf(nil,
		`{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"namespace":"ns","name":%q,"uid":%q,"resourceVersion":"%d"}}`, w.name, w.uid, w.version)}
}

type change struct {
	kind watch.EventType
	widget
}

func (c change) frame() string {
	return fmt.Sprintf(`{"type":%q,"object":%s}`+"\n", c.kind, c.encode().Data)
}

func bookmarkFrame(version int, endsList bool) string {
	return fmt.Sprintf(`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d","annotations":{"k8s.io/initial-events-end":"%t"}}}}`+"\n", version, endsList)
}

func statusJSON(code int, reason, details string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":"refused","details":{%s}}`, code, reason, details)
}

func errorFrame(status string) string { return `{"type":"ERROR","object":` + status + "}\n" }

// A server is a well-behaved API server for Widgets, in memory. Its pages hold two.
type server struct {
	mu      sync.Mutex
	changed chan struct{}

	version   int
	widgets   map[string]widget
	history   []change
	compacted int // no watch or page from before this
	snapshots map[int][]widget
	late      []change // repeated to the watches that are past them
	absent    bool     // the kind is not installed
	credit    int      // how many more items and events may be sent

	// script, if it returns anything, answers a watch with that and ends it.
	script func(query url.Values) []string
}

func newServer() *server {
	return &server{changed: make(chan struct{}), version: 1, widgets: map[string]widget{}, snapshots: map[int][]widget{}, credit: math.MaxInt}
}

// do changes the server and wakes its streams.
func (s *server) do(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	close(s.changed)
	s.changed = make(chan struct{})
}

// put creates or updates a widget.
func (s *server) put(name string) (w widget) {
	s.do(func() {
		s.version++
		c := change{watch.Modified, widget{name, s.widgets[name].uid, s.version}}
		if c.uid == "" {
			c.kind, c.uid = watch.Added, fmt.Sprint("uid-", s.version)
		}
		s.widgets[name], s.history, w = c.widget, append(s.history, c), c.widget
	})
	return w
}

func (s *server) remove(name string) {
	s.do(func() {
		s.version++
		s.history = append(s.history, change{watch.Deleted, widget{name, s.widgets[name].uid, s.version}})
		delete(s.widgets, name)
	})
}

func (s *server) compact() { s.do(func() { s.compacted = s.version }) }

// backUp returns a function that takes the server back to now.
func (s *server) backUp() (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, widgets, history := s.version, maps.Clone(s.widgets), slices.Clone(s.history)
	return func() { s.do(func() { s.version, s.widgets, s.history = version, widgets, history }) }
}

func (s *server) contents() map[string]widget {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.widgets)
}

func (s *server) snapshotLocked() []widget {
	return slices.SortedFunc(maps.Values(s.widgets), func(a, b widget) int { return strings.Compare(a.name, b.name) })
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, query := req.Context(), req.URL.Query()
	switch {
	case s.absent:
		return fixed(http.StatusNotFound, "404 page not found"), nil
	case req.URL.Path == "/apis/example.com/v1":
		return fixed(http.StatusOK, `{"resources":[{"name":"widgets","kind":"Widget","namespaced":true}]}`), nil
	case query.Get("watch") == "true":
		return s.watchLocked(ctx, query), nil
	case query.Get("limit") == "1":
		return fixed(http.StatusOK, fmt.Sprintf(`{"items":[],"metadata":{"resourceVersion":"%d"}}`, s.version)), nil
	}
	return s.pageLocked(ctx, query.Get("continue")), nil
}

func (s *server) pageLocked(ctx context.Context, token string) *http.Response {
	page := struct{ Version, From int }{Version: s.version}
	if json.Unmarshal([]byte(token), &page) != nil {
		s.snapshots[s.version] = s.snapshotLocked()
	} else if page.Version < s.compacted {
		return fixed(http.StatusGone, statusJSON(http.StatusGone, "Expired", ""))
	}
	items, next := s.snapshots[page.Version][page.From:], ""
	if len(items) > 2 {
		items, next = items[:2], fmt.Sprintf(`{"Version":%d,"From":%d}`, page.Version, page.From+2)
	}
	return s.stream(ctx, func(send func(string) bool) {
		send(`{"items":[`)
		for i, w := range items {
			send(strings.Repeat(",", min(i, 1)) + string(w.encode().Data))
		}
		send(fmt.Sprintf(`],"metadata":{"resourceVersion":"%d","continue":%q}}`, page.Version, next))
	})
}

func (s *server) watchLocked(ctx context.Context, query url.Values) *http.Response {
	if s.script != nil {
		if frames := s.script(query); frames != nil {
			return fixed(http.StatusOK, strings.Join(frames, ""))
		}
	}
	at, _ := strconv.Atoi(query.Get("resourceVersion"))
	var frames []string
	if query.Get("sendInitialEvents") == "true" {
		for _, w := range s.snapshotLocked() {
			frames = append(frames, change{watch.Added, w}.frame())
		}
		at, frames = s.version, append(frames, bookmarkFrame(s.version, true))
	} else if at < s.compacted {
		return fixed(http.StatusOK, errorFrame(statusJSON(http.StatusGone, "Expired", "")))
	}
	timeout := 30 * time.Minute
	if seconds, err := strconv.Atoi(query.Get("timeoutSeconds")); err == nil {
		timeout = time.Duration(seconds) * time.Second
	}
	repeated := len(s.late)
	return s.stream(ctx, func(send func(string) bool) {
		lastBookmark, end := time.After(timeout-2*time.Second), time.After(timeout)
		for bookmark := false; ; {
			s.mu.Lock()
			for ; repeated < len(s.late); repeated++ {
				if s.late[repeated].version <= at {
					frames = append(frames, s.late[repeated].frame())
				}
			}
			for _, c := range s.history {
				if c.version > at {
					at, frames = c.version, append(frames, c.frame())
				}
			}
			if bookmark && s.version >= at {
				at, frames = s.version, append(frames, bookmarkFrame(s.version, false))
			}
			changed, absent := s.changed, s.absent
			s.mu.Unlock()
			if absent || slices.ContainsFunc(frames, func(frame string) bool { return !send(frame) }) {
				return
			}
			frames, bookmark = nil, false
			select {
			case <-changed:
			case <-lastBookmark:
				bookmark = true
			case <-end:
				return
			case <-ctx.Done():
				return
			}
		}
	})
}

// stream returns a response whose body is written piece by piece, each for one credit.
func (s *server) stream(ctx context.Context, write func(send func(string) bool)) *http.Response {
	body, out := io.Pipe()
	context.AfterFunc(ctx, func() { out.CloseWithError(ctx.Err()) })
	go func() {
		write(func(piece string) bool {
			if !s.awaitCredit(ctx) {
				return false
			}
			_, err := io.WriteString(out, piece)
			return err == nil
		})
		out.CloseWithError(ctx.Err())
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
}

func (s *server) awaitCredit(ctx context.Context) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		changed, granted := s.changed, s.credit > 0
		if granted {
			s.credit--
		}
		s.mu.Unlock()
		if granted {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

func fixed(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}
