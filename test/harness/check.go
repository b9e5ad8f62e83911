package harness

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/settle-k8s/settle/internal/testenv"
)

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails ends the test unless err says each of the phrases.
func Fails(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one that says %q", phrases)
	}
	Must(t, Says(err, phrases...))
}

// Says returns an error unless what, when printed, holds each of the phrases.
func Says(what any, phrases ...string) error {
	text := fmt.Sprint(what)
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return fmt.Errorf("want %q in: %s", phrase, text)
		}
	}
	return nil
}

// Equal returns an error that names what, unless got is want.
func Equal[V comparable](what string, got, want V) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// Receive waits for the next value of c, and ends the test if none comes.
func Receive[V any](t testing.TB, c <-chan V) (v V) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(testenv.Patience):
		t.Fatalf("nothing happened in %v", testenv.Patience)
	}
	return v
}

// A Tally counts by name. The zero value is ready for concurrent use.
type Tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// Add counts name once more, and returns its count.
func (t *Tally) Add(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
	return t.counts[name]
}

// Of returns the count of name.
func (t *Tally) Of(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

// Distinct returns how many names have been counted.
func (t *Tally) Distinct() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counts)
}
