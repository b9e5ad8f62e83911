package wire

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	apiWarningCode = 299 // the only one that Kubernetes uses
	// Warnings can name objects, so there is no end to distinct ones.
	maxRememberedWarnings = 1024
)

func (c *Client) handleWarnings(ctx context.Context, header http.Header) {
	warnings, _ := utilnet.ParseWarningHeaders(header["Warning"]) // a malformed one must not fail the request
	for _, w := range warnings {
		c.warnings.HandleWarningHeaderWithContext(ctx, w.Code, w.Agent, w.Text)
	}
}

func warningHandlerFor(cfg *rest.Config, log *slog.Logger) rest.WarningHandlerWithContext {
	switch {
	case cfg.WarningHandlerWithContext != nil:
		return cfg.WarningHandlerWithContext
	case cfg.WarningHandler != nil:
		return contextFreeWarnings{cfg.WarningHandler}
	}
	return &warningLog{log: log, seen: map[string]bool{}}
}

type contextFreeWarnings struct{ rest.WarningHandler }

func (h contextFreeWarnings) HandleWarningHeaderWithContext(_ context.Context, code int, agent, text string) {
	h.HandleWarningHeader(code, agent, text)
}

// warningLog logs each distinct warning once.
type warningLog struct {
	log  *slog.Logger
	mu   sync.Mutex
	seen map[string]bool
}

func (l *warningLog) HandleWarningHeaderWithContext(ctx context.Context, code int, _, text string) {
	if code == apiWarningCode && text != "" && l.isNew(text) {
		l.log.WarnContext(ctx, "The API server sent a warning", "warning", text)
	}
}

func (l *warningLog) isNew(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[text] {
		return false
	}
	if len(l.seen) == maxRememberedWarnings {
		clear(l.seen)
	}
	l.seen[text] = true
	return true
}
