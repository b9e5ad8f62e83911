package redact

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime"
)

// Logger returns log, with the values masked in each message and in each attribute that
// is added from here on. An attribute without a value keeps its type.
func (v *Values) Logger(log *slog.Logger) *slog.Logger { return slog.New(handler{log.Handler(), v}) }

// ContextLogger returns log, which masks a line with the set that the line's context carries, if any.
func ContextLogger(log *slog.Logger) *slog.Logger { return slog.New(handler{next: log.Handler()}) }

type handler struct {
	next   slog.Handler
	values *Values // nil: those of the context
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	v := h.values
	if v == nil {
		v = FromContext(ctx)
	}
	if v == nil {
		return h.next.Handle(ctx, r)
	}
	masked := slog.NewRecord(r.Time, r.Level, v.Text(r.Message), r.PC)
	for a := range r.Attrs {
		masked.AddAttrs(v.attr(a))
	}
	return h.next.Handle(ctx, masked)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if h.values != nil {
		attrs = h.values.attrs(attrs)
	}
	return handler{h.next.WithAttrs(attrs), h.values}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.next.WithGroup(name), h.values}
}

func (v *Values) attrs(attrs []slog.Attr) []slog.Attr {
	masked := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		masked[i] = v.attr(a)
	}
	return masked
}

func (v *Values) attr(a slog.Attr) slog.Attr {
	a.Key = v.Text(a.Key) // which is data in a call that was written as for Printf
	switch a.Value = a.Value.Resolve(); a.Value.Kind() {
	case slog.KindGroup:
		a.Value = slog.GroupValue(v.attrs(a.Value.Group())...)
	case slog.KindString:
		a.Value = slog.StringValue(v.Text(a.Value.String()))
	case slog.KindAny:
		a.Value = v.anyValue(a.Value.Any())
	default: // numbers, times and booleans
	}
	return a
}

// anyValue returns value, or masked text if it has a secret in either of the ways that handlers print it.
func (v *Values) anyValue(value any) slog.Value {
	if obj, ok := value.(runtime.Object); ok {
		v.Add(obj)
	}
	if v.union().empty() {
		return slog.AnyValue(value)
	}
	forms := []string{inJSON(value), fmt.Sprintf("%+v", value)}
	if _, ok := value.(error); ok {
		forms = []string{fmt.Sprint(value), forms[1], forms[0]}
	}
	for _, form := range forms {
		if masked := v.Text(form); masked != form {
			return slog.StringValue(masked)
		}
	}
	return slog.AnyValue(value)
}

// inJSON returns "" for a value that does not encode. Like slog's handlers, it survives one that panics.
func inJSON(value any) string {
	defer func() { _ = recover() }()
	text, _ := json.Marshal(value)
	return string(text)
}
