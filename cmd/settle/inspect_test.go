package main

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExplainSendsItsTokenToATrustedServer(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `[{"controller":"backups","condition":"Ready"}]`)
	}))
	defer server.Close()
	file := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, content, 0o600))
		return path
	}
	token, authority := file([]byte("right\n")), file(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, c := range []struct {
		flags []string
		want  string
	}{
		{[]string{"--token-file", token, "--certificate-authority", authority}, "Task backups"},
		{[]string{"--token-file", token, "--insecure-skip-tls-verify"}, "Task backups"},
		{[]string{"--token-file", token}, "is not trusted"},
		{[]string{"--certificate-authority", authority}, "add --token-file"},
		{[]string{"--certificate-authority", token}, "give it a PEM file"},
		{[]string{"--token-file", file(nil)}, "is empty"},
		{nil, "needs TLS and a token"},
	} {
		var out strings.Builder
		run(t.Context(), append([]string{"explain", "backups", "--address", server.Listener.Addr().String()}, c.flags...), &out, &out)
		if !strings.Contains(out.String(), c.want) {
			t.Errorf("with %q: got %q, want %q", c.flags, &out, c.want)
		}
	}
}
