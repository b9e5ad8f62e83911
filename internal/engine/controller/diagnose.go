package controller

import (
	"cmp"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/observe/diff"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// ignoredEdits is how many edits in a row a Filter may drop before that looks like a person trying again.
const ignoredEdits = 3

// Failed diagnoses a refused watch of a kind that the runner has declared.
func (r *Runner) Failed(c *cluster.Cluster, kind schema.GroupVersionKind) {
	if c != r.home || !slices.Contains(r.declaredKinds(), kind) {
		return
	}
	var first object.Key // any object will do to carry an Event about all of them
	r.job.keys(func(key object.Key) { first = cmp.Or(first, key) })
	r.DiagnoseForbidden(kind, r.job.targetAt(first))
}

// resolveForbidden closes the diagnosis of a kind, unless some namespace of it is still forbidden.
func (r *Runner) resolveForbidden(c *cluster.Cluster, kind schema.GroupVersionKind) {
	if c == r.home && !apierrors.IsForbidden(c.Cache.StatsOf(kind).Unreadable) {
		r.Journal.Resolve(object.Key{}, explain.ChangeIgnored, explain.RefTo(kind, object.Key{}))
	}
}

// diagnoseIgnored counts an edit to a key's own object that the Filter dropped.
func (r *Runner) diagnoseIgnored(c cache.Change) {
	key := c.New.Key()
	r.mu.Lock()
	count, managed := r.ignored[key]
	if managed {
		r.ignored[key] = count + 1
	}
	r.mu.Unlock()
	if count+1 == ignoredEdits {
		r.Journal.Diagnose(explain.Target{Key: key, UID: c.New.UID()}, explain.Finding{
			Problem: explain.ChangeIgnored, UntilNextPass: true,
			Message: "its Filter has dropped several edits in a row, the latest to " + diff.Paths(diff.Of(c).Fields),
			Fix:     "if the controller depends on that, widen Controller.Filter",
		})
	}
}

// resetIgnored starts the count of dropped edits afresh, or ends it if the key is not managed here.
func (r *Runner) resetIgnored(key object.Key, managed bool) {
	if r.filter == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if managed {
		r.ignored[key] = 0
	} else {
		delete(r.ignored, key)
	}
}

// diagnoseVacancy looks at a key that this replica may not run. That is as it
// should be if another does, and a problem if none has for a while.
func (r *Runner) diagnoseVacancy(key object.Key) {
	e := r.elector
	if standing := e.Standing(r.job.shardOf(key)); standing.Vacant > e.Duration {
		r.Journal.Diagnose(explain.Target{}, explain.Finding{
			Problem: explain.ChangeIgnored, About: vacancy(), EventTarget: r.job.targetAt(key),
			Message: fmt.Sprintf("changes wake nothing, since no replica is known to hold the Lease %s: %s", standing.Lease, cmp.Or(e.Waiting(), "the replica whose share it is has not taken it")),
			Fix:     "check that each replica may get, list, create, update, patch and delete Leases in namespace " + e.Namespace,
		})
	} else {
		r.Journal.Resolve(object.Key{}, explain.ChangeIgnored, vacancy())
	}
}

func vacancy() explain.Ref { return explain.Ref{Kind: "Lease"} }
