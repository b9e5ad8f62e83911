package hooks

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestStoppingWaitsForReviewsUnderWay(t *testing.T) {
	for takes, want := range map[time.Duration]time.Duration{0: 0, 5 * time.Second: 5 * time.Second, time.Hour: drainTimeout} {
		synctest.Test(t, func(t *testing.T) {
			d := &drainer{next: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(takes) })}
			review := func() (connection string) {
				reply := httptest.NewRecorder()
				d.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, validatePath, nil))
				return reply.Header().Get("Connection")
			}
			go review()
			synctest.Wait()
			began := time.Now()
			d.drain()
			if waited := time.Since(began); waited < want || waited > want+drainInterval {
				t.Errorf("for a review of %v it waited %v, want %v", takes, waited, want)
			}
			if review() != "close" {
				t.Error("a later review leaves its connection open")
			}
		})
	}
}
