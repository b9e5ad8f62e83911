// Package certs provides the certificates that a manager's servers present.
package certs

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
)

// Files is a key pair in a directory, as a mounted TLS Secret has it.
type Files struct {
	dir string
	log *slog.Logger

	mu        sync.Mutex
	cert, key []byte // as last read, valid or not
	current   *tls.Certificate
}

// FromDir loads tls.crt and tls.key from dir.
func FromDir(dir string, log *slog.Logger) (*Files, error) {
	f := &Files{dir: dir, log: log}
	if err := f.reload(); err != nil {
		return nil, fmt.Errorf("%s must hold a matching tls.crt and tls.key: %w", dir, err)
	}
	return f, nil
}

// GetCertificate is for tls.Config. It reads the files at each handshake, which
// costs far less than the handshake, and keeps the last good pair if they are
// caught halfway through a change.
func (f *Files) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.reload(); err != nil {
		f.log.Warn("Keeping the previous certificate", "dir", f.dir, "error", err)
	}
	return f.current, nil
}

func (f *Files) reload() error {
	cert, certErr := os.ReadFile(filepath.Join(f.dir, "tls.crt"))
	key, keyErr := os.ReadFile(filepath.Join(f.dir, "tls.key"))
	if f.current != nil && bytes.Equal(cert, f.cert) && bytes.Equal(key, f.key) {
		return nil
	}
	f.cert, f.key = cert, key
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err == nil {
		f.current = &pair
	}
	return err
}
