package serve

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/engine/outcome"
)

const checkTimeout = 3 * time.Second

// A Check is one named part of a probe.
type Check struct {
	Name string
	Run  func(context.Context) error
}

// Probes serves /healthz and /readyz. Each lists its checks, and answers 500 if
// one fails, panics or hangs. /healthz/NAME and /readyz/NAME run one check.
func Probes(live, ready []Check) http.Handler {
	mux := http.NewServeMux()
	for path, checks := range map[string][]Check{"/healthz": live, "/readyz": ready} {
		mux.Handle("GET "+path, probe(checks))
		for _, check := range checks {
			mux.Handle("GET "+path+"/"+check.Name, probe{check})
		}
	}
	return mux
}

type probe []Check

func (p probe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var report strings.Builder
	code := http.StatusOK
	for _, check := range p {
		ctx, cancel := context.WithTimeout(r.Context(), checkTimeout)
		if _, err := outcome.Guard(ctx, func() error { return check.Run(ctx) }); err != nil {
			code = http.StatusInternalServerError
			fmt.Fprintf(&report, "[-]%s failed: %v\n", check.Name, err)
		} else {
			fmt.Fprintf(&report, "[+]%s ok\n", check.Name)
		}
		cancel()
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, report.String())
}
