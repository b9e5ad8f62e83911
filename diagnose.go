package settle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// This file holds the diagnoses that need the runtime's view. Those that follow
// from a pattern of passes are the journal's own.

// announce gives a diagnosis its log line and Event.
func (m *Manager) announce(d explain.Diagnosis, s explain.Subject) {
	m.opts.Logger.Warn("Diagnosis: "+string(d.Problem), "controller", d.Controller, "object", d.Object.String(), "what", d.Message, "fix", d.Fix)
	if s.UID != "" {
		about := corev1.ObjectReference{APIVersion: s.Kind.GroupVersion().String(), Kind: s.Kind.Kind, Namespace: s.Key.Namespace, Name: s.Key.Name, UID: s.UID}
		m.events.Emit(about, corev1.EventTypeWarning, string(d.Problem), d.Message+". To fix it, "+d.Fix+".")
	}
}

func (p *Pass) asSubject() explain.Subject {
	s := explain.Subject{Key: p.key}
	if p.subject != nil {
		s.UID = p.subject.owner.UID
	}
	return s
}

// diagnose looks at a pass that has ended in v.
func (p *Pass) diagnose(ctx context.Context, v outcome.Verdict) {
	r, found := p.runner, func(f explain.Finding) {
		f.Message = p.secrets.Text(f.Message)
		p.runner.journal.Diagnose(p.asSubject(), f)
	}
	if p.stuck != nil {
		found(explain.Finding{
			Problem: explain.StuckPass,
			Message: "a pass ignores its context, which has ended, so this key cannot run again",
			Fix:     "pass ctx to whatever blocks; the goroutine profile at --pprof-bind-address shows where it is",
		})
	}
	if s := p.subject; s != nil && s.terminating() && !s.released && slices.Contains(s.read.GetFinalizers(), r.finalizer) {
		found(explain.Finding{
			Problem: explain.StuckFinalizer, UntilNextPass: true, At: s.read.GetDeletionTimestamp().Add(2 * r.timeout),
			Message: fmt.Sprintf("it has been terminating since %s, held by %s in metadata.finalizers; the last pass ended %s: %s", s.read.GetDeletionTimestamp().UTC().Format(time.RFC3339), r.finalizer, v.State, v.Message),
			Fix:     "clear what Finalize is waiting for, or clean up by hand and remove that finalizer",
		})
	}
	if outside, ok := errors.AsType[*cache.ScopeError](p.lastFailedRead()); ok {
		found(explain.Finding{
			Problem: explain.ChangeIgnored, UntilNextPass: true, About: explain.Ref{Kind: outside.Kind, Namespace: outside.Namespace},
			Message: fmt.Sprintf("it reads a %s in namespace %s, which is not cached, so changes there wake nothing", outside.Kind, outside.Namespace),
			Fix:     "add the namespace to Options.Namespaces, or to the kind's entry in Options.Kinds",
		})
	}
	if hidden := p.hiddenObject(ctx, v); hidden.Name != "" {
		found(explain.Finding{
			Problem: explain.ChangeIgnored, UntilNextPass: true, About: hidden,
			Message: fmt.Sprintf("it waits for %s, which exists, but not in the cache (%s), so changes to it wake nothing", hidden, p.m.cache.Scope(schema.GroupKind{Group: hidden.Group, Kind: hidden.Kind})),
			Fix:     "make the object match, or widen the kind's selectors in Options.Kinds",
		})
	}
	if apierrors.IsForbidden(p.lastFailedRead()) {
		r.diagnoseForbidden(p.unreadableKind(), p.asSubject())
	}
}

// hiddenObject returns the object that the pass is blocked on, if a selector keeps it from the cache.
func (p *Pass) hiddenObject(ctx context.Context, v outcome.Verdict) explain.Ref {
	p.mu.Lock()
	missing := p.missing
	p.mu.Unlock()
	if v.State != outcome.Blocked || missing.key.Name == "" || !p.m.cache.Scope(missing.kind.GroupKind()).HasSelector() {
		return explain.Ref{}
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	read := cache.Read{Kind: missing.kind, Like: &metav1.PartialObjectMetadata{}, Live: true}
	if _, err := p.m.cache.Get(ctx, read, missing.key); err != nil {
		return explain.Ref{}
	}
	read.Live = false
	if _, err := p.m.cache.Get(ctx, read, missing.key); !apierrors.IsNotFound(err) { // it has only just appeared
		return explain.Ref{}
	}
	return explain.RefTo(missing.kind, missing.key)
}

// watchFailed diagnoses a refused watch for the controllers that have declared its kind.
func (m *Manager) watchFailed(kind schema.GroupVersionKind) {
	for _, r := range m.runners {
		if slices.Contains(r.declaredKinds(), kind) {
			r.diagnoseForbidden(kind, r.anyObject())
		}
	}
}

// diagnoseForbidden opens one diagnosis for the controller, however many keys RBAC leaves deaf.
func (r *runner) diagnoseForbidden(kind schema.GroupVersionKind, witness explain.Subject) {
	if err := r.m.cache.StatsOf(kind).Unreadable; apierrors.IsForbidden(err) {
		r.journal.Diagnose(explain.Subject{}, explain.Finding{
			Problem: explain.ChangeIgnored, About: explain.RefTo(kind, Key{}), Witness: witness,
			Message: fmt.Sprintf("changes to any %s wake nothing, since the kind cannot be watched: %v", kind.Kind, err),
			Fix:     "grant the operator get, list and watch on it",
		})
	}
}

// anyObject returns one of the controller's objects, to carry an Event about all of them.
func (r *runner) anyObject() (s explain.Subject) {
	r.m.cache.Keys(r.kind, store.Query{}, func(key Key) { s.Key = cmp.Or(s.Key, key) })
	return r.subjectAt(s.Key)
}

func (r *runner) subjectAt(key Key) explain.Subject {
	s := explain.Subject{Key: key}
	if _, e := r.m.cache.Peek(r.kind, key); e != nil {
		s.UID = e.UID()
	}
	return s
}

// diagnoseVacancy looks at a key that this replica may not run. That is as it
// should be if another does, and a problem if none has for a while.
func (r *runner) diagnoseVacancy(key Key) {
	l := r.m.leadership
	if standing := l.Standing(r.shardOf(key)); standing.Vacant > l.Duration {
		r.journal.Diagnose(explain.Subject{}, explain.Finding{
			Problem: explain.ChangeIgnored, About: vacancy(), Witness: r.subjectAt(key),
			Message: fmt.Sprintf("changes wake nothing, since no replica is known to hold the Lease %s: %s", standing.Lease, cmp.Or(l.Waiting(), "the replica whose share it is has not taken it")),
			Fix:     "check that each replica may get, list, create, update, patch and delete Leases in namespace " + l.Namespace,
		})
	} else {
		r.journal.Resolve(Key{}, explain.ChangeIgnored, vacancy())
	}
}

func vacancy() explain.Ref { return explain.Ref{Kind: "Lease"} }
