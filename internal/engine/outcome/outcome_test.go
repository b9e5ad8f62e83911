package outcome

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/settle-k8s/settle/internal/engine/queue"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 20 * time.Second
)

func conflict() error { return apierrors.NewConflict(schema.GroupResource{}, "x", errors.New("stale")) }

func withinJitter(got, want time.Duration) bool { return got <= want && got >= want-want/10 }

func TestEachErrorHasItsVerdict(t *testing.T) {
	failure, stalled, progressing := errors.New("failed"), Declare(Stalled, "Bad", "no"), Declare(Progressing, "Soon", "wait")
	for name, c := range map[string]struct {
		err   error
		want  string
		retry time.Duration
	}{
		"nil":                  {nil, "Ready/Reconciled", queue.Never},
		"plain":                {failure, "Degraded/Error", firstBackoff},
		"progressing":          {progressing, "Progressing/Soon", slowRecheck},
		"wrapped":              {fmt.Errorf("step: %w", stalled), "Stalled/Bad", queue.Never},
		"outermost meaning":    {Declare(Blocked, "Quota", "%w", conflict()), "Blocked/Quota", queue.Never},
		"unwatched":            {&Declared{State: Blocked, Reason: "NotFound", Err: failure, Unwatched: true}, "Blocked/NotFound", firstBackoff},
		"forbidden":            {apierrors.NewForbidden(schema.GroupResource{}, "x", failure), "Blocked/Forbidden", firstBackoff},
		"missing kind":         {&meta.NoKindMatchError{}, "Blocked/KindNotInstalled", firstBackoff},
		"conflict":             {conflict(), "Conflict/Conflict", 0},
		"timeout":              {fmt.Errorf("step: %w", context.DeadlineExceeded), "Degraded/Timeout", firstBackoff},
		"panic":                {&Panic{Value: "oops"}, "Degraded/Panic", firstBackoff},
		"the server's delay":   {apierrors.NewTooManyRequests("later", 7), "Degraded/Error", 7 * time.Second},
		"delayed":              {&Delayed{failure, time.Hour}, "Degraded/Error", time.Hour},
		"delay under backoff":  {&Delayed{failure, time.Nanosecond}, "Degraded/Error", firstBackoff},
		"delayed and stalled":  {&Delayed{stalled, time.Minute}, "Stalled/Bad", time.Minute},
		"delay already passed": {&Delayed{progressing, -time.Second}, "Progressing/Soon", firstBackoff},
		"joined":               {errors.Join(stalled, failure, progressing), "Degraded/Error", firstBackoff},
		"aggregated":           {utilerrors.NewAggregate([]error{stalled, progressing}), "Progressing/Soon", slowRecheck},
		"joined with a skip":   {errors.Join(Declare(Skipped, "Skipped", "paused"), stalled), "Stalled/Bad", queue.Never},
	} {
		v := Judge(c.err, History{}, maxBackoff)
		if got := string(v.State) + "/" + v.Reason; got != c.want || !withinJitter(v.Retry, c.retry) {
			t.Errorf("%s: got %s after %v, want %s after %v", name, got, v.Retry, c.want, c.retry)
		}
	}
}

func TestBackoffGrowsUntilAPassEndsWell(t *testing.T) {
	var v Verdict
	for failures := range 12 {
		v = Judge(errors.New("failed"), v.History, maxBackoff)
		if want := min(firstBackoff<<failures, maxBackoff); !withinJitter(v.Retry, want) {
			t.Errorf("after %d failures: %v, want %v", failures, v.Retry, want)
		}
	}
	if v = Judge(Declare(Progressing, "Soon", "wait"), v.History, maxBackoff); v.History != (History{}) {
		t.Errorf("the history is still %+v", v.History)
	}
}

func TestOnlyTheFirstConflictsAreRetriedAtOnce(t *testing.T) {
	for _, err := range []error{conflict(), errors.Join(errors.New("failed"), conflict())} {
		var v Verdict
		for pass := range 20 {
			v = Judge(err, v.History, maxBackoff)
			if early := pass < quietConflicts; v.Quiet() != early || (v.Retry == 0) != early {
				t.Fatalf("%q, pass %d: %+v", err, pass, v)
			}
		}
	}
}

func TestGuardContainsWhatAFunctionDoes(t *testing.T) {
	for want, f := range map[string]func() error{
		"panic: oops":       func() error { panic("oops") },
		"without returning": func() error { runtime.Goexit(); return nil },
		"nil pointer":       func() error { return (*apierrors.StatusError)(nil) },
	} {
		if stuck, err := Guard(t.Context(), f); stuck != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestGuardGivesUpOnlyOnAFunctionThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if stuck, err := Guard(ctx, func() error { <-ctx.Done(); time.Sleep(patience / 2); return nil }); stuck != nil || err != nil {
			t.Fatalf("gave up on a function that was winding down: %v", err)
		}
		release := make(chan struct{})
		stuck, err := Guard(ctx, func() error { <-release; return nil })
		close(release)
		if v := Judge(err, History{}, maxBackoff); stuck == nil || v.Reason != "Timeout" {
			t.Fatalf("got %+v", v)
		}
		<-stuck
	})
}
