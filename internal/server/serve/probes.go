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
// Anybody may ask, so mask is applied to each error.
func Probes(live, ready []Check, mask func(string) string) http.Handler {
	mux := http.NewServeMux()
	for path, checks := range map[string][]Check{"/healthz": live, "/readyz": ready} {
		mux.Handle("GET "+path, probe{checks, mask})
		for _, check := range checks {
			mux.Handle("GET "+path+"/"+check.Name, probe{[]Check{check}, mask})
		}
	}
	return mux
}

type probe struct {
	checks []Check
	mask   func(string) string
}

func (p probe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var report strings.Builder
	code := http.StatusOK
	for _, check := range p.checks {
		ctx, cancel := context.WithTimeout(r.Context(), checkTimeout)
		if _, err := outcome.Guard(ctx, func() error { return check.Run(ctx) }); err != nil {
			code = http.StatusInternalServerError
			fmt.Fprintf(&report, "[-]%s failed: %v\n", check.Name, p.mask(err.Error()))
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
