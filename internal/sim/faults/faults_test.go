package faults_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

var (
	all    = faults.Match{}
	writes = faults.Match{Verb: faults.Write}
)

// A scene is client-go, an injector, and a server that does as the test says.
type scene struct {
	*faults.Injector
	t         *testing.T
	cfg       *rest.Config
	pods      corev1client.PodInterface
	mediaType string

	mu      sync.Mutex
	reached int // requests that the server saw
	watch   *io.PipeWriter
}

func play(t *testing.T, name string, story func(*testing.T, *scene)) {
	for encoding, mediaType := range map[string]string{"JSON": runtime.ContentTypeJSON, "protobuf": runtime.ContentTypeProtobuf} {
		t.Run(name+" in "+encoding, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &scene{Injector: faults.New(), t: t, mediaType: mediaType}
				s.cfg = s.Wrap(&rest.Config{Host: "http://cluster.test/prefix", Transport: s, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: mediaType}})
				s.pods = corev1client.NewForConfigOrDie(s.cfg).Pods("ns")
				story(t, s)
			})
		})
	}
}

// RoundTrip has no Pod named "missing", and takes an hour over one named "slow".
func (s *scene) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(strings.NewReader("{}"))}
	s.mu.Lock()
	s.reached++
	if req.URL.Query().Has("watch") {
		resp.Body, s.watch = io.Pipe()
		resp.Header.Set("Content-Type", s.mediaType)
	}
	s.mu.Unlock()
	switch {
	case strings.HasSuffix(req.URL.Path, "/missing"):
		resp.StatusCode = http.StatusNotFound
	case strings.HasSuffix(req.URL.Path, "/slow"):
		select {
		case <-time.After(time.Hour):
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
	return resp, nil
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (s *scene) update(ctx context.Context, name string) error {
	_, err := s.pods.Update(ctx, pod(name), metav1.UpdateOptions{})
	return err
}

// updateLater returns where the result will be.
func (s *scene) updateLater(ctx context.Context, name string) chan error {
	result := make(chan error, 1)
	go func() { result <- s.update(ctx, name) }()
	synctest.Wait()
	return result
}

func (s *scene) wantReached(want int) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reached != want {
		s.t.Fatalf("%d requests reached the server, want %d", s.reached, want)
	}
}

// send makes the server send events on the latest watch. "end" ends a snapshot.
func (s *scene) send(names ...string) {
	s.t.Helper()
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), s.mediaType)
	for _, name := range names {
		event, obj := metav1.WatchEvent{Type: "ADDED"}, pod(name)
		if name == "end" {
			event.Type, obj.Annotations = "BOOKMARK", map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		}
		event.Object.Raw = []byte(runtime.EncodeOrDie(info.Serializer, obj))
		frame, err := event.Marshal()
		frame = append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
		if s.mediaType == runtime.ContentTypeJSON {
			frame, err = json.Marshal(event)
		}
		if err != nil {
			s.t.Fatal(err)
		}
		_, _ = s.watch.Write(frame) // fails once the watch has been broken
	}
	synctest.Wait()
}

// open starts a watch, and returns a check of what it has delivered since the last.
func (s *scene) open(opts metav1.ListOptions) (want func(string)) {
	s.t.Helper()
	w, err := s.pods.Watch(s.t.Context(), opts)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(w.Stop)
	return func(want string) {
		s.t.Helper()
		var got []string
		for waiting := true; waiting; {
			synctest.Wait()
			select {
			case event, open := <-w.ResultChan():
				switch {
				case !open:
					got, waiting = append(got, "closed"), false
				case event.Type == watch.Error:
					got = append(got, string(event.Object.(*metav1.Status).Reason))
				default:
					got = append(got, event.Object.(*corev1.Pod).Name)
				}
			default:
				waiting = false
			}
		}
		if strings.Join(got, " ") != want {
			s.t.Fatalf("delivered %q, want %q", got, want)
		}
	}
}

var (
	resuming  = metav1.ListOptions{ResourceVersion: "5"}
	streaming = metav1.ListOptions{SendInitialEvents: new(true)}
)

func TestLog(t *testing.T) {
	play(t, "requests are described as RBAC would", func(t *testing.T, s *scene) {
		transport, err := rest.TransportFor(s.cfg)
		if err != nil {
			t.Fatal(err)
		}
		for request, want := range map[string]string{
			"GET /apis/apps/v1":                                  "get /apis/apps/v1: 200",
			"GET /api/v1/pods?limit=1":                           "list pods: 200",
			"GET /api/v1/pods?fieldSelector=metadata.name%3Dweb": "list pods web: 200",
			"GET /api/v1/namespaces/ns/pods?watch=1":             "watch pods ns: 200",
			"GET /api/v1/namespaces/ns/pods/missing":             "get pods ns/missing: 404",
			"PUT /api/v1/namespaces/ns/finalize":                 "update namespaces/finalize ns: 200",
			"PATCH /apis/apps/v1/namespaces/ns/sets/web/scale":   "patch sets/scale ns/web: 200",
			"POST /api/v1/namespaces/ns/pods/web/eviction":       "create pods/eviction ns/web: 200",
			"DELETE /api/v1/nodes/one":                           "delete nodes one: 200",
			"DELETE /api/v1/namespaces/ns/pods":                  "deletecollection pods ns: 200",
		} {
			method, path, _ := strings.Cut(request, " ")
			req, _ := http.NewRequestWithContext(t.Context(), method, s.cfg.Host+path, nil)
			s.ClearLog()
			resp, err := transport.RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			_ = resp.Body.Close()
			if got := s.Requests(all); len(got) != 1 || got[0].String() != want {
				t.Errorf("%s: logged %v, want %s", request, got, want)
			}
		}
	})
	play(t, "matches select", func(t *testing.T, s *scene) {
		_, createErr := s.pods.Create(t.Context(), pod("web"), metav1.CreateOptions{FieldManager: "me"})
		_, statusErr := s.pods.UpdateStatus(t.Context(), pod("web"), metav1.UpdateOptions{})
		_, getErr := s.pods.Get(t.Context(), "db", metav1.GetOptions{})
		if err := errors.Join(createErr, statusErr, getErr); err != nil {
			t.Fatal(err)
		}
		for want, matches := range map[string][]faults.Match{
			"create update get": {all, {Resource: "pods", Namespace: "ns", Group: faults.None}},
			"create update":     {writes, {Name: "web"}},
			"create get":        {{Subresource: faults.None}},
			"update":            {{Subresource: "status"}, {Verb: "update"}},
			"create":            {{If: func(req faults.Request) bool { return req.Query.Get("fieldManager") == "me" }}},
			"":                  {{Resource: "nodes"}, {Namespace: "other"}, {Group: "apps"}},
		} {
			for _, m := range matches {
				var verbs []string
				for _, req := range s.Requests(m) {
					verbs = append(verbs, req.Verb)
				}
				if strings.Join(verbs, " ") != want {
					t.Errorf("%+v selects %v, want %s", m, verbs, want)
				}
			}
		}
	})
}

func TestRequestFaults(t *testing.T) {
	play(t, "answers come in order, each for its count", func(t *testing.T, s *scene) {
		s.Times(0, all, faults.Refuse())
		conflicts := s.Times(2, all, faults.Conflict())
		s.Once(writes, faults.Refuse())
		forbidden := s.Always(writes, faults.Fail(http.StatusForbidden))
		if _, err := s.pods.Get(t.Context(), "web", metav1.GetOptions{}); err != nil {
			t.Errorf("a read: %v", err)
		}
		refused := func(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }
		for i, is := range []func(error) bool{apierrors.IsConflict, apierrors.IsConflict, refused, apierrors.IsForbidden, apierrors.IsForbidden} {
			if err := s.update(t.Context(), "web"); !is(err) {
				t.Errorf("write %d: %v", i, err)
			}
		}
		s.wantReached(1)
		forbidden.Lift()
		forbidden.Lift()
		if err := s.update(t.Context(), "web"); err != nil || conflicts.Hits() != 2 || forbidden.Hits() != 2 {
			t.Errorf("%v, after %d and %d hits", err, conflicts.Hits(), forbidden.Hits())
		}
		if log := s.Requests(writes); log[0].Code != 409 || log[0].Forwarded || log[2].Code != 0 || !log[5].Forwarded {
			t.Errorf("logged %#v", log)
		}
	})
	play(t, "a throttled client waits and retries", func(t *testing.T, s *scene) {
		s.Times(2, all, faults.Throttle(2500*time.Millisecond))
		start := time.Now()
		if err := s.update(t.Context(), "web"); err != nil || time.Since(start) != 6*time.Second {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
	play(t, "only the reply of a write that succeeded is lost", func(t *testing.T, s *scene) {
		s.Once(all, faults.LoseReply())
		_, read := s.pods.Get(t.Context(), "web", metav1.GetOptions{})
		failed, lost, next := s.update(t.Context(), "missing"), s.update(t.Context(), "web"), s.update(t.Context(), "web")
		if read != nil || !apierrors.IsNotFound(failed) || !errors.Is(lost, syscall.ECONNRESET) || next != nil || s.Requests(all)[2].Code != 200 {
			t.Errorf("%v; %v; %v; %v", read, failed, lost, next)
		}
		s.wantReached(4)
	})
	play(t, "a blocked request goes on when lifted, unless it was cancelled", func(t *testing.T, s *scene) {
		block := s.Times(2, all, faults.Block())
		ctx, cancel := context.WithCancel(t.Context())
		patient, impatient := s.updateLater(t.Context(), "a"), s.updateLater(ctx, "b")
		<-block.Hit()
		time.Sleep(time.Hour)
		cancel()
		s.wantReached(0)
		if err := s.update(t.Context(), "c"); err != nil {
			t.Errorf("beyond the count: %v", err)
		}
		block.Lift()
		if a, b := <-patient, <-impatient; a != nil || !errors.Is(b, context.Canceled) {
			t.Errorf("%v; %v", a, b)
		}
		s.wantReached(2)
	})
	play(t, "callbacks surround the server's work", func(t *testing.T, s *scene) {
		var calls []string
		note := func(req faults.Request) { calls = append(calls, req.String()) }
		s.Always(all, faults.Before(note))
		s.Always(all, faults.After(note))
		s.Once(all, faults.Conflict())
		_, _ = s.update(t.Context(), "never-sent"), s.update(t.Context(), "missing")
		if want := []string{"update pods ns/missing: no reply", "update pods ns/missing: 404"}; !slices.Equal(calls, want) {
			t.Errorf("got %q", calls)
		}
	})
	play(t, "a crash ends everything", func(t *testing.T, s *scene) {
		want := s.open(resuming)
		s.Always(faults.Match{Name: "blocked"}, faults.Block())
		s.Once(faults.Match{Name: "last"}, faults.After(func(faults.Request) { s.Sever() }))
		start, blocked, slow := time.Now(), s.updateLater(t.Context(), "blocked"), s.updateLater(t.Context(), "slow")
		for i, err := range []error{s.update(t.Context(), "last"), <-blocked, <-slow, s.update(t.Context(), "later")} {
			if err == nil || time.Since(start) > 0 {
				t.Errorf("request %d: %v after %v", i, err, time.Since(start))
			}
		}
		want("closed")
		s.wantReached(3)
	})
	play(t, "a crash just before a request keeps it from the server", func(t *testing.T, s *scene) {
		s.Once(all, faults.Before(func(faults.Request) { s.Sever() }))
		if s.update(t.Context(), "web") == nil {
			t.Error("it succeeded")
		}
		s.wantReached(0)
	})
}

func TestWatchFaults(t *testing.T) {
	play(t, "each event is late by the same, and the snapshot on time", func(t *testing.T, s *scene) {
		delay := s.Always(all, faults.DelayEvents(5*time.Second))
		want := s.open(streaming)
		s.send("old", "end", "a", "b")
		want("old end")
		time.Sleep(time.Second)
		s.send("c")
		time.Sleep(4*time.Second - time.Nanosecond)
		want("")
		time.Sleep(time.Nanosecond)
		want("a b")
		s.send("d")
		_ = s.watch.Close()
		time.Sleep(time.Second)
		want("c")
		delay.Lift()
		want("d closed")
	})
	play(t, "held events keep their order", func(t *testing.T, s *scene) {
		want := s.open(resuming)
		s.Always(faults.Match{Resource: "nodes"}, faults.HoldEvents())
		hold := s.Once(all, faults.HoldEvents())
		s.send("a", "b")
		time.Sleep(time.Hour)
		want("")
		hold.Lift()
		want("a b")
	})
	play(t, "changes are duplicated", func(t *testing.T, s *scene) {
		s.Times(2, all, faults.DuplicateEvents())
		want := s.open(streaming)
		s.send("old", "end", "a", "b", "c")
		want("old end a a b b c")
	})
	play(t, "a cut loses what was held, and allows a resume", func(t *testing.T, s *scene) {
		s.Once(all, faults.HoldEvents())
		want := s.open(resuming)
		s.send("a")
		if other, cut := s.CutWatches(faults.Match{Resource: "nodes"}), s.CutWatches(all); other != 0 || cut != 1 {
			t.Errorf("cut %d and %d", other, cut)
		}
		want("closed")
		want = s.open(resuming)
		s.send("a")
		want("a")
	})
	play(t, "an expired watch cannot be resumed", func(t *testing.T, s *scene) {
		want := s.open(streaming)
		s.ExpireWatches(all)
		want("closed")
		s.open(metav1.ListOptions{ResourceVersion: "5", LabelSelector: "another"})("")
		s.open(resuming)("Expired closed")
		s.open(resuming)("")

		s.CutWatches(all)
		s.ExpireWatches(all) // between two watches
		s.open(resuming)("Expired closed")

		s.ExpireWatches(all)
		if _, err := s.pods.List(t.Context(), metav1.ListOptions{}); err != nil {
			t.Fatal(err)
		}
		s.open(resuming)("")
	})
	play(t, "a silenced watch neither delivers nor ends", func(t *testing.T, s *scene) {
		wantOld := s.open(resuming)
		if silenced := s.SilenceWatches(all); silenced != 1 {
			t.Errorf("silenced %d", silenced)
		}
		s.send("a")
		_ = s.watch.Close()
		wantNew := s.open(resuming)
		s.send("b")
		time.Sleep(time.Hour)
		wantOld("")
		wantNew("b")
	})
	play(t, "streaming lists are refused, or left without an end", func(t *testing.T, s *scene) {
		s.Once(all, faults.RefuseStreamingLists())
		s.Once(all, faults.SwallowListEnd())
		s.open(resuming)("")
		if _, err := s.pods.Watch(t.Context(), streaming); !apierrors.IsInvalid(err) {
			t.Errorf("got %v", err)
		}
		want := s.open(streaming)
		s.send("old", "end", "new")
		want("old new")
	})
}
