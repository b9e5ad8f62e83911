package controller

import (
	"cmp"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/observe/explain"
)

// Failed diagnoses a refused watch of a kind that the runner has declared.
func (r *Runner) Failed(c *cluster.Cluster, kind schema.GroupVersionKind) {
	if c != r.home || !slices.Contains(r.declaredKinds(), kind) {
		return
	}
	var first object.Key // any object will do to carry an Event about all of them
	r.job.keys(func(key object.Key) { first = cmp.Or(first, key) })
	r.DiagnoseForbidden(kind, r.job.subjectAt(first))
}

// resolveForbidden closes the diagnosis of a kind, unless some namespace of it is still forbidden.
func (r *Runner) resolveForbidden(c *cluster.Cluster, kind schema.GroupVersionKind) {
	if c == r.home && !apierrors.IsForbidden(c.Cache.StatsOf(kind).Unreadable) {
		r.Journal.Resolve(object.Key{}, explain.ChangeIgnored, explain.RefTo(kind, object.Key{}))
	}
}

// diagnoseVacancy looks at a key that this replica may not run. That is as it
// should be if another does, and a problem if none has for a while.
func (r *Runner) diagnoseVacancy(key object.Key) {
	e := r.elector
	if standing := e.Standing(r.job.shardOf(key)); standing.Vacant > e.Duration {
		r.Journal.Diagnose(explain.Subject{}, explain.Finding{
			Problem: explain.ChangeIgnored, About: vacancy(), Witness: r.job.subjectAt(key),
			Message: fmt.Sprintf("changes wake nothing, since no replica is known to hold the Lease %s: %s", standing.Lease, cmp.Or(e.Waiting(), "the replica whose share it is has not taken it")),
			Fix:     "check that each replica may get, list, create, update, patch and delete Leases in namespace " + e.Namespace,
		})
	} else {
		r.Journal.Resolve(object.Key{}, explain.ChangeIgnored, vacancy())
	}
}

func vacancy() explain.Ref { return explain.Ref{Kind: "Lease"} }
