package check

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/observe/redact"
)

// A secretReader learns the values of the Secrets that are sent through it.
type secretReader struct {
	next    http.RoundTripper
	secrets *redact.Values
}

// WrappedRoundTripper lets clients reach the connections, to close them.
func (s secretReader) WrappedRoundTripper() http.RoundTripper { return s.next }

func (s secretReader) RoundTrip(req *http.Request) (*http.Response, error) {
	s.secrets.PublicNames(req.URL.Path) // the group, resource, namespace and name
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
