package settle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

const maxListedChildren = 100

// An inspector shows a manager to its debug server and its metrics. It changes nothing.
type inspector struct {
	m *Manager
}

func (i inspector) Overview() explain.Overview {
	m := i.m
	m.mu.Lock()
	runners, started := m.runners, m.started
	m.mu.Unlock()
	o := explain.Overview{
		Name: m.opts.Name, Started: started, Now: time.Now(), DryRun: m.opts.DryRun, HotSet: explain.HotSet(m.cache.Hot.Stats()),
		Controllers: []explain.Controller{}, Caches: []explain.Cache{}, Diagnoses: []explain.Diagnosis{},
	}
	if l := m.leadership; l != nil {
		o.Lease = &explain.Lease{Name: l.Name, Identity: l.Identity, Shards: l.Shards, Held: append([]int{}, l.Held()...), Waiting: l.Waiting()}
	}
	for _, r := range runners {
		queue := r.queue.Stats()
		c := explain.Controller{
			Name: r.name, Kind: r.kind.Kind, Workers: r.workers, Running: []explain.Running{},
			Fresh: queue.Fresh, Background: queue.Background, Adds: queue.Adds, Passes: r.passes.Load(),
		}
		for key, since := range queue.Running {
			c.Running = append(c.Running, explain.Running{Object: explain.RefTo(r.kind, key), Seconds: since.Seconds()})
		}
		slices.SortFunc(c.Running, func(a, b explain.Running) int { return cmp.Compare(b.Seconds, a.Seconds) })
		var diagnoses []explain.Diagnosis
		c.Objects, c.Diagnoses, diagnoses = r.journal.Census()
		o.Controllers, o.Diagnoses = append(o.Controllers, c), append(o.Diagnoses, diagnoses...)
	}
	slices.SortStableFunc(o.Diagnoses, func(a, b explain.Diagnosis) int { return a.Since.Compare(b.Since) })
	for _, s := range m.cache.Stats() {
		c := explain.Cache{
			Group: s.Kind.Group, Version: s.Kind.Version, Kind: s.Kind.Kind, Scope: s.Scope.String(),
			Objects: s.Objects, Bytes: s.Bytes, Relists: s.Relists, LastContact: s.LastContact,
		}
		if err := cmp.Or(s.Failure, s.Unreadable); err != nil {
			c.Problem = err.Error()
		}
		o.Caches = append(o.Caches, c)
	}
	return o
}

func (i inspector) Objects(q explain.ObjectQuery) explain.ObjectList {
	all := []explain.Object{}
	for _, r := range slices.SortedFunc(slices.Values(i.m.runners), func(a, b *runner) int { return cmp.Compare(a.name, b.name) }) {
		if q.Controller == "" || q.Controller == r.name {
			all = append(all, r.journal.Objects(q)...)
		}
	}
	rest := all[min(q.Offset, len(all)):]
	return explain.ObjectList{Total: len(all), Objects: rest[:min(q.Limit, len(rest))]}
}

func (i inspector) Stories(ctx context.Context, kind, namespace, name string) (stories []explain.Story, _ error) {
	var known []string
	for _, r := range i.m.runners {
		known = append(known, cmp.Or(r.kind.Kind, r.name))
		if key, ok := r.answersTo(ctx, kind, Key{Namespace: namespace, Name: name}); ok {
			if name == "" && !r.isTask() {
				return nil, fmt.Errorf("%s is a kind; name one of its objects, as %[1]s/NAME", kind)
			}
			stories = append(stories, r.story(key))
		}
	}
	if len(stories) == 0 {
		return nil, fmt.Errorf("%s has no controller or task for %q; its passes show under the object that owns or reads it, so ask about one of: %s", i.m.opts.Name, kind, strings.Join(known, ", "))
	}
	return stories, nil
}

// answersTo reports whether kind names the runner, and returns the key that the asker means.
func (r *runner) answersTo(ctx context.Context, kind string, key Key) (Key, bool) {
	if r.isTask() {
		return Key{}, kind == r.name
	}
	kind = strings.ToLower(kind)
	resource, err := r.m.wire.Resolve(ctx, r.kind)
	if unqualified := strings.TrimSuffix(kind, "."+r.kind.Group); kind != r.name && unqualified != strings.ToLower(r.kind.Kind) && (err != nil || unqualified != resource.Plural) {
		return key, false
	}
	if err == nil && !resource.Namespaced {
		key.Namespace = ""
	} else if err == nil && key.Namespace == "" { // a name that is unique needs none
		var namespaces []string
		r.m.cache.Keys(r.kind, store.Query{}, func(other Key) {
			if other.Name == key.Name {
				namespaces = append(namespaces, other.Namespace)
			}
		})
		if key.Namespace = "default"; len(namespaces) == 1 {
			key.Namespace = namespaces[0]
		}
	}
	return key, true
}

func (r *runner) story(key Key) explain.Story {
	var secrets redact.Values
	for secret := range r.m.cache.Secrets(key.Namespace) {
		secrets.Add(secret)
	}
	s := r.journal.Story(key, secrets.Text)
	switch running, waiting, due := r.queue.Find(key); {
	case running > 0:
		s.Notes = append(s.Notes, fmt.Sprintf("A pass has been running for %v.", running.Round(time.Millisecond)))
		s.Next = explain.Next{Why: "depending on how the present pass ends"}
	case waiting:
		s.Next = explain.Next{Why: "as soon as a worker is free"}
	case !due.IsZero() && (s.Next.At.IsZero() || due.Before(s.Next.At.Add(-time.Second))):
		s.Next = explain.Next{At: due, Why: "after a pause, or at once on a user's edit"}
	}
	if l := r.m.leadership; l != nil && !r.readOnly && !slices.Contains(l.Held(), r.shardOf(key)) {
		standing := l.Standing(r.shardOf(key))
		s.Notes = append(s.Notes, fmt.Sprintf("This replica does not run it. It belongs to the Lease %s, which %s holds; ask there.", standing.Lease, cmp.Or(standing.Holder, "no replica")))
		s.Next = explain.Next{Why: "here only if this replica takes that Lease"}
	}
	if !r.isTask() {
		r.addObjectToStory(&s, key)
	}
	return s
}

func (r *runner) addObjectToStory(s *explain.Story, key Key) {
	stats := r.m.cache.StatsOf(r.kind)
	_, e := r.m.cache.Peek(r.kind, key)
	switch {
	case stats.Unreadable != nil:
		s.Notes = append(s.Notes, fmt.Sprintf("Its kind cannot be read: %v.", stats.Unreadable))
	case e == nil && (stats.Scope.HasSelector() || len(stats.Scope.Namespaces) > 0):
		s.Notes = append(s.Notes, fmt.Sprintf("It does not exist, or is outside the cache (%s).", stats.Scope))
	case e == nil:
		s.Notes = append(s.Notes, "It does not exist.")
	case e.Terminating():
		s.Notes = append(s.Notes, "It is being deleted.")
	case s.Condition == "" && len(s.Passes) > 0 && s.Passes[0].Reason == notManaged:
		s.Notes = append(s.Notes, "The controller's Manages function says that it is not this controller's.")
	}
	if e == nil {
		return
	}
	for _, kind := range r.owns {
		r.m.cache.Keys(kind, store.Query{Owner: e.UID()}, func(child Key) {
			if len(s.Children) == maxListedChildren {
				s.MoreChildren++
			} else {
				s.Children = append(s.Children, explain.RefTo(kind, child))
			}
		})
	}
	s.Dependencies = slices.DeleteFunc(s.Dependencies, func(d explain.Dependency) bool { return slices.Contains(s.Children, d.Object) })
}
