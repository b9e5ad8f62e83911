package pass

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"unicode"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wait"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// Logger returns a logger that masks the pass's secrets, with the controller, key and pass ID on each line.
func (p *Pass) Logger() *slog.Logger { return p.secrets.Logger(p.log) }

// newLogger returns the logger of lines whose data is masked already.
func (p *Pass) newLogger() *slog.Logger {
	if p.Key == (object.Key{}) {
		return p.Controller.Log.With("pass", p.ID)
	}
	return p.Controller.Log.With("key", object.KeyText(p.Key), "pass", p.ID)
}

// Context returns ctx with the pass's secrets, and with its logger where logr and klog look for one.
func (p *Pass) Context(ctx context.Context) context.Context {
	return logr.NewContextWithSlogLogger(redact.NewContext(ctx, p.secrets), p.Logger())
}

// saw notes what is secret and what is public of an object that the server returned.
func (p *Pass) saw(obj object.Object) {
	p.secrets.Add(obj)
	p.secrets.Public(obj)
}

// Event emits an Event about the pass's object, or logs it if there is none.
func (p *Pass) Event(eventType, reason, message string) {
	reason, message = p.Mask(reason, message)
	switch {
	case eventType != corev1.EventTypeNormal && eventType != corev1.EventTypeWarning:
		p.Logger().Error("An Event's type must be Normal or Warning", "type", eventType, "reason", reason, "message", message)
	case p.Primary == nil:
		p.log.Info(message, "type", eventType, "reason", reason)
	default:
		p.Controller.Operator.Events.Emit(p.Primary.Reference(), eventType, reason, message)
	}
}

// Warn emits a warning Event.
func (p *Pass) Warn(reason, message string) { p.Event(corev1.EventTypeWarning, reason, message) }

// Mask hides the pass's secrets in a reason and its message. A reason that is made of words is part
// of an API, and stays even if a Secret has one of those words.
func (p *Pass) Mask(reason, message string) (string, string) {
	if reason != "" && !isCamelCase(reason) {
		reason = p.secrets.Text(reason)
	}
	return reason, p.secrets.Text(message)
}

// isCamelCase reports whether reason is capitalised words, with no digit and mostly in lower case.
func isCamelCase(reason string) bool {
	const longestWord = 16
	words := strings.FieldsFunc(reason, unicode.IsUpper)
	isWord := func(s string) bool {
		return len(s) < longestWord && !strings.ContainsFunc(s, func(r rune) bool { return r < 'a' || r > 'z' })
	}
	capitals := len(reason) - len(strings.Join(words, ""))
	return unicode.IsUpper(rune(reason[0])) && capitals <= len(reason)/2 && !slices.ContainsFunc(words, func(s string) bool { return !isWord(s) })
}

// Judge returns the verdict on a result of the pass, and logs it.
func (p *Pass) Judge(result error) outcome.Verdict {
	if cause := p.interruption(); result != nil && cause != nil { // no failure of the object's, and not ours to retry
		level := slog.LevelInfo
		if errors.Is(cause, wait.ErrPostponed) { // as thousands may be while one kind is listed
			level = slog.LevelDebug
		}
		p.Logger().Log(p.outer, level, "The pass was interrupted", "cause", cause)
		result = outcome.Declare(outcome.Skipped, "Interrupted", "%v", cause)
	}
	v := outcome.Judge(result, p.Memory.History, p.Controller.MaxBackoff)
	v.Reason, v.Message = p.Mask(v.Reason, v.Message)
	level := slog.LevelDebug
	switch {
	case v.State == outcome.Degraded:
		level = slog.LevelError
	case v.History.Failures > 0 && !v.Quiet():
		level = slog.LevelWarn
	}
	if result != nil && p.Controller.Log.Enabled(p.outer, level) {
		p.log.Log(p.outer, level, "The pass did not end Ready", "state", v.State, "reason", v.Reason, outcome.LogAttr(result, p.secrets.Text))
	}
	return v
}

// Target is what a diagnosis of the pass is about.
func (p *Pass) Target() explain.Target {
	s := explain.Target{Key: p.Key}
	if p.Primary != nil {
		s.UID = p.Primary.Owner.UID
	}
	return s
}

// Ending returns the last entry in the record of a pass that ended in v.
func (p *Pass) Ending(v outcome.Verdict) explain.Ending {
	shown := v
	if ready := p.Ready(); ready != nil && v.State == outcome.Ready { // as the object's own condition has it
		shown.Reason, shown.Message = p.Mask(ready.Reason, strings.TrimSuffix("SetReady made the condition "+string(ready.Status)+": "+ready.Message, ": "))
	}
	return explain.Ending{
		Verdict: shown, Next: min(v.Retry, p.Recheck()), Secrets: p.secrets,
		Counted: !p.retired && (v.State != outcome.Skipped || v.Reason == string(outcome.Skipped)),
	}
}
