package devcluster

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/server/endpoint"
)

const (
	// webhookPatience is how long a request waits for an operator to serve a webhook.
	webhookPatience = 30 * time.Second
	retryInterval   = 100 * time.Millisecond
)

// localize returns objects with a local URL in place of each webhook's Service,
// and with the Service's namespace, where the operator keeps its certificate.
func localize(objects []manifest.Object) (local []manifest.Object, hasWebhooks bool) {
	needed, given := sets.New[string](), sets.New[string]()
	local = slices.Clone(objects)
	for i, o := range local {
		if o.GetAPIVersion() == "v1" && o.GetKind() == "Namespace" {
			given.Insert(o.GetName())
		}
		if len(endpoint.In(o.Unstructured)) == 0 {
			continue
		}
		local[i].Unstructured = o.DeepCopy()
		for _, e := range endpoint.In(local[i].Unstructured) {
			e.Localize()
			needed.Insert(e.Service.Namespace)
		}
	}
	for _, name := range sets.List(needed.Difference(given)) {
		local = append(local, manifest.Object{Unstructured: &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name},
		}}})
	}
	return local, len(needed) > 0
}

// awaitWebhooks resends a request that failed because nothing serves a local
// webhook yet, so that a test can start an operator and use it at once.
func awaitWebhooks(next http.RoundTripper) http.RoundTripper { return patientTransport{next} }

type patientTransport struct{ next http.RoundTripper }

func (t patientTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t patientTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	for deadline := time.Now().Add(webhookPatience); ; {
		resp, err := t.next.RoundTrip(req)
		if err != nil || resp.StatusCode < http.StatusInternalServerError || time.Now().After(deadline) || req.Body != nil && req.GetBody == nil {
			return resp, err
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil {
			return nil, err
		}
		if resp.Body = io.NopCloser(bytes.NewReader(body)); !isUnserved(body) {
			return resp, nil
		}
		select {
		case <-req.Context().Done():
			return resp, nil
		case <-time.After(retryInterval):
		}
		if req = req.Clone(req.Context()); req.Body != nil {
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// isUnserved recognizes the server's Status, in JSON or protobuf. The second text is of
// a request that arrives as the operator changes the CRD. Neither has reached storage.
func isUnserved(status []byte) bool {
	has := func(text string) bool { return bytes.Contains(status, []byte(text)) }
	return has(endpoint.LocalPrefix) && has("dial tcp") || has("apiserver is shutting down")
}
