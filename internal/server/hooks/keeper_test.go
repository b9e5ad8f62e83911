package hooks

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/observe/redact"
	"github.com/settle-k8s/settle/internal/server/certs"
	"github.com/settle-k8s/settle/internal/server/endpoint"
)

func TestAnOperatorTellsItsLocalServiceFromAnothers(t *testing.T) {
	k := newKeeper(testServer(t))
	k.FieldManager = "mine"
	at := func(service, path string) endpoint.Endpoint {
		return endpoint.Endpoint{Local: true, Service: types.NamespacedName{Namespace: "system", Name: service}, Path: path}
	}
	for want, all := range map[string][]endpoint.Endpoint{
		"mine-webhook": {at("theirs", validatePath), at("mine-webhook", validatePath)},
		"renamed":      {at("theirs", validatePath), at("theirs", "/other"), at("renamed", validatePath)},
		"partly":       {at("partly", "/other"), at("partly", validatePath)},
		"":             {at("theirs", "/other")},
	} {
		if got := k.localService(all).Name; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnAddressWithoutAServiceIsAnError(t *testing.T) {
	k := newKeeper(testServer(t))
	k.Address = "127.0.0.1:0"
	if _, err := k.prepare(nil); err == nil || !strings.Contains(err.Error(), "--webhook-service") {
		t.Errorf("got %v, so it would be ready without a certificate", err)
	}
}

func TestARefusalOfTheSecretShowsNoKey(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: http.StatusForbidden, Message: "a policy refuses " + string(body),
		})
	}))
	defer api.Close()
	k := newKeeper(testServer(t))
	var err error
	if k.Client, err = wire.New(&rest.Config{Host: api.URL}, k.Log); err != nil {
		t.Fatal(err)
	}
	k.service = types.NamespacedName{Namespace: "system", Name: "hooks"}
	err = k.writeSecret(t.Context(), &corev1.Secret{}, certs.Ring{Serving: certs.Pair{Key: []byte("a private key")}})
	if err == nil || !strings.Contains(err.Error(), `"tls.key":"`+redact.Mask) {
		t.Errorf("got %v", err)
	}
}
