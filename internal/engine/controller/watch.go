package controller

import (
	"context"
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// A Filter says whether an update matters.
type Filter func(before, after object.Object) bool

// A Watch wakes keys when objects of a kind change.
type Watch struct {
	Kind   schema.GroupVersionKind
	Like   object.Object // a nil pointer of the Go type that Filter and Map take
	Filter Filter        // may be nil
	// Map returns the keys to wake for obj. If it is nil, the zero key is woken.
	Map func(ctx context.Context, obj object.Object) ([]object.Key, error)
}

func (r *Runner) newWatchMapper(w Watch) *eventMapper {
	r.home.Cache.Expect(w.Kind, w.Like)
	all := &resync{runner: r}
	m := newEventMapper(r, explain.WhyWatch, func(event) { all.request() }, func(ctx context.Context, c event, secrets *redact.Values) (keys []object.Key, err error) {
		versions, err := decodeVersions(c.Change, w.Like, secrets)
		if err == nil && isUpdate(c.Change) && !c.merged && w.Filter != nil && !r.matters(w.Filter, versions, secrets) {
			return nil, nil
		}
		if err != nil { // trying again cannot mend it
			r.Log.Warn("A watched object cannot be read", "error", err)
		}
		if w.Map == nil {
			return []object.Key{{}}, nil
		}
		var errs []error
		for _, obj := range versions {
			more, err := w.Map(ctx, obj)
			keys, errs = append(keys, more...), append(errs, err)
		}
		return keys, errors.Join(errs...)
	})
	m.kind = w.Kind
	return m
}

// newSelfMapper returns the mapper for a controller's Filter.
func (r *Runner) newSelfMapper(like object.Object, filter Filter) *eventMapper {
	unfiltered := func(c event) { r.add(c.Entry().Key(), explain.WhySelf, c.Change) }
	return newEventMapper(r, explain.WhySelf, unfiltered, func(_ context.Context, c event, secrets *redact.Values) ([]object.Key, error) {
		versions, err := decodeVersions(c.Change, like, secrets)
		if err == nil && !c.merged && !r.matters(filter, versions, secrets) {
			r.Journal.Ignored(c.New.Key(), c.Change)
			if isEdit(versions[0], versions[1]) {
				r.diagnoseIgnored(c.Change)
			}
			return nil, nil
		}
		return []object.Key{c.Entry().Key()}, nil // the pass reports an object that cannot be read
	})
}

// matters calls a filter. One that panics lets the change through.
func (r *Runner) matters(filter Filter, versions []object.Object, secrets *redact.Values) bool {
	matters := true
	if err := outcome.Recover(func() error { matters = filter(versions[0], versions[1]); return nil }); err != nil {
		r.Log.Error("A Filter failed, so the change counts", "object", object.KeyText(object.KeyOf(versions[1])), outcome.LogAttr(err, secrets.Text))
	}
	return matters
}

// isEdit reports whether a change that left the generation alone was to what users edit.
func isEdit(before, after object.Object) bool {
	return !maps.Equal(before.GetLabels(), after.GetLabels()) || !maps.Equal(usersAnnotations(before), usersAnnotations(after)) ||
		after.GetGeneration() == 0 && status.Same(before, after)
}

func usersAnnotations(obj object.Object) map[string]string {
	annotations := maps.Clone(obj.GetAnnotations())
	maps.DeleteFunc(annotations, func(key, _ string) bool { return owner.IsReserved(key) })
	return annotations
}

func isUpdate(c cache.Change) bool {
	return c.Old != nil && c.New != nil && c.Old.UID() == c.New.UID()
}

// canBeFiltered reports whether a change to a key's own object may go without a pass.
func canBeFiltered(c cache.Change) bool {
	return isUpdate(c) && c.Old.Generation() == c.New.Generation() && !c.New.Terminating()
}

// decodeVersions returns the versions before and after c that exist and can be read.
func decodeVersions(c cache.Change, like object.Object, secrets *redact.Values) (versions []object.Object, err error) {
	for _, e := range []*store.Entry{c.Old, c.New} {
		if e == nil {
			continue
		}
		obj, decodeErr := c.Store.DecodeCold(e, like)
		if decodeErr != nil {
			err = errors.Join(err, decodeErr)
			continue
		}
		secrets.Add(obj)
		secrets.Public(obj.(object.Object))
		versions = append(versions, obj.(object.Object))
	}
	return versions, err
}
