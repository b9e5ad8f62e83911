package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// Summary returns the state of the runner, and its open diagnoses.
func (r *Runner) Summary() (c explain.Controller, diagnoses []explain.Diagnosis) {
	queue := r.queue.Stats()
	c = explain.Controller{
		Name: r.Name, Kind: r.Kind.Kind, Workers: cap(r.pool.slots), Running: []explain.Running{},
		Fresh: queue.Fresh, Background: queue.Background, Adds: queue.Adds, Passes: r.passes.Load(),
	}
	for key, since := range queue.Running {
		c.Running = append(c.Running, explain.Running{Object: explain.RefTo(r.Kind, key), Seconds: since.Seconds()})
	}
	slices.SortFunc(c.Running, func(a, b explain.Running) int { return cmp.Compare(b.Seconds, a.Seconds) })
	c.Objects, c.Diagnoses, diagnoses = r.Journal.Census()
	return c, diagnoses
}

// Running describes the passes that are under way.
func (r *Runner) Running() (passes []string) {
	for key := range r.queue.Stats().Running {
		passes = append(passes, r.job.describe(key))
	}
	return passes
}

// Stuck returns a number of passes that are certain to have been given up on.
func (r *Runner) Stuck() int {
	return max(len(r.queue.Stats().Running)-cap(r.pool.slots)-int(r.pool.suspended.Load()), 0)
}

// Story tells of the object of kind at key, if kind names the runner or its objects.
func (r *Runner) Story(ctx context.Context, kind string, key object.Key) (_ explain.Story, ok bool, _ error) {
	key, ok, err := r.job.answersTo(ctx, kind, key)
	if !ok {
		return explain.Story{}, false, err
	}
	secrets := r.Operator.Secrets.NewValues()
	secrets.PublicKind(r.Kind)
	secrets.PublicNames(key.Namespace, key.Name)
	for secret := range r.home.Cache.Secrets(key.Namespace) {
		secrets.Add(secret)
	}
	s := r.Journal.Story(key, secrets)
	switch running, waiting, due := r.queue.Find(key); {
	case running > 0:
		s.Notes = append(s.Notes, fmt.Sprintf("A pass has been running for %v.", running.Round(time.Millisecond)))
		s.Next = explain.Next{Why: "depending on how the present pass ends"}
	case waiting:
		s.Next = explain.Next{Why: "as soon as a worker is free"}
	case !due.IsZero() && (s.Next.At.IsZero() || due.Before(s.Next.At.Add(-time.Second))):
		s.Next = explain.Next{At: due, Why: "after a pause, or at once on a user's edit"}
	}
	if cost, pausing := r.pacer.Cost(key); pausing {
		s.Notes = append(s.Notes, fmt.Sprintf("A pass costs about %v of CPU, and there have been many, so changes that keep coming are gathered into fewer passes.", cost.Round(time.Millisecond)))
	}
	if e := r.elector; e != nil && !slices.Contains(e.Held(), r.job.shardOf(key)) {
		standing := e.Standing(r.job.shardOf(key))
		s.Notes = append(s.Notes, fmt.Sprintf("This replica does not run it. It belongs to the Lease %s, which %s holds; ask there.", standing.Lease, cmp.Or(standing.Holder, "no replica")))
		s.Next = explain.Next{Why: "here only if this replica takes that Lease"}
	}
	r.job.addToStory(&s, key)
	return s, true, nil
}
