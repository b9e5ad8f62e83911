package registry

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// maxStoredBytes is etcd's default limit.
const maxStoredBytes = 1536 << 10

// save stores obj, which it may change, and returns it as a read now would.
// If nothing differs from what is stored, there is no new resourceVersion and no event.
func (r *Registry) save(w Write, obj kinds.Object) (kinds.Object, error) {
	var defined []*kinds.Kind
	crd, isCRD := obj.(*apiextensionsv1.CustomResourceDefinition)
	if isCRD {
		var err error
		if defined, err = r.establish(w.Kind, crd); err != nil {
			return nil, err
		}
	}
	version := obj.GetResourceVersion()
	obj.SetResourceVersion("")
	stored, data, err := w.Kind.Store(obj)
	if err != nil {
		return nil, err
	}
	switch old := r.record(w.Kind, KeyOf(obj)); {
	case w.DryRun:
		stored.SetResourceVersion(version)
	case old != nil && bytes.Equal(old.data, data):
		stored = old.object
	case len(data) > maxStoredBytes:
		return nil, errors.New("etcdserver: request is too large")
	default:
		change := Change{Type: watch.Added, Object: stored}
		if old != nil {
			change.Type, change.previous = watch.Modified, old.object
		} else {
			r.identities.retire(w.Kind, stored)
		}
		if defined != nil {
			r.define(crd, defined)
		}
		r.commit(w, change, data)
	}
	return w.Kind.View(stored)
}

// remove deletes an object, and returns it with the deletion's resourceVersion.
func (r *Registry) remove(w Write) (kinds.Object, error) {
	last := r.Stored(w.Kind, w.Key)
	if !w.DryRun {
		change := Change{Type: watch.Deleted, Object: kinds.Copy(last), previous: last}
		if crd, ok := last.(*apiextensionsv1.CustomResourceDefinition); ok && isEstablished(crd) {
			r.define(crd, nil)
		}
		r.commit(w, change, nil)
		last = change.Object
	}
	return w.Kind.View(last)
}

func (r *Registry) commit(w Write, c Change, data []byte) {
	c.Manager, c.Subresource, c.at = w.Manager, w.Subresource, time.Now()

	r.mu.Lock()
	r.revision++
	c.revision = r.revision
	c.Object.SetResourceVersion(formatRevision(c.revision))
	t := r.tables[w.Kind.Storage.GroupResource()]
	if c.Type == watch.Deleted {
		delete(t.records, KeyOf(c.Object))
	} else {
		t.records[KeyOf(c.Object)] = &record{c.Object, data}
	}
	t.history = append(t.history, c)
	for len(t.history) > historyLength && c.at.Sub(t.history[0].at) > historyAge {
		t.compacted, t.history = t.history[0].revision, t.history[1:]
	}
	watches := slices.Collect(maps.Keys(t.watches))
	for _, watch := range watches {
		watch.pending = append(watch.pending, c)
	}
	r.mu.Unlock()

	defer func() {
		for _, watch := range watches {
			watch.signal()
		}
	}()
	r.onChange(c)
}

func formatRevision(revision uint64) string { return strconv.FormatUint(revision, 10) }
