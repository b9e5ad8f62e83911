package settle

import (
	"time"

	"github.com/settle-k8s/settle/internal/engine/controller"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// Progressing says that the object is on its way, such as waiting for a rollout.
// Ready becomes False and Progressing True. The key runs again when something
// that it read changes, and after five minutes as a net.
//
// Here and in [Blocked] and [Stalled], reason is one CamelCase word, and the
// message is formatted as by fmt.Errorf. Each keeps its meaning when wrapped
// with %w. Of joined errors, the one that is retried soonest decides.
func Progressing(reason, format string, args ...any) error {
	return outcome.Declare(outcome.Progressing, reason, format, args...)
}

// Blocked says that the object waits for somebody else to act. Ready becomes
// False and Blocked True. The key runs again when something that it read
// changes; if the cause is outside the cluster, also call [Pass.RecheckAfter].
//
// Returning the NotFound of a [Get], or a Forbidden, has the same effect, and
// names the object or the rule.
func Blocked(reason, format string, args ...any) error {
	return outcome.Declare(outcome.Blocked, reason, format, args...)
}

// Stalled says that the spec cannot work. Ready becomes False and Stalled True.
// The key is not retried, and runs again when something that it read changes.
func Stalled(reason, format string, args ...any) error {
	return outcome.Declare(outcome.Stalled, reason, format, args...)
}

// RetryAfter returns an error that means what err means, and is retried no
// sooner than d. A change, or a [Pass.RecheckAfter], can still run the key
// earlier. If err is nil, so is the result.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &outcome.Delayed{Err: err, Delay: d}
}

// ReasonOf returns the reason that the conditions would show if a pass returned
// err. Use it to tell the refusals of [Pass.Ensure] from its failures, or to test a
// function that returns [Stalled]. Beside your own, there are:
//
//	Reconciled                          err is nil
//	NotFound                            from Get
//	NotOwned, OwnedByAnother,
//	ImmutableField, Invalid, Denied,
//	ChildTerminating, ChildRunning      from Ensure
//	ChildNotReady, ChildFailed          from ChildReady
//	ClusterUnreachable,
//	ClusterConnecting,
//	InvalidKubeconfig, InvalidTarget    from In
//	Forbidden, KindNotInstalled         from a read or a write
//	KindUnavailable                     from a read of a kind that cannot be listed
//	NamespaceNotFound,
//	NamespaceTerminating, Conflict      from a write
//	Skipped                             Skip
//	Timeout, Error                      a context's deadline, and any other error
func ReasonOf(err error) string {
	return outcome.Judge(err, outcome.History{}, controller.DefaultMaxBackoff).Reason
}

// Skip is what a pass returns for a paused object. Its status and finalizer stay
// as they are, and the key runs again when something that it read changes.
var Skip = outcome.Declare(outcome.Skipped, "Skipped", "skipped")
