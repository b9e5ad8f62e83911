package cache

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A Write is a request that changes the object at Key.
type Write struct {
	wire.Request
	Key          types.NamespacedName
	DryRun       bool
	Precondition string  // the resourceVersion that the server will check, if any
	Whole        bool    // ask for the reply in JSON, so that it has every field
	Tracker      Tracker // of the pass that writes, if any
}

// returnsObject reports whether requests to subresource return the object itself.
func returnsObject(subresource string) bool {
	switch subresource {
	case "", "status", "finalize", "approval", "ephemeralcontainers", "resize":
		return true
	}
	return false
}

// ReturnsObject reports whether the reply is the object at Key, and not, say, its Scale.
func (w Write) ReturnsObject() bool { return returnsObject(w.Subresource) }

// Write sends w. Once it returns, every read shows w's effect or something newer.
func (c *Cache) Write(ctx context.Context, w Write) (wire.Reply, error) {
	if w.DeletesCollection() {
		return c.deleteCollection(ctx, w)
	}
	gvk := w.Resource.Kind
	if w.ReturnsObject() {
		heldAsJSON := slices.ContainsFunc(c.partitions(gvk, w.Key.Namespace), func(p *partition) bool { return !p.Format.Protobuf })
		w.Format = c.formatOrJSON(gvk, w.Whole || heldAsJSON)
	}
	before := c.held(gvk.GroupKind(), w.Key)
	reply, err := c.Client.Do(ctx, w.Request)
	switch {
	case isUnknownPath(err):
		return reply, c.unservedWrite(w, err)
	case w.DryRun, w.Key.Name == "": // a review, which has no name, is not stored
		return reply, err
	case wire.OutcomeUnknown(err): // it may yet commit, so leave it to the next read to ask
		c.Doubt(gvk.GroupKind(), w.Key)
		return reply, err
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		c.Doubt(gvk.GroupKind(), w.Key)
	case apierrors.IsNotFound(err):
		c.doubtPresence(gvk.GroupKind(), w.Key)
	case err != nil:
		return reply, err
	case w.Method == http.MethodDelete && reply.Status != nil && reply.Status.Details != nil:
		c.deleted(gvk.GroupKind(), w.Key, reply.Status.Details.UID, before)
	case reply.Status != nil || !w.ReturnsObject():
		c.Doubt(gvk.GroupKind(), w.Key)
	default:
		if c.wrote(w, reply, before) != nil {
			c.Doubt(gvk.GroupKind(), w.Key)
		}
	}
	// For a custom resource without that subresource, the server says that the object is missing.
	mayLackSubresource := apierrors.IsNotFound(err) && (w.Subresource == "status" || w.Subresource == "scale")
	for _, p := range c.holding(gvk.GroupKind(), w.Key.Namespace) {
		resolved := p.resolve(ctx, w.Key) == nil // if this fails, the next read asks again
		if resolved && mayLackSubresource && p.stillHolds(w.Key, before) {
			err = c.unservedWrite(w, err)
		}
	}
	return reply, err
}

// isUnknownPath reports whether err is a 404 that is about no object or namespace.
func isUnknownPath(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(refusal) {
		return false
	}
	details := refusal.ErrStatus.Details // which a webhook's denial lacks
	return details != nil && details.Name == "" || apierrors.IsUnexpectedServerError(refusal)
}

// unservedWrite keeps a 404 for w's resource or subresource from reading as an object that has gone.
func (c *Cache) unservedWrite(w Write, notFound error) error {
	gvk := w.Resource.Kind
	if err := c.unserved(gvk, notFound); w.Subresource == "" {
		return err
	}
	return &NoSubresourceError{w.Resource, w.Subresource}
}

// A NoSubresourceError is a write to a subresource that the server does not serve.
type NoSubresourceError struct {
	Resource    wire.Resource
	Subresource string
}

func (e *NoSubresourceError) Error() string {
	gvk := e.Resource.Kind
	return fmt.Sprintf("the server does not serve the %s subresource of %s (%s); check its name, and the kind's CRD if it has one", e.Subresource, gvk.Kind, gvk.GroupVersion())
}

// stillHolds reports whether key's object is one of those held before.
func (p *partition) stillHolds(key types.NamespacedName, before []*store.Entry) bool {
	now, _ := p.store.Get(key)
	return now != nil && slices.ContainsFunc(before, func(e *store.Entry) bool { return e != nil && e.UID() == now.UID() })
}

// Doubt makes the next read that could see key ask the server first.
func (c *Cache) Doubt(gk schema.GroupKind, key types.NamespacedName) {
	for _, p := range c.holding(gk, key.Namespace) {
		p.doubt(key)
	}
}

// doubtPresence is Doubt for the stores that hold a key which the server says is not there.
func (c *Cache) doubtPresence(gk schema.GroupKind, key types.NamespacedName) {
	for _, p := range c.holding(gk, key.Namespace) {
		if e, _ := p.store.Get(key); e != nil {
			p.doubt(key)
		}
	}
}

// wrote takes in a reply that holds the object.
func (c *Cache) wrote(w Write, reply wire.Reply, before []*store.Entry) error {
	gvk := w.Resource.Kind
	m, err := reply.Object.Meta()
	if err != nil {
		return err
	}
	if m.Terminating || w.Method == http.MethodDelete {
		// A reply can show an object that the same request removed.
		var whole metav1.PartialObjectMetadata
		if err := reply.Object.Decode(gvk, &whole); err != nil {
			return err
		}
		grace := whole.DeletionGracePeriodSeconds
		switch {
		case len(whole.Finalizers) > 0 || grace != nil && *grace > 0:
		case m.Terminating && (grace == nil || gvk.GroupKind() == schema.GroupKind{Kind: "Namespace"}): // something other than metadata.finalizers may still hold it
			c.Doubt(gvk.GroupKind(), w.Key)
			return nil
		default:
			c.deleted(gvk.GroupKind(), w.Key, m.UID, before)
			return nil
		}
	}
	if w.Tracker != nil && w.Method != http.MethodDelete { // a pass that deletes goes on to wait for the result
		w.Tracker.Wrote(Written{UID: m.UID, ResourceVersion: m.ResourceVersion, Created: reply.Code == http.StatusCreated, Precondition: w.Precondition})
	}
	return c.learn(gvk, reply.Object, learnOptions{keepBody: w.Tracker != nil})
}

// held returns what each store that could hold key has under it.
func (c *Cache) held(gk schema.GroupKind, key types.NamespacedName) (entries []*store.Entry) {
	for _, p := range c.holding(gk, key.Namespace) {
		e, _ := p.store.Get(key)
		entries = append(entries, e)
	}
	return entries
}

// deleted leaves a tombstone for uid. before is what the stores held before the request.
func (c *Cache) deleted(gk schema.GroupKind, key types.NamespacedName, uid types.UID, before []*store.Entry) {
	parts := c.holding(gk, key.Namespace)
	// A store that had not seen this object may show an earlier one of its name,
	// now or soon. One that started after another had seen it cannot.
	unseen := len(before) != len(parts) || slices.ContainsFunc(before, func(e *store.Entry) bool { return e == nil || e.UID() != uid })
	for _, p := range parts {
		if unseen {
			p.doubt(key)
		}
		if uid != "" {
			p.store.SawDeleted(key, uid)
		}
	}
}

type learnOptions struct {
	// keepBody holds the whole object, if its kind is cached on demand.
	keepBody bool
}

// learn passes an object that the server returned to the stores of its kind.
func (c *Cache) learn(gvk schema.GroupVersionKind, obj wire.Object, opts learnOptions) error {
	m, err := obj.Meta()
	if err != nil {
		return err
	}
	key := keyOf(m)
	for _, p := range c.holding(gvk.GroupKind(), m.Namespace) {
		e, _ := p.store.Get(key)
		known := e != nil && e.UID() == m.UID && e.ResourceVersion() == m.ResourceVersion
		if !known && (p.kind.gvk != gvk || p.Fields != "") { // only the server can convert it, or apply a field selector
			p.doubtUntil(key, m.ResourceVersion)
			continue
		}
		if !known {
			if err := p.place(obj, m); err != nil {
				return err
			}
		}
		if opts.keepBody && p.kind.scope.OnDemand && p.kind.gvk == gvk {
			p.keepBody(obj, m, false)
		}
	}
	return nil
}

// place stores obj, or its absence if the label selector leaves it out.
func (p *partition) place(obj wire.Object, m wire.Meta) error {
	if selector := p.kind.scope.Labels; selector != nil {
		var whole metav1.PartialObjectMetadata
		if err := obj.Decode(p.kind.gvk, &whole); err != nil {
			return err
		}
		if !selector.Matches(labels.Set(whole.Labels)) {
			p.store.SawAbsent(keyOf(m), m.ResourceVersion)
			return nil
		}
	}
	return p.saw(obj)
}
