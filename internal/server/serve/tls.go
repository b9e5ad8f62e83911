package serve

import (
	"crypto/tls"
	"log/slog"
	"net"

	"k8s.io/client-go/util/cert"

	"github.com/settle-k8s/settle/internal/server/certs"
)

// TLS returns a configuration that serves the key pair in dir, or a self-signed one if dir is empty.
func TLS(dir string, log *slog.Logger) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if dir != "" {
		files, err := certs.FromDir(dir, log)
		if err != nil {
			return nil, err
		}
		config.GetCertificate = files.GetCertificate
		return config, nil
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	config.Certificates = []tls.Certificate{pair}
	return config, err
}
