package outcome

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/engine/queue"
)

const (
	// slowRecheck is when a Progressing key runs again if the change that it waits for never comes.
	slowRecheck = 5 * time.Minute
	// quietConflicts is how many conflicts in a row are retried at once, without showing in the conditions.
	quietConflicts = 4
)

// History is how a key's latest passes went.
type History struct {
	Failures  int // passes in a row that were retried by backoff
	Conflicts int // passes in a row that ended in a conflict
	Rereads   int // passes in a row that were retried only for a read whose failure they tolerated
}

// A Verdict is what follows from one pass.
type Verdict struct {
	State   State
	Reason  string
	Message string
	Retry   time.Duration // queue.Never if only a change should run the key
	History History       // for judging the next pass
}

// Quiet reports whether the verdict leaves the conditions as they are.
func (v Verdict) Quiet() bool {
	return v.State == Skipped || v.State == Conflict && v.History.Conflicts <= quietConflicts
}

// Judge returns the verdict on a pass that returned err.
func Judge(err error, before History, maxBackoff time.Duration) Verdict {
	if err == nil {
		return Verdict{State: Ready, Reason: "Reconciled", Retry: queue.Never}
	}
	j := judge{before, backoff.Delay(before.Failures, maxBackoff), backoff.Jitter(maxBackoff), backoff.Jitter(slowRecheck)}
	v := j.verdict(err)
	v.Message = err.Error()
	return v
}

// A judge draws its jitter once, so that of equal errors the first always decides.
type judge struct {
	before                       History
	backoff, maxBackoff, recheck time.Duration
}

// verdict walks err by hand, because the outermost meaning wins along a chain
// and the soonest retry across a join, and errors.As does neither.
//
//nolint:errorlint // See above.
func (j judge) verdict(err error) Verdict {
	if err == context.DeadlineExceeded {
		return j.failure(Degraded, "Timeout")
	}
	switch err := err.(type) {
	case *Declared:
		return j.declared(err)
	case *Delayed:
		return j.delayed(err)
	case *Panic:
		return j.failure(Degraded, "Panic")
	case *meta.NoKindMatchError:
		return j.failure(Blocked, "KindNotInstalled")
	case *apierrors.StatusError:
		return j.refusal(err)
	case interface{ BlockedReason() string }:
		return j.failure(Blocked, err.BlockedReason())
	case interface{ Reason() string }:
		return j.failure(Degraded, err.Reason())
	case interface{ Unwrap() []error }:
		return j.soonest(err.Unwrap())
	case utilerrors.Aggregate:
		return j.soonest(err.Errors())
	case interface{ Unwrap() error }:
		return j.verdict(err.Unwrap())
	}
	return j.failure(Degraded, "Error")
}

func (j judge) declared(d *Declared) Verdict {
	switch {
	case d.State == Progressing:
		return Verdict{State: Progressing, Reason: d.Reason, Retry: j.recheck}
	case d.State == Conflict:
		return j.conflict()
	case d.State == Degraded || d.Unwatched:
		return j.failure(d.State, d.Reason)
	}
	return Verdict{State: d.State, Reason: d.Reason, Retry: queue.Never}
}

func (j judge) delayed(d *Delayed) Verdict {
	v := j.verdict(d.Err)
	switch {
	case v.History != History{}: // it has a retry of its own
		v.Retry = max(v.Retry, d.Delay)
	case d.Delay > 0:
		v.Retry = d.Delay
	default: // a time that has passed must not make the key spin
		v = j.failure(v.State, v.Reason)
	}
	return v
}

func (j judge) refusal(err *apierrors.StatusError) Verdict {
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return j.conflict()
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		v := j.failure(Blocked, "NamespaceTerminating")
		v.Retry = j.maxBackoff // nothing can be created there for a while
		return v
	case apierrors.IsNotFound(err) && isAboutANamespace(err):
		return j.failure(Blocked, "NamespaceNotFound")
	case apierrors.IsForbidden(err):
		return j.failure(Blocked, "Forbidden")
	}
	v := j.failure(Degraded, "Error")
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		v.Retry = max(v.Retry, time.Duration(seconds)*time.Second)
	}
	return v
}

func isAboutANamespace(err *apierrors.StatusError) bool {
	details := err.ErrStatus.Details
	return details != nil && details.Group == "" && details.Kind == "namespaces"
}

func (j judge) conflict() Verdict {
	v := Verdict{State: Conflict, Reason: "Conflict", History: j.before}
	if v.History.Conflicts++; v.History.Conflicts > quietConflicts {
		v.Retry = j.backoff
		v.History.Failures++
	}
	return v
}

func (j judge) failure(state State, reason string) Verdict {
	return Verdict{State: state, Reason: reason, Retry: j.backoff, History: History{Failures: j.before.Failures + 1}}
}

func (j judge) soonest(errs []error) Verdict {
	if len(errs) == 0 {
		return j.verdict(nil)
	}
	best := j.verdict(errs[0])
	for _, err := range errs[1:] {
		v := j.verdict(err)
		// A conflict counts even if another error decides the verdict, or its immediate retries would start over.
		conflicts := max(v.History.Conflicts, best.History.Conflicts)
		if v.Retry < best.Retry || v.Retry == best.Retry && best.State == Skipped {
			best = v
		}
		best.History.Conflicts = conflicts
	}
	return best
}

// StateOf returns the state of a pass that returns err.
func StateOf(err error) State { return Judge(err, History{}, time.Second).State }

// Split returns the errors that err joins, at any depth, or err alone.
//
//nolint:errorlint // errors.As would look inside a Declared error, whose meaning is its own.
func Split(err error) (parts []error, joined bool) {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		var errs []error
		switch inner := inner.(type) {
		case *Declared:
			return []error{err}, false
		case interface{ Unwrap() []error }:
			errs = inner.Unwrap()
		case utilerrors.Aggregate:
			errs = inner.Errors()
		default:
			continue
		}
		for _, err := range errs {
			more, _ := Split(err)
			parts = append(parts, more...)
		}
		return parts, true
	}
	return []error{err}, false
}
