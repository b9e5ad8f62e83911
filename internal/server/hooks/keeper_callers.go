package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/server/endpoint"
)

// A caller is a webhook configuration or a CRD.
type caller struct {
	*unstructured.Unstructured
	resource  wire.Resource
	endpoints []endpoint.Endpoint
}

// findCallers returns every webhook configuration if the server admits anything, and
// the CRD of each kind that it converts. complete is false while one has no CRD to follow.
func (k *keeper) findCallers(ctx context.Context, follow func(watch)) (callers []caller, complete bool, err error) {
	list := func(w watch) error {
		follow(w)
		resource, err := k.Client.Resolve(ctx, w.kind)
		if err != nil {
			return err
		}
		selection := wire.Selection{Resource: resource}
		if w.key.Name != "" {
			selection.Fields = "metadata.name=" + w.key.Name
		}
		_, err = k.Client.List(ctx, selection, func(raw wire.Object) error {
			obj := &unstructured.Unstructured{}
			err := raw.Decode(w.kind, obj)
			callers = append(callers, caller{obj, resource, endpoint.In(obj)})
			return err
		})
		return err
	}
	if admits := len(k.handlers) > min(len(k.conversions), 1); admits {
		for _, kind := range endpoint.ConfigurationKinds() {
			if err := list(watch{kind: kind}); err != nil {
				return nil, false, err
			}
		}
	}
	complete = true
	for _, c := range k.conversions {
		name, err := k.crdName(ctx, c)
		if meta.IsNoMatchError(err) {
			complete = false
			continue
		}
		if err == nil {
			err = list(watch{endpoint.CRDKind(), types.NamespacedName{Name: name}})
		}
		if err != nil {
			return nil, false, err
		}
	}
	return callers, complete, nil
}

// crdName tries each version, since any of them, the hub too, may be one that is not served.
func (k *keeper) crdName(ctx context.Context, c *converter) (string, error) {
	kinds := []schema.GroupVersionKind{c.hub}
	for version := range c.toHub {
		kinds = append(kinds, c.hub.GroupKind().WithVersion(version))
	}
	for _, kind := range kinds {
		if resource, err := k.Client.Resolve(ctx, kind); !meta.IsNoMatchError(err) {
			return resource.GroupResource().String(), err
		}
	}
	return "", wire.NoSuchKind(c.hub)
}

// direct has c trust the ring, and points its local URLs at this process. It takes
// them from another process only once, so the latest to start has them.
func (k *keeper) direct(ctx context.Context, c caller) error {
	bundle, changes := k.ring.Bundle(), map[string]any{}
	for _, e := range c.endpoints {
		if e.Service != k.service {
			continue
		}
		if !bytes.Equal(e.CABundle, bundle) {
			if len(e.CABundle) > 0 && !k.trustedSince.IsZero() {
				k.overwritten = append(k.overwritten, time.Now())
			}
			changes[e.Pointer+"/caBundle"], k.trustedSince = bundle, time.Time{}
		}
		if e.Local && e.Port != k.listener.port && (e.Port == endpoint.Unserved || !k.claimed.Has(c.GetUID())) {
			changes[e.Pointer+"/url"] = e.LocalURL(k.listener.port)
		}
	}
	if err := k.patch(ctx, c, changes); err != nil {
		return err
	}
	for _, e := range c.endpoints {
		if e.Local && e.Service == k.service {
			k.claimed.Insert(c.GetUID())
		}
	}
	return nil
}

// release gives up the local URLs, so that the API server does not dial a port that another program may get.
func (k *keeper) release() {
	if len(k.claimed) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	callers, _, _ := k.findCallers(ctx, func(watch) {}) // the cluster may have stopped first
	for _, c := range callers {
		changes := map[string]any{}
		for _, e := range c.endpoints {
			if e.Local && e.Service == k.service && e.Port == k.listener.port {
				changes[e.Pointer+"/url"] = e.LocalURL(endpoint.Unserved)
			}
		}
		if err := k.patch(ctx, c, changes); err != nil {
			k.Log.Debug("Cannot release a local webhook", "error", err)
		}
	}
}

// patch sets values by their JSON pointers, provided that c has not changed.
func (k *keeper) patch(ctx context.Context, c caller, values map[string]any) error {
	if len(values) == 0 {
		return nil
	}
	values["/metadata/resourceVersion"] = c.GetResourceVersion()
	var operations []map[string]any
	for pointer, value := range values {
		operations = append(operations, map[string]any{"op": "add", "path": pointer, "value": value})
	}
	body, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	_, err = k.Client.Do(ctx, wire.Request{
		Method: http.MethodPatch, Resource: c.resource, Name: c.GetName(), Query: k.writeQuery(),
		ContentType: string(types.JSONPatchType), Body: body,
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("updating %s %s: %w", c.GetKind(), c.GetName(), err)
	}
	return nil
}

func (k *keeper) writeQuery() url.Values { return url.Values{"fieldManager": {k.FieldManager}} }
