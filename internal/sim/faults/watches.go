package faults

import (
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// A selection is something that a client watches, across its reconnections.
type selection struct {
	last    Request // the latest watch of it
	expired bool    // until the client lists again
}

type selectionKey struct {
	client                     *transport
	host, path, labels, fields string
}

// CutWatches breaks the open watches that m selects, and returns their number.
// Events not yet delivered are lost with the connection. The client may resume.
func (f *Injector) CutWatches(m Match) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cutLocked(m)
}

// ExpireWatches cuts watches as CutWatches does, and makes the next attempt to
// resume each one fail with 410, so that the client must list again. That goes
// for a client that happens to be between two watches too.
func (f *Injector) ExpireWatches(m Match) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.selections {
		s.expired = s.expired || m.selects(s.last)
	}
	return f.cutLocked(m)
}

// SilenceWatches makes the open watches that m selects deliver nothing more, not
// even their end, as behind a stuck proxy, and returns their number. New watches work.
func (f *Injector) SilenceWatches(m Match) (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.streams {
		if m.selects(s.info) {
			s.silence()
			count++
		}
	}
	return count
}

func (f *Injector) cutLocked(m Match) (count int) {
	for s := range f.streams {
		if m.selects(s.info) {
			s.end(io.ErrUnexpectedEOF)
			delete(f.streams, s)
			count++
		}
	}
	return count
}

func (t *transport) keyOf(info Request) selectionKey {
	return selectionKey{t, info.Host, info.Path, info.Query.Get("labelSelector"), info.Query.Get("fieldSelector")}
}

// noteList ends an expiry that the client got past by listing of its own accord.
func (t *transport) noteList(info Request) {
	if info.Verb != "list" || info.Query.Get("limit") == "1" { // that only asks for the version
		return
	}
	t.f.mu.Lock()
	defer t.f.mu.Unlock()
	if s := t.f.selections[t.keyOf(info)]; s != nil {
		s.expired = false
	}
}

// watch forwards a watch, with a stream in place of its body.
func (t *transport) watch(req *http.Request, info Request, forwarded func()) (*http.Response, error) {
	s := newStream(req.Context(), t.f, info)
	if expired := t.register(s); expired {
		_ = s.Close()
		// The server, too, reports this inside a 200.
		status := statusOf(apierrors.NewResourceExpired("too old resource version (injected fault)"))
		return respond(req, http.StatusOK, &metav1.WatchEvent{Type: string(watch.Error), Object: runtime.RawExtension{Object: status}})
	}
	forwarded()
	if req.Header.Get("Accept-Encoding") == "gzip" {
		req.Header.Del("Accept-Encoding") // so that the transport undoes it, and we see events
	}
	resp, err := t.forward(req.WithContext(s.upstream))
	if err != nil {
		if s.upstream.Err() != nil {
			err = s.awaitEnd()
		}
		_ = s.Close()
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		t.f.unregister(s)
		resp.Body = releasingBody{resp.Body, func() { _ = s.Close() }}
		return resp, nil
	}
	go s.pump(resp.Body, newEventReader(resp.Header.Get("Content-Type"), resp.Body))
	resp.Body, resp.ContentLength = s, -1
	return resp, nil
}

// register counts s as open from before it is sent, so that no cut can miss it.
// It reports whether s is an attempt to resume what has expired.
func (t *transport) register(s *stream) (expired bool) {
	t.f.mu.Lock()
	defer t.f.mu.Unlock()
	key, version := t.keyOf(s.info), s.info.Query.Get("resourceVersion")
	previous := t.f.selections[key]
	t.f.selections[key] = &selection{last: s.info}
	t.f.streams[s] = struct{}{}
	return previous != nil && previous.expired && !s.info.isStreamingList() && version != "" && version != "0"
}

func (f *Injector) unregister(s *stream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.streams, s)
}
