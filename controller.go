package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/children"
	"github.com/settle-k8s/settle/internal/engine/controller"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/lifecycle"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/primary"
	"github.com/settle-k8s/settle/internal/engine/status"
)

// A Controller keeps the objects of one kind as their specs say. Only Name and
// Reconcile are required.
type Controller[T Object] struct {
	// Name is a DNS label that is unique in the manager. It is stored on children
	// and in the finalizer, so it must not change between releases.
	Name string
	// Kind is set only if T is unstructured or metadata-only.
	Kind schema.GroupVersionKind

	// Reconcile is called for each object at start, and then whenever it, a child,
	// or anything that the last pass read has changed. It never runs twice at once
	// for one object, nor for one that is being deleted. obj is the pass's own
	// copy; its status is saved afterwards if it changed, also after an error.
	//
	// Nil means Ready. See also [Progressing], [Blocked], [Stalled] and [Skip]. A
	// conflict runs the key again at once. Any other error, a panic or a timeout
	// makes it Degraded, and is retried with backoff.
	Reconcile func(ctx context.Context, p *Pass, obj T) error
	// Finalize cleans up outside the cluster. If it is set, each object gets a
	// finalizer before its first Reconcile, and keeps it until Finalize returns nil
	// with no recheck pending. It can be called again after it has succeeded.
	Finalize func(ctx context.Context, p *Pass, obj T) error
	// Gone is called when an object has left the cache, and again while it fails.
	// It is for dropping state in this process, so every replica calls it. Unlike
	// Finalize, it misses deletions that happen while the manager is not running.
	Gone func(ctx context.Context, key Key) error
	// Manages says whether obj is this controller's, for a kind that several share.
	// If not, obj gets no finalizer, no status and no Reconcile; one that was
	// managed before is finalized and released. What it reads is tracked.
	Manages func(ctx context.Context, r Reader, obj T) (bool, error)
	// Conditions points at obj's conditions. If it is set, the runtime keeps Ready,
	// Progressing, Blocked, Stalled and Degraded there, beside any of yours, sets
	// status.observedGeneration, and emits an Event on each transition. For an
	// unstructured T, return nil: the runtime uses status.conditions.
	Conditions func(obj T) *[]metav1.Condition
	// ConditionType is for a further controller of a kind whose main controller keeps
	// Ready. It keeps this one condition instead, such as "BackedUp", and Ready waits
	// until that is True for the object's generation. It needs Conditions.
	ConditionType string

	// Owns holds an empty object of each kind of child, such as &corev1.Service{}.
	// These kinds are watched, and are what Ensure, Own and Prune accept.
	Owns []Object
	// OwnsAny makes them accept every kind, for children that come from a chart or a
	// template. A kind is watched from its first Ensure. The owner records the kinds
	// that it has, so they are pruned and collected after a restart too.
	OwnsAny bool
	// Filter says whether a change to the object itself earns a pass; see
	// [GenerationChanged]. Its creation, its deletion and a new generation always do.
	Filter func(before, after T) bool
	// Watches wake keys on changes that their passes did not read.
	Watches []Watcher

	// Workers is how many passes run at once. If zero, it is 4.
	Workers int
	// Timeout ends the context of a pass. If zero, it is 2 minutes.
	Timeout time.Duration
	// MaxBackoff is the longest wait between failed passes. If zero, it is 20 s.
	MaxBackoff time.Duration
	// Resync runs each object at least this often. If zero, it does not.
	Resync time.Duration

	// Finalizer names the finalizer, so that an existing operator can keep its own.
	// If empty, it is MANAGER.settle-k8s.github.io/CONTROLLER.
	Finalizer string
	// FieldManager is who Ensure applies as. If empty, it is MANAGER/CONTROLLER.
	FieldManager string
	// FormerFieldManagers wrote the children before this controller did. Ensure
	// takes their fields over, once for each child, and so removes those that it does not set.
	FormerFieldManagers []string
}

// Register adds a controller to m. Call it before Run.
func Register[T Object](m *Manager, c Controller[T]) error {
	if err := c.register(m); err != nil {
		return fmt.Errorf("controller %q: %w", c.Name, err)
	}
	return nil
}

func (c Controller[T]) register(m *Manager) error {
	if err := cmp.Or(c.check(), checkName("its Name", c.Name)); err != nil {
		return err
	}
	home := m.engine.Cluster
	kind, err := home.Kinds.OfType(reflect.TypeFor[T](), c.Kind, "Controller.Kind")
	if err != nil {
		return err
	}
	if _, err := home.WatchedKind(reflect.TypeFor[T](), c.Kind, "Controller.Kind"); err != nil && c.Filter != nil {
		return fmt.Errorf("in Filter: %w", err)
	}
	parent, err := c.parent(m)
	if err != nil {
		return err
	}
	watches, err := watchesOf(m, c.Watches, func(w controller.Watch) error {
		if w.Map == nil {
			return errors.New("it has no Map function; set one that returns the keys to wake")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.engine.AddController(controller.Controller{
		Config:    controller.Config{Name: c.Name, Timeout: c.Timeout, MaxBackoff: c.MaxBackoff, Watches: watches},
		Lifecycle: c.lifecycle(kind, parent), Workers: c.Workers, Filter: filterOf(c.Filter),
	})
}

func (c Controller[T]) parent(m *Manager) (*children.Parent, error) {
	operator := m.engine.Name
	record := operator + "." + owner.Domain + "/" + c.Name
	p := &children.Parent{
		Manager: intent.Manager{Controller: c.Name, FieldManager: cmp.Or(c.FieldManager, operator+"/"+c.Name)}, Former: slices.Clone(c.FormerFieldManagers),
		Operator: operator, Names: primary.Names{Finalizer: cmp.Or(c.Finalizer, record), Record: record}, OwnsAny: c.OwnsAny,
	}
	for i, child := range c.Owns {
		kind, err := m.engine.Cluster.Kinds.Of(child)
		if err != nil {
			return nil, fmt.Errorf("in Owns[%d]: %w", i, err)
		}
		if slices.ContainsFunc(p.Owns, func(other schema.GroupVersionKind) bool { return other.GroupKind() == kind.GroupKind() }) {
			return nil, fmt.Errorf("%s is in Owns twice; list it once, in the version that you write", kind.Kind)
		}
		p.Owns = append(p.Owns, kind)
	}
	return p, nil
}

// lifecycle returns c's functions as the engine calls them, with objects that are of type T.
func (c Controller[T]) lifecycle(kind schema.GroupVersionKind, parent *children.Parent) *lifecycle.Lifecycle {
	l := &lifecycle.Lifecycle{Kind: kind, Like: *new(T), Parent: parent, Gone: c.Gone, ConditionType: c.ConditionType, Resync: c.Resync}
	l.Reconcile = func(ctx context.Context, p *pass.Pass, obj object.Object) error {
		return c.Reconcile(ctx, newPass(p.Home), obj.(T))
	}
	if c.Finalize != nil {
		l.Finalize = func(ctx context.Context, p *pass.Pass, obj object.Object) error {
			return c.Finalize(ctx, newPass(p.Home), obj.(T))
		}
	}
	if c.Manages != nil {
		l.Manages = func(ctx context.Context, p *pass.Pass, obj object.Object) (bool, error) {
			return c.Manages(ctx, newPass(p.Home), obj.(T))
		}
	}
	if c.Conditions != nil {
		l.Conditions = func(obj object.Object) *[]metav1.Condition { return c.Conditions(obj.(T)) }
	}
	return l
}

func (c Controller[T]) check() error {
	var like T
	switch {
	case c.Reconcile == nil:
		return errors.New("it has no Reconcile function; set one")
	case c.Workers < 0 || c.Resync < 0:
		return errors.New("its Workers and Resync cannot be negative; leave them zero for the defaults")
	case c.Conditions != nil && cache.IsMetadata(like):
		return errors.New("a metadata-only object has no status; remove Conditions, or use a whole type")
	case c.ConditionType != "" && c.Conditions == nil:
		return errors.New("it has a ConditionType, and nowhere to keep it; set Conditions too")
	case c.ConditionType != "" && status.CheckType(c.ConditionType) != nil:
		return fmt.Errorf("in ConditionType: %w", status.CheckType(c.ConditionType))
	case c.Finalizer != "" && len(validation.IsQualifiedName(c.Finalizer)) > 0:
		return fmt.Errorf("%q cannot be a finalizer; use a name such as \"example.com/cleanup\": %s", c.Finalizer, strings.Join(validation.IsQualifiedName(c.Finalizer), "; "))
	}
	return metavalidation.ValidateFieldManager(c.FieldManager, field.NewPath("FieldManager")).ToAggregate()
}
