package main

import (
	"net/http"
	"strings"
	"sync/atomic"
)

// requestCounts counts all that a contender sends: discovery, lists, watches, writes and Events.
type requestCounts struct{ all, writes, events, conflicts atomic.Int64 }

func (c *requestCounts) wrap(next http.RoundTripper) http.RoundTripper {
	return countingTransport{next, c}
}

type countingTransport struct {
	next   http.RoundTripper
	counts *requestCounts
}

func (t countingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.counts.all.Add(1)
	if request.Method != http.MethodGet {
		t.counts.writes.Add(1)
		if strings.Contains(request.URL.Path, "/events") {
			t.counts.events.Add(1)
		}
	}
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusConflict {
		t.counts.conflicts.Add(1)
	}
	return response, err
}
