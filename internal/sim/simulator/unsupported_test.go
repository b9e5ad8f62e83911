package simulator_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/settle-k8s/settle/internal/sim/simulator"
)

func TestWhatOnlyARealServerCouldAnswerFailsLoudly(t *testing.T) {
	const pods = "/api/v1/namespaces/default/pods"
	for request, want := range map[string]int{
		"GET " + pods + "/a/log":                                  http.StatusNotImplemented,
		"POST " + pods + "/a/exec":                                http.StatusNotImplemented,
		"PATCH " + pods + "/a/resize":                             http.StatusNotImplemented,
		"GET " + pods + "/a?watch=true":                           http.StatusNotImplemented,
		"GET " + pods + "?colour=red":                             http.StatusNotImplemented,
		"GET " + pods + " application/json;as=Table;v=v1":         http.StatusNotImplemented,
		"GET /api/v1/watch/pods":                                  http.StatusNotImplemented,
		"GET /api/v1/replicationcontrollers":                      http.StatusNotImplemented,
		"POST /api/v1/namespaces/default/serviceaccounts/a/token": http.StatusNotImplemented,
		"POST /apis/authorization.k8s.io/v1/subjectaccessreviews": http.StatusNotImplemented,
		"GET /apis/authentication.k8s.io/v1":                      http.StatusNotImplemented,
		"GET /apis/authentication.k8s.io":                         http.StatusNotImplemented,
		"GET /apis/apiregistration.k8s.io/v1/apiservices":         http.StatusNotImplemented,
		"GET /apis/autoscaling/v1/horizontalpodautoscalers":       http.StatusNotImplemented,
		"GET /apis/resource.k8s.io/v1/resourceclaims":             http.StatusNotImplemented,
		"GET /openapi/v3":                                         http.StatusNotImplemented,
		"GET /metrics":                                            http.StatusNotImplemented,
		"GET /apis/example.com/v1/widgets":                        http.StatusNotFound,
		"GET /apis/example.com":                                   http.StatusNotFound,
		"GET /apis/batch/v1beta1/cronjobs":                        http.StatusNotFound,
		"GET " + pods + "/a":                                      http.StatusNotFound,
		"GET " + pods + "?fieldSelector=spec.colour%3Dred":        http.StatusBadRequest,
		"GET " + pods + " application/json;as=Table;v=v1,*/*":     http.StatusOK,
	} {
		s, words := start(t, simulator.Options{}), strings.Fields(request)
		req, err := http.NewRequestWithContext(t.Context(), words[0], s.Config().Host+words[1], nil)
		check(t, err)
		req.Header.Set("Accept", strings.Join(words[2:], ""))
		resp, err := s.Config().Transport.RoundTrip(req)
		check(t, err)
		body, err := io.ReadAll(resp.Body)
		check(t, err)
		check(t, resp.Body.Close())
		if listed := len(s.Unsupported()) > 0; resp.StatusCode != want || listed != (want == http.StatusNotImplemented) {
			t.Errorf("%s: got %d %s and the list %q, want %d", request, resp.StatusCode, body, s.Unsupported(), want)
		}
	}
}
