package settle

import (
	"context"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/controller"
)

// A Watcher is a [Watch] of any type.
type Watcher interface {
	watch(*Manager) (controller.Watch, error)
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
	// objects go on. For a version that has gone, that ends after 30 seconds, and
	// every key is woken instead. Calls for different objects run at the same
	// time, each within the controller's Timeout.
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

func (w Watch[T]) watch(m *Manager) (controller.Watch, error) {
	kind, err := m.engine.Cluster.WatchedKind(reflect.TypeFor[T](), w.Kind, "Watch.Kind")
	watch := controller.Watch{Kind: kind, Like: *new(T), Filter: filterOf(w.Filter)}
	if client := m.Client(); w.Map != nil {
		watch.Map = func(ctx context.Context, obj object.Object) ([]Key, error) { return w.Map(ctx, client, obj.(T)) }
	}
	return watch, err
}

func filterOf[T Object](filter func(before, after T) bool) controller.Filter {
	if filter == nil {
		return nil
	}
	return func(before, after object.Object) bool { return filter(before.(T), after.(T)) }
}

// watchesOf returns watchers as the engine takes them, if check accepts each.
func watchesOf(m *Manager, watchers []Watcher, check func(controller.Watch) error) (watches []controller.Watch, _ error) {
	for i, watcher := range watchers {
		if watcher == nil {
			return nil, fmt.Errorf("in Watches[%d]: it is nil; remove it", i)
		}
		w, err := watcher.watch(m)
		if err == nil {
			err = check(w)
		}
		if err != nil {
			return nil, fmt.Errorf("in Watches[%d]: %w", i, err)
		}
		watches = append(watches, w)
	}
	return watches, nil
}
