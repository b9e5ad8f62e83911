package controlplane

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clockSlack backdates certificates, in case the clock is set back.
const clockSlack = time.Hour

// An authority issues certificates. Only its key is kept between starts: a new
// certificate for the same key and name verifies what the old one issued, so a
// saved cluster never expires.
type authority struct {
	key     crypto.Signer
	cert    *x509.Certificate
	certPEM []byte
	file    string // holds certPEM
}

// loadAuthority returns the authority of that name, creating it if it is new.
func loadAuthority(dir *directory, name string) (*authority, error) {
	keyFile := dir.path(keyDir, name+".key")
	keyPEM, _, err := keyutil.LoadOrGenerateKeyFile(keyFile)
	if err != nil {
		return nil, err
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyFile, err)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("%s: a %T cannot sign; delete the file to get a new key", keyFile, key)
	}
	a := &authority{key: signer, file: dir.path(keyDir, name+".crt")}
	a.cert, err = cert.NewSelfSignedCACert(cert.Config{CommonName: "settle-" + name, NotBefore: time.Now().Add(-clockSlack)}, signer)
	if err != nil {
		return nil, err
	}
	if a.certPEM, err = cert.EncodeCertificates(a.cert); err != nil {
		return nil, err
	}
	return a, os.WriteFile(a.file, a.certPEM, 0o600)
}

// issue completes template and signs it for a new key.
func (a *authority) issue(template *x509.Certificate) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore, template.NotAfter = a.cert.NotBefore, a.cert.NotAfter
	template.KeyUsage = x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, nil, err
	}
	if certPEM, err = cert.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return certPEM, keyPEM, err
}

// clientTLS returns the credentials of a user who trusts this authority's servers.
func (a *authority) clientTLS(user string, groups ...string) (rest.TLSClientConfig, error) {
	certPEM, keyPEM, err := a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return rest.TLSClientConfig{CAData: a.certPEM, CertData: certPEM, KeyData: keyPEM}, err
}

// keyPair is the files of a certificate and its key.
type keyPair struct{ cert, key string }

// writeKeyPair issues a certificate for a program that serves on loopback or
// connects to one that does.
func (a *authority) writeKeyPair(dir *directory, name string) (keyPair, error) {
	certPEM, keyPEM, err := a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return keyPair{}, err
	}
	pair := keyPair{cert: dir.path(keyDir, name+".crt"), key: dir.path(keyDir, name+".key")}
	return pair, errors.Join(os.WriteFile(pair.cert, certPEM, 0o600), os.WriteFile(pair.key, keyPEM, 0o600))
}

// keys is a cluster's key material. etcd has an authority of its own, or any
// user's certificate would get past RBAC by asking etcd directly.
type keys struct {
	clusterCA, etcdCA *authority
	serving           keyPair // of the API server and the controller manager
	etcd              keyPair // of etcd and its one client
	serviceAccountKey string
	admin             rest.TLSClientConfig
}

func loadKeys(dir *directory) (*keys, error) {
	k := &keys{serviceAccountKey: dir.path(keyDir, "service-account.key")}
	var err error
	if k.clusterCA, err = loadAuthority(dir, "ca"); err != nil {
		return nil, err
	}
	if k.etcdCA, err = loadAuthority(dir, "etcd-ca"); err != nil {
		return nil, err
	}
	if k.serving, err = k.clusterCA.writeKeyPair(dir, "serving"); err != nil {
		return nil, err
	}
	if k.etcd, err = k.etcdCA.writeKeyPair(dir, "etcd"); err != nil {
		return nil, err
	}
	if k.admin, err = k.clusterCA.clientTLS("admin", "system:masters"); err != nil {
		return nil, err
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(k.serviceAccountKey); err != nil {
		return nil, err
	}
	return k, nil
}
