package lifecycle

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/pass"
)

// A Registry lets the controllers of one manager know of each other. It must not change once passes run.
//
// Among the controllers of a kind, the main one keeps Ready. Each further one keeps a
// condition of its own. No write by either leaves Ready true while that condition is not.
type Registry struct {
	all []*Lifecycle
}

// Add refuses a controller that would keep the same condition of the same objects as another.
func (r *Registry) Add(l *Lifecycle) error {
	for _, other := range r.keepers(l.Kind) {
		switch {
		case l.Conditions == nil, other.ConditionType != l.ConditionType, l.Manages != nil && other.Manages != nil:
		case l.ConditionType == "":
			return fmt.Errorf("controller %q keeps the Ready condition of each %s, and the two would overwrite each other; give one a ConditionType of its own, or both a Manages function", other.Parent.Controller, l.Kind.Kind)
		default:
			return fmt.Errorf("controller %q has the ConditionType %s too; give this one another", other.Parent.Controller, l.ConditionType)
		}
	}
	l.registry, r.all = r, append(r.all, l)
	return nil
}

// All returns the controllers in the order in which they were added.
func (r *Registry) All() []*Lifecycle { return r.all }

// keepers returns the controllers that keep conditions of kind, in any version.
func (r *Registry) keepers(kind schema.GroupVersionKind) (keepers []*Lifecycle) {
	for _, l := range r.all {
		if l.Conditions != nil && l.Kind.GroupKind() == kind.GroupKind() {
			keepers = append(keepers, l)
		}
	}
	return keepers
}

func (r *Registry) mains(kind schema.GroupVersionKind) []*Lifecycle {
	return slices.DeleteFunc(r.keepers(kind), func(l *Lifecycle) bool { return l.ConditionType != "" })
}

func (r *Registry) kinds() (kinds []schema.GroupVersionKind) {
	for _, l := range r.all {
		if !slices.Contains(kinds, l.Kind) {
			kinds = append(kinds, l.Kind)
		}
	}
	return kinds
}

// awaited returns the conditions that Ready waits for, if a pass that returned result could make it true.
func (l *Lifecycle) awaited(ctx context.Context, p *pass.Pass, result error) (types []string) {
	ready := p.Ready()
	if l.Conditions == nil || l.ConditionType != "" || result != nil && (ready == nil || ready.Status != metav1.ConditionTrue) {
		return nil
	}
	for _, further := range l.registry.keepers(l.Kind) {
		if further.ConditionType != "" && further.mayManage(ctx, p) {
			types = append(types, further.ConditionType)
		}
	}
	return types
}

// mayManage asks Manages in another controller's pass, which then depends on what it reads. In doubt the answer is yes.
func (l *Lifecycle) mayManage(ctx context.Context, p *pass.Pass) bool {
	if l.Manages == nil || p.Stuck() != nil {
		return true
	}
	obj, err := p.Client.Cluster.Cache.Get(ctx, cache.Read{Kind: l.Kind, Like: l.Like}, p.Key)
	if err != nil {
		return true
	}
	managed, err := l.manages(ctx, p, obj.(object.Object))
	return managed || err != nil
}
