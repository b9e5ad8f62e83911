package lifecycle

import (
	"context"
	"fmt"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
)

// Observe takes in a change to an object of the controller's kind. It is called under a store's lock.
func (l *Lifecycle) Observe(c cache.Change) {
	l.Parent.ObserveOwner(c)
	if c.New == nil && l.MayHaveStrays(c.Cache) {
		l.suspects.Store(c.Old.Key(), true)
	}
	if l.Gone != nil && c.Old != nil && (c.New == nil || c.New.UID() != c.Old.UID()) {
		l.departed.Store(c.Old.Key(), nil)
	}
}

// CallGone calls Gone through guard, if it is due for key.
func (l *Lifecycle) CallGone(ctx context.Context, key object.Key, guard func(context.Context, func() error) error) error {
	if _, due := l.departed.LoadAndDelete(key); !due {
		return nil
	}
	if err := guard(ctx, func() error { return l.Gone(ctx, key) }); err != nil {
		l.departed.Store(key, nil)
		return fmt.Errorf("in Gone: %w", err)
	}
	return nil
}
