package pass

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// lookupTimeout bounds the request that a diagnosis makes.
const lookupTimeout = 30 * time.Second

// Diagnose opens a diagnosis of the pass's key.
func (p *Pass) Diagnose(f explain.Finding) {
	f.Message = p.secrets.Text(f.Message)
	p.Controller.Journal.Diagnose(p.Target(), f)
}

// Finish closes the record of the pass, and opens and closes the diagnoses of loops.
func (p *Pass) Finish(e explain.Ending) {
	p.Trace.End(e)
	found, over := p.Brake.End(e.Verdict.State, e.Counted)
	for _, f := range over {
		p.Controller.Journal.Resolve(p.Key, f.Problem, f.About)
	}
	for _, f := range found {
		p.Diagnose(f)
	}
}

// Review looks at a pass that has ended in v for reasons why its key might never run again.
func (p *Pass) Review(ctx context.Context, v outcome.Verdict) {
	p.mu.Lock()
	failed, missing := p.failed, p.missing
	p.mu.Unlock()
	if p.stuck != nil {
		p.Diagnose(explain.Finding{
			Problem: explain.StuckPass,
			Message: "a pass ignores its context, which has ended, so this key cannot run again",
			Fix:     "pass ctx to whatever blocks; the goroutine profile at --pprof-bind-address shows where it is",
		})
	}
	if outside, ok := errors.AsType[*cache.ScopeError](failed.err); ok {
		p.Diagnose(explain.Finding{
			Problem: explain.ChangeIgnored, UntilNextPass: true, About: explain.Ref{Kind: outside.Kind, Namespace: outside.Namespace},
			Message: fmt.Sprintf("it reads a %s in namespace %s, which is not cached, so changes there wake nothing", outside.Kind, outside.Namespace),
			Fix:     "add the namespace to Options.Namespaces, make it match Options.NamespaceSelector, or add it to the kind's entry in Options.Kinds",
		})
	}
	if v.State == outcome.Blocked && p.isHidden(ctx, missing) {
		hidden := explain.RefTo(missing.kind, missing.key)
		p.Diagnose(explain.Finding{
			Problem: explain.ChangeIgnored, UntilNextPass: true, About: hidden,
			Message: fmt.Sprintf("it waits for %s, which exists, but not in the cache (%s), so changes to it wake nothing", hidden, p.Client.Cluster.Cache.Scope(missing.kind.GroupKind())),
			Fix:     "make the object match, or widen the kind's selectors in Options.Kinds",
		})
	}
	if apierrors.IsForbidden(failed.err) {
		p.Controller.DiagnoseForbidden(failed.kind, p.Target())
	}
}

// isHidden reports whether the object that a get did not find exists, and a selector keeps it from the cache.
func (p *Pass) isHidden(ctx context.Context, missing failedRead) bool {
	objects := p.Client.Cluster.Cache
	if missing.key.Name == "" || !objects.Scope(missing.kind.GroupKind()).HasSelector() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	read := cache.Read{Kind: missing.kind, Like: &metav1.PartialObjectMetadata{}, Live: true}
	if _, err := objects.Get(ctx, read, missing.key); err != nil {
		return false
	}
	read.Live = false
	_, err := objects.Get(ctx, read, missing.key) // it may have only just appeared
	return apierrors.IsNotFound(err)
}

// DiagnoseForbidden opens one diagnosis for the kind if it cannot be watched, however
// many keys that affects. Its Event goes to target.
func (c *Controller) DiagnoseForbidden(kind schema.GroupVersionKind, target explain.Target) {
	if err := c.Operator.Cluster.Cache.StatsOf(kind).Unreadable; apierrors.IsForbidden(err) {
		c.Journal.Diagnose(explain.Target{}, explain.Finding{
			Problem: explain.ChangeIgnored, About: explain.RefTo(kind, object.Key{}), EventTarget: target,
			Message: fmt.Sprintf("changes to any %s wake nothing, since the kind cannot be watched: %v", kind.Kind, err),
			Fix:     "grant the operator get, list and watch on it",
		})
	}
}
