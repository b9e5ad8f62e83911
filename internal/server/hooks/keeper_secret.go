package hooks

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/observe/redact"
	"github.com/settle-k8s/settle/internal/server/certs"
)

// These names are stored in clusters.
const (
	formatLabel  = "settle-k8s.github.io/webhook-certificate"
	secretFormat = "1"

	bundleKey   = "ca.crt"
	nextCertKey = "next.crt"
	nextKeyKey  = "next.key"
	previousKey = "previous.crt"
)

// ServiceName returns the default name of an operator's webhook Service.
func ServiceName(operator string) string { return operator + "-webhook" }

// SecretName returns the name of the Secret with the certificate for a Service.
func SecretName(service string) string { return service + "-certificate" }

func secretKind() schema.GroupVersionKind { return corev1.SchemeGroupVersion.WithKind("Secret") }

func (k *keeper) secretKey() types.NamespacedName {
	return types.NamespacedName{Namespace: k.service.Namespace, Name: SecretName(k.service.Name)}
}

// keepRing takes the Secret's ring a step on if that is due, and serves its certificate.
func (k *keeper) keepRing(ctx context.Context) error {
	host := k.service.Name + "." + k.service.Namespace + ".svc"
	secret, err := k.readSecret(ctx)
	if err != nil {
		return err
	}
	stored := ringIn(secret)
	var ring certs.Ring
	if stored.Serving.Load(host) == nil && k.ring.Serving.Load(host) != nil {
		// Somebody has deleted or corrupted it, most likely to get a new key. That need not cost an outage.
		ring, err = k.ring.Renew(host)
	} else {
		ring, err = stored.Advance(host, reflect.DeepEqual(stored, k.ring) && !k.trustedSince.IsZero() && time.Since(k.trustedSince) >= k.Overlap)
	}
	if err == nil && !reflect.DeepEqual(ring, stored) {
		err = k.writeSecret(ctx, secret, ring)
	}
	if err != nil {
		return fmt.Errorf("renewing the certificate in the Secret %s: %w", k.secretKey(), err)
	}
	if !reflect.DeepEqual(ring, k.ring) {
		k.ring, k.trustedSince = ring, time.Time{}
		k.selfMade.Store(ring.Serving.Load(host))
	}
	return nil
}

// readSecret returns one without a resourceVersion if there is none.
func (k *keeper) readSecret(ctx context.Context) (*corev1.Secret, error) {
	key, secret := k.secretKey(), &corev1.Secret{}
	reply, err := k.Client.Do(ctx, k.secretRequest(http.MethodGet))
	if apierrors.IsNotFound(err) {
		secret.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{formatLabel: secretFormat}}
		secret.Type = corev1.SecretTypeTLS
		return secret, nil
	}
	if err == nil {
		err = reply.Object.Decode(secretKind(), secret)
	}
	switch format := secret.Labels[formatLabel]; {
	case err != nil:
		return nil, err
	case format == "":
		return nil, fmt.Errorf("the Secret %s was made by something else; delete it, or mount it and pass --webhook-cert-path", key)
	case format != secretFormat:
		return nil, fmt.Errorf("the Secret %s has format %q, which is of a later settle; upgrade the operator, or delete the Secret", key, format)
	}
	return secret, nil
}

func (k *keeper) writeSecret(ctx context.Context, secret *corev1.Secret, ring certs.Ring) (err error) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	maps.Copy(secret.Data, map[string][]byte{
		corev1.TLSCertKey: ring.Serving.Cert, corev1.TLSPrivateKeyKey: ring.Serving.Key,
		nextCertKey: ring.Next.Cert, nextKeyKey: ring.Next.Key, previousKey: ring.Previous, bundleKey: ring.Bundle(),
	})
	maps.DeleteFunc(secret.Data, func(_ string, value []byte) bool { return value == nil })
	req := k.secretRequest(http.MethodPut)
	if secret.ResourceVersion == "" {
		req.Method, req.Name = http.MethodPost, ""
	}
	req.Query, req.ContentType = k.writeQuery(), runtime.ContentTypeJSON
	if req.Body, err = json.Marshal(secret); err != nil {
		return err
	}
	if _, err = k.Client.Do(ctx, req); err == nil {
		k.Log.Info("Stored the webhooks' certificate", "secret", k.secretKey().String(), "replacing", ring.Changing())
	}
	var keys redact.Values
	keys.Add(secret)
	keys.Refusal(err)
	return err
}

func (k *keeper) secretRequest(method string) wire.Request {
	key := k.secretKey()
	return wire.Request{Method: method, Resource: wire.Resource{Kind: secretKind(), Plural: "secrets", Namespaced: true}, Namespace: key.Namespace, Name: key.Name}
}

func ringIn(secret *corev1.Secret) certs.Ring {
	return certs.Ring{
		Serving:  certs.Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]},
		Next:     certs.Pair{Cert: secret.Data[nextCertKey], Key: secret.Data[nextKeyKey]},
		Previous: secret.Data[previousKey],
	}
}
