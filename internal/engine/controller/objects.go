package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/lifecycle"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/pass"
	"github.com/settle-k8s/settle/internal/engine/track"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

const (
	defaultWorkers    = 4
	maxListedChildren = 100
)

// A Controller reconciles the objects of one kind.
type Controller struct {
	Config
	Lifecycle *lifecycle.Lifecycle
	Workers   int // if zero, the default
	// Filter, if set, says whether a change to a key's own object earns a pass.
	Filter Filter
}

// NewController returns a runner for c, and connects c's lifecycle to it.
func NewController(shared Shared, c Controller) (*Runner, error) {
	r, err := newRunner(shared, c.Config, c.Lifecycle.Kind)
	if err != nil {
		return nil, err
	}
	l := c.Lifecycle
	r.job, r.pool = objectsJob{r, l}, newPool(r.queue, cmp.Or(c.Workers, defaultWorkers))
	l.Wake, l.Parent.Skipped = r.Wake, func() { r.metrics.SkippedWrites.Inc() }
	if c.Filter != nil {
		r.filter, r.tracker.Filtered = r.newSelfMapper(l.Like, c.Filter), true
	}
	r.home.Cache.Expect(r.Kind, l.Like)
	return r, nil
}

// An objectsJob has a key for each object of a kind.
type objectsJob struct {
	runner    *Runner
	lifecycle *lifecycle.Lifecycle
}

func (o objectsJob) run(ctx context.Context, p *pass.Pass) outcome.Verdict {
	return o.lifecycle.Run(ctx, p)
}

// leave calls Gone if it is due, since this replica may have run the key earlier.
func (o objectsJob) leave(ctx context.Context, key object.Key, guard func(context.Context, func() error) error) error {
	o.lifecycle.ForgetStray(key)
	return o.lifecycle.CallGone(ctx, key, guard)
}

// start leaves it to the first list to queue the keys that are in the cache.
func (o objectsJob) start(ctx context.Context, group *WorkerGroup) {
	if o.lifecycle.MayHaveStrays(o.runner.home.Cache) {
		group.Go("", func() { o.searchForStrays(ctx) })
	}
}

func (objectsJob) keyOf(key object.Key) object.Key { return key }
func (o objectsJob) shardOf(key object.Key) int    { return o.runner.elector.ShardOf(key) }

func (o objectsJob) keys(visit func(object.Key)) {
	o.runner.home.Cache.Keys(o.runner.Kind, store.Query{}, visit)
}

func (o objectsJob) kinds() []schema.GroupVersionKind {
	return append(slices.Clone(o.lifecycle.Parent.Owns), o.runner.Kind)
}

func (o objectsJob) observe(c cache.Change) (links track.Link) {
	r, parent := o.runner, o.lifecycle.Parent
	if c.Cache != r.home.Cache {
		return 0
	}
	if c.Kind == r.Kind {
		links |= track.Self
		o.lifecycle.Observe(c)
	}
	if parent.MayOwn(c.Kind) {
		links |= track.Child
		if kind, key := parent.Observe(c, r.tracker.Knows).Split(); kind == r.Kind.GroupKind() && (key.Namespace == "" || r.home.Cache.Scope(kind).Includes(key.Namespace)) {
			r.add(key, explain.WhyChild, c)
		}
	}
	return links
}

func (o objectsJob) describe(key object.Key) string {
	return fmt.Sprintf("the pass of controller %s for %s", o.runner.Name, object.KeyText(key))
}

func (o objectsJob) targetAt(key object.Key) explain.Target {
	s := explain.Target{Key: key}
	if _, e := o.runner.home.Cache.Peek(o.runner.Kind, key); e != nil {
		s.UID = e.UID()
	}
	return s
}

func (o objectsJob) answersTo(ctx context.Context, kind string, key object.Key) (object.Key, bool, error) {
	r, asked := o.runner, strings.ToLower(kind)
	resource, err := r.home.Wire.Resolve(ctx, r.Kind)
	unqualified := strings.TrimSuffix(asked, "."+r.Kind.Group)
	switch {
	case asked != r.Name && unqualified != strings.ToLower(r.Kind.Kind) && (err != nil || unqualified != resource.Plural):
		return key, false, nil
	case key.Name == "":
		return key, false, fmt.Errorf("%s is a kind; name one of its objects, as %[1]s/NAME", kind)
	case err == nil && !resource.Namespaced:
		key.Namespace = ""
	case err == nil && key.Namespace == "": // a name that is unique needs none
		var namespaces []string
		o.keys(func(other object.Key) {
			if other.Name == key.Name {
				namespaces = append(namespaces, other.Namespace)
			}
		})
		if key.Namespace = "default"; len(namespaces) == 1 {
			key.Namespace = namespaces[0]
		}
	}
	return key, true, nil
}

func (o objectsJob) addToStory(s *explain.Story, key object.Key) {
	objects, parent := o.runner.home.Cache, o.lifecycle.Parent
	stats := objects.StatsOf(o.runner.Kind)
	_, e := objects.Peek(o.runner.Kind, key)
	switch {
	case stats.Unreadable != nil:
		s.Notes = append(s.Notes, fmt.Sprintf("Its kind cannot be read: %v.", stats.Unreadable))
	case e == nil && (stats.Scope.HasSelector() || !stats.Scope.IncludesAll()):
		s.Notes = append(s.Notes, fmt.Sprintf("It does not exist, or is outside the cache (%s).", stats.Scope))
	case e == nil:
		s.Notes = append(s.Notes, "It does not exist.")
	case e.Terminating():
		s.Notes = append(s.Notes, "It is being deleted.")
	case s.Condition == "" && len(s.Passes) > 0 && s.Passes[0].Reason == lifecycle.NotManaged:
		s.Notes = append(s.Notes, "The controller's Manages function says that it is not this controller's.")
	}
	if e == nil {
		return
	}
	kinds := parent.Owns
	if parent.OwnsAny {
		kinds = nil
		for _, watched := range objects.Stats() {
			kinds = append(kinds, watched.Kind)
		}
	}
	for _, kind := range kinds {
		objects.Keys(kind, store.Query{Owner: e.UID()}, func(child object.Key) {
			if len(s.Children) == maxListedChildren {
				s.MoreChildren++
			} else {
				s.Children = append(s.Children, explain.RefTo(kind, child))
			}
		})
	}
	s.Dependencies = slices.DeleteFunc(s.Dependencies, func(d explain.Dependency) bool { return slices.Contains(s.Children, d.Object) })
}
