package serve

import (
	"fmt"
	"io"
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"
)

const defaultRecording = 30 * time.Second

// Profiles serves Go's profiles under /debug/pprof/, as "go tool pprof" expects them.
//
// It does without net/http/pprof, whose import alone would add them to the
// http.DefaultServeMux of every program that uses settle.
func Profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/pprof/{$}", func(w http.ResponseWriter, _ *http.Request) {
		for _, profile := range pprof.Profiles() {
			fmt.Fprintf(w, "/debug/pprof/%s?debug=1\n", profile.Name())
		}
		fmt.Fprint(w, "/debug/pprof/profile?seconds=30\n/debug/pprof/trace?seconds=1\n")
	})
	mux.HandleFunc("GET /debug/pprof/{name}", func(w http.ResponseWriter, r *http.Request) {
		profile := pprof.Lookup(r.PathValue("name"))
		if profile == nil {
			http.Error(w, "there is no such profile; /debug/pprof/ lists them", http.StatusNotFound)
			return
		}
		debug, _ := strconv.Atoi(r.FormValue("debug"))
		_ = profile.WriteTo(w, debug) // it fails only if the client has gone
	})
	mux.Handle("GET /debug/pprof/profile", recording(pprof.StartCPUProfile, pprof.StopCPUProfile))
	mux.Handle("GET /debug/pprof/trace", recording(trace.Start, trace.Stop))
	return mux
}

func recording(start func(io.Writer) error, stop func()) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		length, err := time.ParseDuration(r.FormValue("seconds") + "s")
		if err != nil || length <= 0 {
			length = defaultRecording
		}
		if err := start(w); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		defer stop()
		select {
		case <-time.After(length):
		case <-r.Context().Done():
		}
	}
}
