// Package replay serves one kind from a recording, over HTTP/2 and TLS, and passes other requests on
// to a real API server. It stands in where that server would take too long to fill.
package replay

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// firstVersion is above that of any recorded object.
const firstVersion = 10_000_000

// A Recording is the content of a streaming list.
type Recording struct {
	Path  string        // of the collection
	Blank client.Object // has only its kind set
	Items []Frame
}

// A Server answers streaming lists with its recording, and watches with what it is given to send.
type Server struct {
	recording Recording
	token     string
	http      *httptest.Server

	mu       sync.Mutex
	history  []event       // the i'th has the version firstVersion+i+1
	listedAt int           // how much of history a list skips
	grown    chan struct{} // closed when history grows
	lists    int
}

type event struct {
	frame Frame
	last  bool // it ends the watch
}

// Start serves on loopback until Close.
func Start(upstream *rest.Config, recording Recording) (*Server, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	if proxy.Transport, err = rest.TransportFor(upstream); err != nil {
		return nil, err
	}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // clients hang up on their watches

	s := &Server{recording: recording, token: rand.Text(), grown: make(chan struct{})}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+s.token:
			http.Error(w, "the token is wrong", http.StatusUnauthorized)
		case r.URL.Path == recording.Path:
			s.serve(w, r)
		default:
			r.Header.Del("Authorization")
			proxy.ServeHTTP(w, r)
		}
	}))
	s.http.EnableHTTP2, s.http.Config.ErrorLog = true, proxy.ErrorLog
	s.http.StartTLS()
	return s, nil
}

// Config returns a configuration for the server's clients.
func (s *Server) Config() *rest.Config {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.http.Certificate().Raw})
	return &rest.Config{Host: s.http.URL, BearerToken: s.token, TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
}

// Close stops the server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// Lists returns how many streaming lists have begun.
func (s *Server) Lists() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lists
}

// Modify gives the objects new versions and sends them in one burst. Later lists do not reflect that.
func (s *Server) Modify(objects ...client.Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, obj := range objects {
		obj.SetResourceVersion(version(len(s.history) + 1))
		frame, err := Encode(watch.Modified, obj)
		if err != nil {
			return err
		}
		s.publish(event{frame: frame})
	}
	return nil
}

// Expire ends the watch with a 410, which forces its client to list again.
func (s *Server) Expire() error {
	status := &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Reason: metav1.StatusReasonExpired, Code: http.StatusGone,
	}
	encode := encodeJSON
	if s.isProtobuf() {
		encode = Encode
	}
	frame, err := encode(watch.Error, status)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(event{frame: frame, last: true})
	s.listedAt = len(s.history)
	return nil
}

func (s *Server) publish(e event) {
	s.history = append(s.history, e)
	close(s.grown)
	s.grown = make(chan struct{})
}

func version(events int) string { return strconv.Itoa(firstVersion + events) }

func (s *Server) isProtobuf() bool {
	_, ok := s.recording.Blank.(message)
	return ok
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	after, _ := strconv.Atoi(query.Get("resourceVersion"))
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if query.Get("watch") == "true" && s.isProtobuf() {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	}
	switch {
	case query.Get("sendInitialEvents") == "true":
		if at, err := s.list(w); err == nil {
			s.follow(w, r, at)
		}
	case query.Get("watch") == "true" && after >= firstVersion:
		s.follow(w, r, after-firstVersion)
	case query.Get("limit") == "1": // asks only where the server stands
		events, _ := s.since(0)
		_ = json.NewEncoder(w).Encode(metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: version(len(events))}})
	default:
		http.Error(w, "a recording is served only as a streaming list", http.StatusBadRequest)
	}
}

// list writes the recording, and returns the place in history that it stands for.
func (s *Server) list(w io.Writer) (at int, err error) {
	s.mu.Lock()
	s.lists++
	at = s.listedAt
	s.mu.Unlock()
	for _, frame := range s.recording.Items {
		if _, err := w.Write(frame); err != nil {
			return 0, err
		}
	}
	mark, _ := s.recording.Blank.DeepCopyObject().(client.Object)
	mark.SetResourceVersion(version(at))
	mark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	frame, err := Encode(watch.Bookmark, mark)
	if err == nil {
		_, err = w.Write(frame)
	}
	return at, err
}

func (s *Server) follow(w http.ResponseWriter, r *http.Request, at int) {
	for {
		events, grown := s.since(at)
		for _, e := range events {
			if _, err := w.Write(e.frame); err != nil || e.last {
				return
			}
		}
		at += len(events)
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-grown:
		case <-r.Context().Done():
			return
		}
	}
}

func (s *Server) since(at int) (events []event, grown <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history[min(at, len(s.history)):], s.grown
}
