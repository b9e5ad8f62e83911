package faults

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// A stream is the body of a watch. One goroutine takes events from the server
// as fast as they come, so that the server never sees a slow client, and Read
// hands each on when it is due.
type stream struct {
	f    *Injector
	info Request

	request    context.Context
	downstream context.Context // ends when the client is to get no more, with the error it gets instead
	end        context.CancelCauseFunc
	upstream   context.Context // ends with downstream, or earlier if the stream is silenced
	silence    context.CancelFunc

	mu      sync.Mutex
	queue   []delivery
	arrived chan struct{}

	current delivery // what Read is part-way through
}

// A delivery is an event on its way to the client, or the end of them.
type delivery struct {
	frame   []byte
	err     error
	arrival time.Time
	waits   []*Rule // that delay or hold it
}

func newStream(request context.Context, f *Injector, info Request) *stream {
	s := &stream{f: f, info: info, request: request, arrived: make(chan struct{}, 1)}
	s.downstream, s.end = context.WithCancelCause(request)
	s.upstream, s.silence = context.WithCancel(s.downstream)
	return s
}

func (s *stream) pump(body io.Closer, read eventReader) {
	context.AfterFunc(s.upstream, func() { _ = body.Close() })
	inSnapshot := s.info.isStreamingList()
	for s.upstream.Err() == nil {
		event, err := read()
		d := delivery{frame: event.frame, err: err, arrival: time.Now()}
		switch {
		case err != nil:
			s.enqueue(d)
			return
		case inSnapshot && event.endsList:
			inSnapshot = false
			if len(s.f.claim(swallowingListEnd, s.info)) > 0 {
				continue
			}
		case !inSnapshot:
			d.waits = append(s.f.claim(delayingEvent, s.info), s.f.claim(holdingEvent, s.info)...)
			if event.kind == watch.Added || event.kind == watch.Modified || event.kind == watch.Deleted {
				d.frame = bytes.Repeat(d.frame, 1+len(s.f.claim(duplicatingEvent, s.info)))
			}
		}
		s.enqueue(d)
	}
}

func (s *stream) enqueue(d delivery) {
	s.mu.Lock()
	s.queue = append(s.queue, d)
	s.mu.Unlock()
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

func (s *stream) dequeue() (d delivery, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return delivery{}, false
	}
	d, s.queue[0] = s.queue[0], delivery{}
	s.queue = s.queue[1:]
	return d, true
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.current.frame) == 0 && s.current.err == nil {
		s.current = s.awaitDelivery()
	}
	// A cut breaks the upstream request too; what that does to it is not for the client.
	if s.upstream.Err() != nil || s.downstream.Err() != nil || s.f.alive.Err() != nil {
		return 0, s.awaitEnd()
	}
	n := copy(p, s.current.frame)
	s.current.frame = s.current.frame[n:]
	return n, s.current.err
}

// awaitDelivery returns the next delivery when it is due, or early if upstream ends.
func (s *stream) awaitDelivery() delivery {
	d, ok := s.dequeue()
	for ; !ok; d, ok = s.dequeue() {
		select {
		case <-s.arrived:
		case <-s.upstream.Done():
			return delivery{}
		}
	}
	for _, rule := range d.waits {
		var due <-chan time.Time // never, for a hold
		if rule.fault.spaced {
			due = time.After(rule.fault.delay)
		} else if rule.fault.stage == delayingEvent {
			due = time.After(time.Until(d.arrival.Add(rule.fault.delay)))
		}
		select {
		case <-due:
		case <-rule.lifted:
		case <-s.upstream.Done():
		}
	}
	return d
}

// awaitEnd waits out any silence, and returns why the stream ended.
func (s *stream) awaitEnd() error {
	select {
	case <-s.downstream.Done():
	case <-s.f.alive.Done():
		s.end(io.ErrUnexpectedEOF)
	}
	if err := s.request.Err(); err != nil {
		return err
	}
	return context.Cause(s.downstream)
}

func (s *stream) Close() error {
	s.end(http.ErrBodyReadAfterClose)
	s.f.unregister(s)
	return nil
}
