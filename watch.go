package settle

import (
	"context"
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

// A Watcher is a [Watch] of any type.
type Watcher interface {
	relay(*runner) (*relay, error)
}

// A Watch wakes keys when objects of type T change. Most controllers need none,
// since what a pass reads is watched already. Use one together with [Untracked]
// reads to ignore some changes, or for objects that a pass does not read.
type Watch[T Object] struct {
	// Kind is set only if T is unstructured or metadata-only.
	Kind schema.GroupVersionKind
	// Filter says whether an update matters. Creations and deletions always do.
	Filter func(before, after T) bool
	// Map returns the keys to wake for obj. For an update it is called with both
	// versions. If it fails or panics it is retried with backoff, while other
	// objects go on. Two run at a time, each within the controller's Timeout.
	Map func(ctx context.Context, r Reader, obj T) ([]Key, error)
}

// GenerationChanged is a Filter that passes changes to the spec. Combine filters
// in a function of your own.
func GenerationChanged[T Object](before, after T) bool {
	return before.GetGeneration() != after.GetGeneration()
}

// LabelsChanged is a Filter that passes changes to the labels.
func LabelsChanged[T Object](before, after T) bool {
	return !maps.Equal(before.GetLabels(), after.GetLabels())
}

// AnnotationsChanged is a Filter that passes changes to the annotations.
func AnnotationsChanged[T Object](before, after T) bool {
	return !maps.Equal(before.GetAnnotations(), after.GetAnnotations())
}

func (w Watch[T]) relay(r *runner) (*relay, error) {
	kind, err := watchedKind[T](r.m, w.Kind, "Watch.Kind")
	switch {
	case err != nil:
		return nil, err
	case w.Map == nil && !r.isTask():
		return nil, errors.New("it has no Map function; set one that returns the keys to wake")
	case w.Map != nil && r.isTask():
		return nil, errors.New("a task has no keys to map to; remove Map")
	}
	return newRelay(r, kind, explain.WhyWatch, func(ctx context.Context, c relayed, secrets *redact.Values) (keys []Key, err error) {
		versions, err := decodeVersions[T](c.Change, secrets)
		if err == nil && isUpdate(c.Change) && !c.merged && w.Filter != nil && !passes(r, w.Filter, versions, secrets) {
			return nil, nil
		}
		if err != nil { // trying again cannot mend it
			r.log.Warn("A watched object cannot be read", "error", err)
		}
		if w.Map == nil {
			return []Key{{}}, nil
		}
		var errs []error
		for _, obj := range versions {
			more, err := w.Map(ctx, r.m.Client(), obj)
			keys, errs = append(keys, more...), append(errs, err)
		}
		return keys, errors.Join(errs...)
	}), nil
}

// selfFilter returns the relay for Controller.Filter.
func selfFilter[T Object](r *runner, named schema.GroupVersionKind, matters func(before, after T) bool) (*relay, error) {
	kind, err := watchedKind[T](r.m, named, "Controller.Kind")
	return newRelay(r, kind, explain.WhySelf, func(_ context.Context, c relayed, secrets *redact.Values) ([]Key, error) {
		versions, err := decodeVersions[T](c.Change, secrets)
		if err == nil && !c.merged && !passes(r, matters, versions, secrets) {
			r.journal.Ignored(c.New.Key(), c.Change, isEdit(versions[0], versions[1]))
			return nil, nil
		}
		return []Key{c.Entry().Key()}, nil // the pass reports an object that cannot be read
	}), err
}

// passes calls a filter. One that panics lets the change through.
func passes[T Object](r *runner, filter func(before, after T) bool, versions []T, secrets *redact.Values) bool {
	matters := true
	if err := outcome.Recover(func() error { matters = filter(versions[0], versions[1]); return nil }); err != nil {
		r.log.Error("A Filter failed, so the change counts", "object", keyText(KeyOf(versions[1])), redactedError(err, secrets))
	}
	return matters
}

// isEdit reports whether a change that left the generation alone was to what users edit.
func isEdit[T Object](before, after T) bool {
	return LabelsChanged(before, after) || AnnotationsChanged(before, after) || after.GetGeneration() == 0 && status.Same(before, after)
}

func isUpdate(c cache.Change) bool {
	return c.Old != nil && c.New != nil && c.Old.UID() == c.New.UID()
}

// canBeFiltered reports whether a change to a key's own object may go without a pass.
func canBeFiltered(c cache.Change) bool {
	return isUpdate(c) && c.Old.Generation() == c.New.Generation() && !c.New.Terminating()
}

// decodeVersions returns the versions before and after c that exist and can be read.
func decodeVersions[T Object](c cache.Change, secrets *redact.Values) (versions []T, err error) {
	var like T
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
		versions = append(versions, obj.(T))
	}
	return versions, err
}
