package page_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/settle-k8s/settle/internal/observe/page"
)

func TestOnlyThePagesFilesAreServed(t *testing.T) {
	for path, want := range map[string]string{
		"/": "text/html", "/main.js": "text/javascript", "/page.css": "text/css", "/icon.svg": "image/svg+xml",
		"/missing": "", "/assets": "", "/../page.go": "",
	} {
		reply := httptest.NewRecorder()
		page.Handler().ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		header := reply.Header()
		if want == "" && reply.Code != http.StatusNotFound {
			t.Errorf("%s: got %d, want 404", path, reply.Code)
		}
		if want != "" && (!strings.HasPrefix(header.Get("Content-Type"), want) || !strings.Contains(header.Get("Content-Security-Policy"), "default-src 'none'")) {
			t.Errorf("%s: got %v, want %s under a policy", path, header, want)
		}
	}
}
