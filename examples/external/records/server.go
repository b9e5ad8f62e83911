package records

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

const maxValue = 255

type server struct {
	mu      sync.Mutex
	records []Record
	lastID  int
}

// NewServer returns the service, with its records in memory.
func NewServer() http.Handler {
	s, mux := &server{}, http.NewServeMux()
	mux.HandleFunc("GET /records", s.list)
	mux.HandleFunc("POST /records", s.create)
	mux.HandleFunc("PUT /records/{id}", s.update)
	mux.HandleFunc("DELETE /records/{id}", s.delete)
	return mux
}

func (s *server) list(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := r.FormValue("key")
	reply(w, slices.DeleteFunc(append([]Record{}, s.records...), func(record Record) bool { return key != "" && record.Key != key }))
}

func (s *server) create(w http.ResponseWriter, r *http.Request) {
	sent, ok := receive(w, r)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.records, func(record Record) bool { return sent.Key != "" && record.Key == sent.Key })
	if i < 0 {
		s.lastID++
		i, s.records = len(s.records), append(s.records, Record{ID: strconv.Itoa(s.lastID), Key: sent.Key, Value: sent.Value, Revision: 1})
	}
	reply(w, s.records[i])
}

func (s *server) update(w http.ResponseWriter, r *http.Request) {
	sent, ok := receive(w, r)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.records, func(record Record) bool { return record.ID == r.PathValue("id") })
	if i < 0 {
		http.NotFound(w, r)
		return
	}
	s.records[i].Value = sent.Value
	s.records[i].Revision++
	reply(w, s.records[i])
}

func (s *server) delete(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = slices.DeleteFunc(s.records, func(record Record) bool { return record.ID == r.PathValue("id") })
	w.WriteHeader(http.StatusNoContent)
}

// receive reads the request's record, or else answers why it cannot.
func receive(w http.ResponseWriter, r *http.Request) (sent Record, ok bool) {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 16<<20)).Decode(&sent); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return sent, false
	}
	if len(sent.Value) > maxValue {
		http.Error(w, fmt.Sprintf("it has %d bytes, and the limit is %d", len(sent.Value), maxValue), http.StatusUnprocessableEntity)
		return sent, false
	}
	return sent, true
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
