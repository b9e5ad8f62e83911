package serve

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// CheckHost refuses requests addressed to any name but localhost and the one in
// address. Otherwise a web page could point a name of its own at this server (DNS
// rebinding) and read it. An IP address cannot be rebound, so any is accepted.
func CheckHost(address string, next http.Handler) http.Handler {
	own := hostOf(address)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := hostOf(r.Host)
		if _, err := netip.ParseAddr(host); err != nil && host != "localhost" && (host != own || own == "") {
			http.Error(w, "unknown Host; reach this server as localhost or by its IP address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// IsLoopback reports whether only this machine can reach a [Server] at address that is Private.
func IsLoopback(address string) bool {
	host := hostOf(address)
	ip, err := netip.ParseAddr(host)
	return host == "" || host == "localhost" || err == nil && ip.IsLoopback()
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.Trim(address, "[]"))
}
