// Package page is the web page that the debug server shows. It is plain HTML,
// CSS and JavaScript, and draws itself from the JSON of package explain.
package page

import (
	"embed"
	"net/http"
	"path"
)

//go:embed assets
var assets embed.FS

// policy lets the page load its own files and call its own server, and nothing
// else. Trusted Types make the browser refuse to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at "/", and its files beside it.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Clean("/" + r.URL.Path)
		if name == "/" {
			name = "/index.html"
		}
		body, err := assets.ReadFile("assets" + name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Type", contentType(name))
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache") // the same port may lead to another version next time
		_, _ = w.Write(body)                    // it fails only if the client has gone
	})
}

// contentType does not ask package mime, whose answers depend on the host: a
// browser refuses a module that is served as anything but JavaScript.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	}
	return "application/octet-stream"
}
