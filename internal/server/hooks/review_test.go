package hooks

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// endless is a body of one byte over and over, which counts what is read of it.
type endless struct {
	of   byte
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.of
	}
	e.read += len(p)
	return len(p), nil
}

func testServer(t testing.TB) *Server {
	s := New(Config{Log: slog.New(slog.DiscardHandler), Registry: prometheus.NewRegistry()})
	kind := func(version string) schema.GroupVersionKind {
		return schema.GroupVersionKind{Group: "a.b", Version: version, Kind: "K"}
	}
	mark := func(with string) Step {
		return func(object []byte) ([]byte, error) { return append(object[:len(object)-1], `,"`+with+`":1}`...), nil }
	}
	for _, err := range []error{
		s.AddAdmission(Validate, kind("v1"), func(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
			return &admissionv1.AdmissionResponse{Allowed: true}
		}),
		s.AddConversion(kind("v1"), kind("v2"), mark("from2"), mark("to2")),
		s.AddConversion(kind("v1"), kind("v3"), mark("from3"), mark("to3")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return s
}

const (
	validatePath = "/validate-a-b-v1-k"
	admission    = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"`
	conversion   = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview"`
)

func (s *Server) post(path, contentType string, length int64, body io.Reader) *httptest.ResponseRecorder {
	req, reply := httptest.NewRequest(http.MethodPost, path, body), httptest.NewRecorder()
	req.Header.Set("Content-Type", contentType)
	req.ContentLength = length
	s.handlers[path].ServeHTTP(reply, req)
	return reply
}

func TestReviewsAreAnsweredOrRefused(t *testing.T) {
	objects := func(desired string, versions ...string) string {
		for i, version := range versions {
			versions[i] = `{"apiVersion":"a.b/` + version + `","kind":"K"}`
		}
		return conversion + `,"request":{"uid":"u","desiredAPIVersion":"` + desired + `","objects":[` + strings.Join(versions, ",") + `]}}`
	}
	s := testServer(t)
	for _, test := range []struct {
		path, body string
		code       int
		want       string
	}{
		{validatePath, admission + `,"request":{"uid":"u"}}`, 200, `"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":"u","allowed":true}`},
		{validatePath, ``, 400, "no AdmissionReview"},
		{validatePath, admission + `}`, 400, "with a request"},
		{validatePath, admission + `,"request":{"dryRun":"hunter2"}}`, 400, "no AdmissionReview"},
		{validatePath, `{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview","request":{}}`, 400, "list v1 first"},
		{validatePath, strings.Repeat("[", 1<<20), 400, "no AdmissionReview"},
		{ConversionPath, admission + `,"request":{}}`, 400, "no ConversionReview"},
		{ConversionPath, objects("a.b/v3", "v2", "v3", "v1"), 200, `"K","from2":1,"to3":1},{"apiVersion":"a.b/v3","kind":"K"},{"apiVersion":"a.b/v1","kind":"K","to3":1}]`},
		{ConversionPath, objects("a.b/v4", "v1"), 200, "v4 has no conversion"},
		{ConversionPath, objects("c.d/v1", "v1"), 200, "the kind has no conversion"},
	} {
		reply := s.post(test.path, "application/json; charset=utf-8", -1, strings.NewReader(test.body))
		if got := reply.Body.String(); reply.Code != test.code || !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.100s: got %d %s, want %d %s", test.body, reply.Code, got, test.code, test.want)
		}
	}
}

func TestARefusalReadsNoMoreThanItMust(t *testing.T) {
	s := testServer(t)
	for _, test := range []struct {
		contentType string
		length      int64
		of          byte
		code, most  int
	}{
		{"text/plain", -1, ' ', http.StatusUnsupportedMediaType, 0},
		{"application/json", maxAdmissionReview + 1, ' ', http.StatusRequestEntityTooLarge, 0},
		{"application/json", -1, ' ', http.StatusRequestEntityTooLarge, maxAdmissionReview + 1},
		{"application/json", -1, 'x', http.StatusBadRequest, 4096},
	} {
		body := &endless{of: test.of}
		if reply := s.post(validatePath, test.contentType, test.length, body); reply.Code != test.code || body.read > test.most {
			t.Errorf("%+v: got %d after %d bytes", test, reply.Code, body.read)
		}
	}
}
