package explain

import (
	"encoding/json"
	"net/http"
	"strconv"
)

// The routes of the debug server. They must never change.
const (
	OverviewPath = "/api/v1/overview"
	ObjectsPath  = "/api/v1/objects" // ?controller=&condition=&text=&offset=&limit=
	ExplainPath  = "/api/v1/explain" // ?kind=&namespace=&name=
)

// Permission is the non-resource URL that a user must be allowed to get, if the server is not on
// loopback. The routes themselves would not do: every authenticated user may get /api/*.
const Permission = "/debug/settle"

const (
	defaultLimit = 100
	maxLimit     = 1000
)

// A Failure is the body of any reply but 200.
type Failure struct {
	Error string `json:"error"`
}

// Handler serves source as JSON, read-only, and leaves other paths to page.
func Handler(source Source, page http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /", page)
	mux.HandleFunc("GET "+OverviewPath, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, source.Overview())
	})
	mux.HandleFunc("GET "+ObjectsPath, func(w http.ResponseWriter, r *http.Request) {
		get := r.URL.Query().Get
		offset, offsetOK := count(get("offset"), 0)
		limit, limitOK := count(get("limit"), defaultLimit)
		if !offsetOK || !limitOK {
			reply(w, http.StatusBadRequest, Failure{"offset and limit must be whole numbers, and not negative"})
			return
		}
		query := ObjectQuery{Controller: get("controller"), Condition: get("condition"), Text: get("text"), Offset: offset, Limit: min(limit, maxLimit)}
		reply(w, http.StatusOK, source.Objects(query))
	})
	mux.HandleFunc("GET "+ExplainPath, func(w http.ResponseWriter, r *http.Request) {
		get := r.URL.Query().Get
		if stories, err := source.Stories(r.Context(), get("kind"), get("namespace"), get("name")); err != nil {
			reply(w, http.StatusNotFound, Failure{err.Error()})
		} else {
			reply(w, http.StatusOK, stories)
		}
	})
	return mux
}

func count(text string, unset int) (int, bool) {
	if text == "" {
		return unset, true
	}
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= 0
}

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
