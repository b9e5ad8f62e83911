package certs

import (
	"crypto/x509"
	"reflect"
	"testing"
	"testing/synctest"
	"time"
)

const host = "hooks.system.svc"

func trusts(bundle []byte, p Pair) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	loaded := p.Load(host)
	if loaded == nil {
		return false
	}
	_, err := loaded.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	return err == nil
}

func advance(t *testing.T, r Ring, host string, spread bool) Ring {
	t.Helper()
	r, err := r.Advance(host, spread)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestClientsAndReplicasMayEachBeAStepBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring, replacements := advance(t, Ring{}, host, false), 0
		for day := range 700 {
			time.Sleep(24 * time.Hour)
			if ring.Changing() && !reflect.DeepEqual(advance(t, ring, host, false), ring) {
				t.Fatalf("on day %d it went on before the last step had spread", day)
			}
			next := advance(t, ring, host, true)
			if !trusts(ring.Bundle(), next.Serving) || !trusts(next.Bundle(), ring.Serving) || !trusts(next.Bundle(), next.Serving) {
				t.Fatalf("on day %d a client would refuse a replica", day)
			}
			if next.Previous != nil {
				replacements++
			}
			ring = next
		}
		if replacements != 2 || len(ring.Bundle()) > 2*len(ring.Serving.Cert)+10 {
			t.Errorf("two years brought %d replacements, and a bundle of %d bytes", replacements, len(ring.Bundle()))
		}
	})
}

func TestAUselessCertificateIsReplacedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expired := advance(t, Ring{}, host, false)
		time.Sleep(lifetime + time.Second)
		misnamed := advance(t, Ring{}, "other.system.svc", false)
		for name, ring := range map[string]Ring{
			"expired": expired, "misnamed": misnamed, "spoilt": {Serving: Pair{Cert: []byte("x")}, Next: Pair{Cert: []byte("y")}},
		} {
			if ring = advance(t, ring, host, false); !trusts(ring.Bundle(), ring.Serving) || ring.Changing() {
				t.Errorf("the %s one was not replaced", name)
			}
		}
	})
}

func TestACertificateFromAClockThatIsAheadIsTrusted(t *testing.T) {
	var ring Ring
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(3 * lifetime)
		ring = advance(t, ring, host, false)
	})
	synctest.Test(t, func(t *testing.T) { // each begins at the same time
		if !trusts(ring.Bundle(), ring.Serving) {
			t.Error("a client would refuse it")
		}
	})
}
