package check

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/observe/redact"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

// configThrough returns the cluster's configuration behind an injector. The values of
// Secrets that are sent with it are kept out of failures, even if they are never stored.
func (r *Run) configThrough(injector *faults.Injector) *rest.Config {
	cfg := injector.Wrap(r.cluster.config())
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return secretReader{next, &r.checker.secrets} })
	return cfg
}

type secretReader struct {
	next    http.RoundTripper
	secrets *redact.Values
}

// WrappedRoundTripper lets clients reach the connections, to close them.
func (s secretReader) WrappedRoundTripper() http.RoundTripper { return s.next }

func (s secretReader) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body == nil || !strings.Contains(req.URL.Path, "/secrets") {
		return s.next.RoundTrip(req)
	}
	body, err := io.ReadAll(req.Body)
	_ = req.Body.Close()
	if err != nil {
		return nil, err
	}
	if obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil); err == nil {
		s.secrets.Add(obj)
	} else {
		s.secrets.AddJSON(body)
	}
	req = req.Clone(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(body))
	return s.next.RoundTrip(req)
}
