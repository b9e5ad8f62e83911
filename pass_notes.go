package settle

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// This file keeps a pass's notes on what it read, for Ensure, Prune and diagnoses.
// Reads and writes call these methods also on the nil pass of a Client.

type objectID struct {
	kind schema.GroupKind
	key  Key
}

// A sighting is what a pass knows of an object that it fetched by name, or tried to ensure.
type sighting struct {
	fetched         bool
	resourceVersion string // empty if it was absent
}

// hide keeps obj's values, if it is a Secret, out of what the pass reports.
func (p *Pass) hide(obj runtime.Object) {
	if p != nil {
		p.secrets.Add(obj)
	}
}

// hideInReason masks a reason that is free text. A valid one is part of an API, and stays.
func (p *Pass) hideInReason(reason string) string {
	if masked := p.secrets.Text(reason); masked != reason && !status.IsReason(reason) {
		return masked
	}
	return reason
}

// fetched notes a Get of an object, which is nil if absent.
func (p *Pass) fetched(kind schema.GroupKind, key Key, obj Object) {
	if p == nil {
		return
	}
	p.hide(obj)
	s := sighting{fetched: true}
	if obj != nil {
		s.resourceVersion = obj.GetResourceVersion()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.named[objectID{kind, key}] = s
}

// wrote notes the reply to a write, which is nil if it held no object.
func (p *Pass) wrote(kind schema.GroupKind, key Key, reply Object) {
	if p == nil {
		return
	}
	p.hide(reply)
	p.mu.Lock()
	defer p.mu.Unlock()
	if id := (objectID{kind, key}); p.named[id].fetched {
		p.named[id] = sighting{}
		if reply != nil {
			p.named[id] = sighting{fetched: true, resourceVersion: reply.GetResourceVersion()}
		}
	}
}

// spare keeps id from Prune, and returns what the pass knew of it.
func (p *Pass) spare(id objectID) sighting {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.named[id]
	p.named[id] = s
	return s
}

func (p *Pass) isSpared(id objectID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, spared := p.named[id]
	return spared
}

// failedRead notes that the pass's picture is incomplete, and returns err. kind may be zero.
func (p *Pass) failedRead(kind schema.GroupVersionKind, err error) error {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.readFailure, p.failedKind = err, kind
	}
	return err
}

func (p *Pass) unreadableKind() schema.GroupVersionKind {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failedKind
}

type missingObject struct {
	kind schema.GroupVersionKind
	key  Key
}

// missed notes a Get that found nothing.
func (p *Pass) missed(kind schema.GroupVersionKind, key Key) {
	if p != nil {
		p.fetched(kind.GroupKind(), key, nil)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.missing = missingObject{kind, key}
	}
}

// recordRead puts a read in the pass's trace, if that is kept. A list has no name.
func (p *Pass) recordRead(read cache.Read, key Key, query store.Query, found int, err error) {
	if p == nil || !p.trace.Keeps() {
		return
	}
	d := explain.Dependency{Verb: "get", Object: explain.RefTo(read.Kind, key), Found: found, Untracked: read.Tracker == nil}
	if key.Name == "" {
		d.Verb, d.Query = "list", describeQuery(query)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		d.Error = err.Error()
	}
	p.trace.Read(d)
}

func describeQuery(q store.Query) string {
	var parts []string
	if q.Labels != nil && !q.Labels.Empty() {
		parts = append(parts, "labels "+q.Labels.String())
	}
	if q.Owner != "" {
		parts = append(parts, "owner "+string(q.Owner))
	}
	if q.Index != "" {
		parts = append(parts, "index "+q.Index+"="+q.Value)
	}
	return strings.Join(parts, ", ")
}

func (p *Pass) lastFailedRead() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readFailure
}
