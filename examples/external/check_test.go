package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/external/api/v1"
	"github.com/settle-k8s/settle/examples/external/records"
	"github.com/settle-k8s/settle/settletest"
)

// markedService serves requests in memory, and makes each one a place for faults.
type markedService struct {
	run     *settletest.Run
	handler http.Handler
}

func (s markedService) RoundTrip(req *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	err := s.run.Call(req.Context(), req.Method+" "+req.URL.Path, func() error {
		s.handler.ServeHTTP(reply, req.Clone(req.Context()))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply.Result(), nil
}

func (s markedService) records() (all []records.Record) {
	reply := httptest.NewRecorder()
	s.handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/records", nil))
	if err := json.Unmarshal(reply.Body.Bytes(), &all); err != nil {
		s.run.Fatalf("listing the records: %v", err)
	}
	return all
}

func TestCheck(t *testing.T) {
	key := settle.Key{Namespace: "default", Name: "greeting"}
	settletest.Check(t, func(r *settletest.Run) {
		service := markedService{r, records.NewServer()}
		client, err := records.NewClient("http://records.invalid/")
		if err != nil {
			r.Fatalf("%v", err)
		}
		client.HTTP = &http.Client{Transport: service}
		r.Outside("records", func() any { return service.records() })
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := newManager(cfg, settle.Options{Logger: r.Logger()}, controller{client, 30 * time.Second})
			if err != nil {
				return err
			}
			return mgr.Run(ctx)
		})
		settleAt := func(want ...string) {
			r.Settle()
			var got []string
			for _, record := range service.records() {
				got = append(got, record.Value)
			}
			if !slices.Equal(got, want) {
				r.Fatalf("the service holds %q, want %q", got, want)
			}
		}

		r.Apply(`{apiVersion: external.example.com/v1, kind: Record, metadata: {name: greeting}, spec: {value: hello}}`)
		settleAt("hello")
		settletest.Edit(r, key, func(record *v1.Record) { record.Spec.Value = "goodbye" })
		settleAt("goodbye")
		if _, err := client.Update(r.Context(), service.records()[0].ID, "drift"); err != nil {
			r.Fatalf("%v", err)
		}
		settleAt("goodbye")
		settletest.Delete[*v1.Record](r, key)
		settleAt()
	}, settletest.Manifests("config/crd"))
}
