package lease

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// client reads and writes the Leases of one namespace.
type client struct {
	wire      *wire.Client
	namespace string
}

func leases() wire.Resource {
	return wire.Resource{Kind: coordinationv1.SchemeGroupVersion.WithKind("Lease"), Plural: "leases", Namespaced: true}
}

// get returns nil if there is no such Lease.
func (c client) get(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	lease, err := c.do(ctx, http.MethodGet, name, "", nil)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return lease, err
}

func (c client) list(ctx context.Context, selector string) (map[string]*coordinationv1.Lease, error) {
	found := map[string]*coordinationv1.Lease{}
	selection := wire.Selection{Resource: leases(), Namespace: c.namespace, Labels: selector, Format: wire.Format{Protobuf: true}}
	_, err := c.wire.List(ctx, selection, func(obj wire.Object) error {
		lease := &coordinationv1.Lease{}
		err := obj.Decode(leases().Kind, lease)
		found[lease.Name] = lease
		return err
	})
	return found, err
}

// save creates lease, or replaces the version that it was read at. Its UID keeps
// the server from creating it again if it has been deleted.
func (c client) save(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	lease.SetGroupVersionKind(leases().Kind)
	if lease.ResourceVersion == "" {
		return c.do(ctx, http.MethodPost, "", runtime.ContentTypeJSON, lease)
	}
	return c.do(ctx, http.MethodPut, lease.Name, runtime.ContentTypeJSON, lease)
}

// renewShared renews a Lease that several replicas hold under one identity. It
// tests the holder and not the version, so that they do not conflict.
// The duration only grows, since each holder's deadline rests on the one that it saw.
func (c client) renewShared(ctx context.Context, lease *coordinationv1.Lease, duration time.Duration) (*coordinationv1.Lease, error) {
	patch := []map[string]any{
		{"op": "test", "path": "/spec/holderIdentity", "value": holderOf(lease)},
		{"op": "add", "path": "/spec/renewTime", "value": metav1.NowMicro()},
	}
	if stored, ours := lease.Spec.LeaseDurationSeconds, int32(duration/time.Second); stored != nil && *stored < ours {
		const path = "/spec/leaseDurationSeconds"
		patch = append(patch, map[string]any{"op": "test", "path": path, "value": *stored}, map[string]any{"op": "replace", "path": path, "value": ours})
	}
	return c.do(ctx, http.MethodPatch, lease.Name, string(types.JSONPatchType), patch)
}

func (c client) delete(ctx context.Context, lease *coordinationv1.Lease) error {
	_, err := c.do(ctx, http.MethodDelete, lease.Name, runtime.ContentTypeJSON, metav1.DeleteOptions{
		TypeMeta:      metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions: &metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion},
	})
	return err
}

func (c client) do(ctx context.Context, method, name, contentType string, body any) (_ *coordinationv1.Lease, err error) {
	req := wire.Request{Method: method, Resource: leases(), Namespace: c.namespace, Name: name, ContentType: contentType, Format: wire.Format{Protobuf: true}}
	if body != nil {
		if req.Body, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	reply, err := c.wire.Do(ctx, req)
	if err != nil || reply.Status != nil {
		return nil, err
	}
	lease := &coordinationv1.Lease{}
	return lease, reply.Object.Decode(leases().Kind, lease)
}
