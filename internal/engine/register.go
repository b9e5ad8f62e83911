package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/controller"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// AddController registers c.
func (e *Engine) AddController(c controller.Controller) error {
	r, err := controller.NewController(e.shared(), c)
	if err != nil {
		return err
	}
	return e.add(r, func() error { return e.lifecycles.Add(c.Lifecycle) })
}

// AddTask registers t.
func (e *Engine) AddTask(t controller.Task) error {
	r, err := controller.NewTask(e.shared(), t)
	if err != nil {
		return err
	}
	return e.add(r, func() error { return nil })
}

func (e *Engine) shared() controller.Shared {
	shared := controller.Shared{Operator: e.Operator, Writes: &e.writes, Meter: &e.meter, Tracer: e.config.Tracer}
	if e.leadership != nil {
		shared.Elector = e.leadership.Elector
	}
	return shared
}

// add registers r, unless its name is taken or admit refuses it.
func (e *Engine) add(r *controller.Runner, admit func() error) error {
	return e.BeforeRun(r.Name, func() error {
		if e.runner(r.Name) != nil {
			return fmt.Errorf("a controller or task named %q is already registered; give this one another Name", r.Name)
		}
		if err := admit(); err != nil {
			return err
		}
		r.Attach(e.recorder, e.metrics)
		e.runners = append(e.runners, r)
		e.HasPasses.Store(true)
		return nil
	})
}

// Go has Run call f in a goroutine of its own, on every replica or only while this one leads.
func (e *Engine) Go(name string, f func(context.Context) error, asLeader bool) error {
	if f == nil {
		return fmt.Errorf("background function %q is nil; pass one", name)
	}
	run := f
	if asLeader && e.leadership != nil {
		run = func(ctx context.Context) error { return e.leadership.WhileLeading(ctx, f) }
	}
	return e.BeforeRun(name, func() error {
		e.background = append(e.background, backgroundFunc{name, run})
		return nil
	})
}

// AddIndex files the objects of kind under what values makes of them, as like's Go type.
func (e *Engine) AddIndex(kind schema.GroupVersionKind, like object.Object, name string, values func(object.Object) []string) error {
	f := &indexFunction{values: values}
	index := func(raw wire.Object) (found []string, err error) {
		decoded, err := e.Cluster.Cache.Decode(raw, kind, like)
		if err != nil {
			return nil, err
		}
		obj := decoded.(object.Object)
		key := object.KeyOf(obj)
		if found, err = f.call(obj); errors.Is(err, errIndexHangs) {
			e.Log.Error("An index function hangs", "index", name, "kind", kind.Kind, "object", key.String())
			return nil, fmt.Errorf("the function of index %q: %w", name, err)
		} else if err != nil {
			secrets := e.Secrets.NewValues()
			secrets.Add(obj)
			e.Log.Error("An index function failed", "index", name, "kind", kind.Kind, "object", key.String(), outcome.LogAttr(err, secrets.Text))
			return nil, fmt.Errorf("the function of index %q panicked; see the log", name)
		}
		return slices.Compact(slices.Sorted(slices.Values(found))), nil
	}
	return e.BeforeRun("index "+name, func() error {
		add := func(c *cache.Cache) bool { return c.AddIndex(kind, name, index) }
		if !add(e.Cluster.Cache) {
			return fmt.Errorf("%s already has an index named %q; give this one another Name", kind.Kind, name)
		}
		e.indexes = append(e.indexes, add)
		return nil
	})
}
