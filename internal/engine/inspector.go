package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/controller"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// An inspector shows an engine to its debug server and its metrics. It changes nothing.
type inspector struct{ *Engine }

func (e inspector) Overview() explain.Overview {
	e.mu.Lock()
	runners, started := e.runners, e.started
	e.mu.Unlock()
	o := explain.Overview{
		Name: e.Name, Started: started, Now: time.Now(), DryRun: e.DryRun, HotSet: explain.HotSet(e.Cluster.Cache.Hot.Stats()),
		Controllers: []explain.Controller{}, Caches: []explain.Cache{}, Diagnoses: []explain.Diagnosis{},
	}
	if l := e.leadership; l != nil {
		o.Lease = &explain.Lease{Name: l.Name, Identity: l.Identity, Shards: l.Shards, Held: append([]int{}, l.Held()...), Waiting: l.Waiting()}
	}
	for _, r := range runners {
		c, diagnoses := r.Summary()
		o.Controllers, o.Diagnoses = append(o.Controllers, c), append(o.Diagnoses, diagnoses...)
	}
	slices.SortStableFunc(o.Diagnoses, func(a, b explain.Diagnosis) int { return a.Since.Compare(b.Since) })
	stats := e.Cluster.Cache.Stats()
	o.Stale = explain.Staleness(stats, o.Now)
	for _, s := range stats {
		c := explain.Cache{
			Group: s.Kind.Group, Version: s.Kind.Version, Kind: s.Kind.Kind, Scope: s.Scope.String(),
			Objects: s.Objects, Bytes: s.Bytes, Relists: s.Relists, LastContact: s.LastContact,
		}
		if err := cmp.Or(s.Failure, s.Unreadable); err != nil {
			c.Problem = err.Error()
			c.Optional = meta.IsNoMatchError(err) && !slices.ContainsFunc(runners, func(r *controller.Runner) bool { return r.Kind == s.Kind })
		}
		if c.Optional { // it has no watch that could grow stale
			c.LastContact = time.Time{}
		}
		o.Caches = append(o.Caches, c)
	}
	return o
}

func (e inspector) Objects(q explain.ObjectQuery) explain.ObjectList {
	all := []explain.Object{}
	for _, r := range slices.SortedFunc(slices.Values(e.runners), func(a, b *controller.Runner) int { return cmp.Compare(a.Name, b.Name) }) {
		if q.Controller == "" || q.Controller == r.Name {
			all = append(all, r.Journal.Objects(q)...)
		}
	}
	rest := all[min(q.Offset, len(all)):]
	return explain.ObjectList{Stale: explain.Staleness(e.Cluster.Cache.Stats(), time.Now()), Total: len(all), Objects: rest[:min(q.Limit, len(rest))]}
}

func (e inspector) Stories(ctx context.Context, kind, namespace, name string) (stories []explain.Story, _ error) {
	var known []string
	for _, r := range e.runners {
		known = append(known, cmp.Or(r.Kind.Kind, r.Name))
		story, ok, err := r.Story(ctx, kind, object.Key{Namespace: namespace, Name: name})
		if err != nil {
			return nil, err
		}
		if ok {
			story.Stale = explain.Staleness(slices.DeleteFunc(e.Cluster.Cache.Stats(), func(s cache.KindStats) bool { return !story.DependsOn(s.Kind) }), story.Now)
			stories = append(stories, story)
		}
	}
	if len(stories) == 0 {
		return nil, fmt.Errorf("%s has no controller or task for %q; its passes show under the object that owns or reads it, so ask about one of: %s", e.Name, kind, strings.Join(known, ", "))
	}
	return stories, nil
}

// announce gives a diagnosis its log line and Event.
func (e *Engine) announce(d explain.Diagnosis, s explain.Target) {
	e.Log.Warn("Diagnosis: "+string(d.Problem), "controller", d.Controller, "object", d.Object.String(), "what", d.Message, "fix", d.Fix)
	if s.UID != "" {
		about := corev1.ObjectReference{APIVersion: s.Kind.GroupVersion().String(), Kind: s.Kind.Kind, Namespace: s.Key.Namespace, Name: s.Key.Name, UID: s.UID}
		e.Events.Emit(about, corev1.EventTypeWarning, string(d.Problem), d.Message+". To fix it, "+d.Fix+".")
	}
}
