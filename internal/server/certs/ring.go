package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const lifetime = 365 * 24 * time.Hour

// A Pair is a certificate and its key, in PEM. The certificate signs itself, and can sign nothing else.
type Pair struct{ Cert, Key []byte }

// A Ring is a self-made certificate, and its successor or predecessor while it is being replaced.
// Clients must trust a certificate before any replica serves it, and for as long as one may:
//
//	Serving → Serving and Next → Serving and Previous → Serving
type Ring struct {
	Serving, Next Pair
	Previous      []byte // the certificate of the last Serving
}

// Bundle returns the certificates that clients must trust.
func (r Ring) Bundle() []byte {
	return slices.Concat(r.Previous, r.Serving.Cert, r.Next.Cert)
}

// Changing reports whether a replacement is under way.
func (r Ring) Changing() bool { return r.Next.Cert != nil || r.Previous != nil }

// Advance returns the ring one step on, or as it is. spread says that all clients
// have long had r's bundle, and that all replicas have had r.
func (r Ring) Advance(host string, spread bool) (_ Ring, err error) {
	if r.Next.Load(host) == nil {
		r.Next = Pair{}
	}
	switch serving := r.Serving.Load(host); {
	case serving == nil && r.Next.Cert != nil: // clients fail now, so there is nothing to wait for
		return Ring{Serving: r.Next}, nil
	case serving == nil:
		r = Ring{}
		r.Serving, err = issue(host)
		return r, err
	case spread && r.Next.Cert != nil:
		return Ring{Serving: r.Next, Previous: r.Serving.Cert}, nil
	case spread && r.Previous != nil:
		return Ring{Serving: r.Serving}, nil
	case time.Until(serving.Leaf.NotAfter) < lifetime/3:
		return r.Renew(host)
	}
	return r, nil
}

// Renew begins to replace the certificate, unless that has begun.
func (r Ring) Renew(host string) (_ Ring, err error) {
	if r.Next.Cert == nil {
		r.Next, err = issue(host)
	}
	return r, err
}

// Load returns p ready to serve, or nil if it is not good for host now.
func (p Pair) Load(host string) *tls.Certificate {
	loaded, err := tls.X509KeyPair(p.Cert, p.Key)
	if err != nil || loaded.Leaf == nil || loaded.Leaf.VerifyHostname(host) != nil || time.Now().After(loaded.Leaf.NotAfter) {
		return nil
	}
	return &loaded
}

// issue makes a pair for host, and for loopback, where a local cluster calls.
func issue(host string) (p Pair, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "settle-" + rand.Text()}, // distinct, since clients look their roots up by it
		DNSNames: []string{host}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Unix(0, 0), // or a replica whose clock is ahead would store one that no client takes, and no replica replaces
		NotAfter:  time.Now().Add(lifetime),
		KeyUsage:  x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Pair{}, err
	}
	p.Cert = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	p.Key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return p, err
}
