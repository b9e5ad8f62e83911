package children

import (
	"cmp"
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/intent"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/engine/status"
	"github.com/settle-k8s/settle/internal/patch"
)

// The result of a child that is ensured with Once goes in its owner's record. Until it is
// there, a Job or Pod carries a finalizer, so that no TTL or deletion can hide how it ended.
const (
	// maxRuns is how many results are kept of children that passes no longer ask for.
	maxRuns    = 100
	maxFailure = 200
	// resultAnnotation is never stored. It tells Ready the recorded result of a child that may have gone.
	resultAnnotation = owner.Domain + "/result"
	succeeded        = "Succeeded"
)

var (
	jobs = schema.GroupKind{Group: "batch", Kind: "Job"}
	pods = schema.GroupKind{Kind: "Pod"}
)

// runsToEnd reports whether objects of kind finish. One of any other kind is done once it is ready.
func runsToEnd(kind schema.GroupKind) bool { return kind == jobs || kind == pods }

func (s *Set) runFinalizer() string { return owner.OncePrefix + s.Controller }

func (s *Set) holdsRun(child metav1.Object) bool {
	return slices.Contains(child.GetFinalizers(), s.runFinalizer())
}

func (s *Set) releaseRun(ctx context.Context, kind schema.GroupVersionKind, child metav1.Object) error {
	if !s.holdsRun(child) {
		return nil
	}
	_, err := s.editMetadata(ctx, kind, child, func(child metav1.Object) error {
		child.SetFinalizers(without(child.GetFinalizers(), s.runFinalizer()))
		return nil
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// observeRuns looks at each run that is under way, whether or not the pass goes on to ensure it.
func (s *Set) observeRuns(ctx context.Context) error {
	var errs []error
	for _, place := range s.inventory() {
		if kind := place.GroupVersionKind(); place.Once && s.MayOwn(kind) {
			s.eachOwned(ctx, place, func(obj runtime.Object, _ error) bool {
				if held, ok := obj.(metav1.Object); ok && s.holdsRun(held) {
					if obj, err := s.cluster.Cache.Get(ctx, cache.Read{Kind: kind, Like: &unstructured.Unstructured{}}, object.KeyOf(held)); err == nil {
						errs = append(errs, s.observeRun(ctx, kind, obj.(object.Object)))
					}
				}
				return true // Ensure reports a child that cannot be read
			})
		}
	}
	return errors.Join(errs...)
}

// eachOwned yields the cached children in place.
func (s *Set) eachOwned(ctx context.Context, place owner.Place, yield cache.Yield) {
	namespaces := place.Namespaces
	if s == s.home && place.Has(owner.AnyNamespace) {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		read := cache.Read{Kind: place.GroupVersionKind(), Like: &metav1.PartialObjectMetadata{}, Tracker: s.Run}
		s.cluster.Cache.List(ctx, read, store.Query{Namespace: namespace, Owner: s.owner.UID}, yield)
	}
}

// observeRun records the result of child if it has one, and then lets it go.
func (s *Set) observeRun(ctx context.Context, kind schema.GroupVersionKind, child object.Object) error {
	stamp := owner.Stamps(kind.GroupKind(), child)[s.Controller]
	if stamp.Once == "" || stamp.Owner != s.owner.ID() || stamp.Site != s.siteID || child.GetAnnotations()[resultAnnotation] != "" {
		return nil
	}
	ended, failure := ResultOf(kind, child)
	// Deleting a running Pod makes it fail, and that is no result. Only one that has
	// ended gets no grace period. If it is unclear which came first, the failure counts.
	if grace := child.GetDeletionGracePeriodSeconds(); kind.GroupKind() == pods && failure != "" && grace != nil {
		ended = *grace == 0 && s.holdsRun(child)
	}
	if id := stamp.Child.In(s.site.ClusterName()); ended && s.record().Run(id).Intent != stamp.Once {
		run := owner.Run{Child: id, Intent: stamp.Once, Failure: status.Cut(s.Client.Caller.Secrets().Text(failure), maxFailure)}
		if err := s.editRecord(ctx, func(r *owner.Record) { r.AddRun(run) }); err != nil {
			return err
		}
	}
	if ended || child.GetDeletionTimestamp() != nil {
		return s.releaseRun(ctx, kind, child)
	}
	return nil
}

// finishedRun reports whether the intent has had its run, and if so fills the child with the result.
// live may be nil. A child of a kind that does not finish is kept right for as long as it exists.
func (e *ensuring) finishedRun(ctx context.Context, live object.Object) (bool, error) {
	if live != nil {
		if facts, _ := e.claimFacts(e.ref.Kind, live); !facts.sameUID {
			live = nil
		} else if err := e.observeRun(ctx, e.kind, live); err != nil {
			return false, err
		}
	}
	run := e.record().Run(e.recordID())
	if run.Intent != e.run || live != nil && live.GetDeletionTimestamp() == nil && !runsToEnd(e.ref.Kind) {
		return false, nil
	}
	if live == nil || owner.Stamps(e.ref.Kind, live)[e.Controller].Once != e.run {
		content := e.intent.Clone().Object
		if runsToEnd(e.ref.Kind) {
			content["status"] = statusOfRun(e.ref.Kind, run)
		}
		live = object.NewLike(e.child)
		if err := patch.Into(content, live); err != nil {
			return false, err
		}
	}
	annotate(live, resultAnnotation, cmp.Or(run.Failure, succeeded))
	e.skip(live)
	return true, nil
}

func statusOfRun(kind schema.GroupKind, run owner.Run) patch.Object {
	phase, condition, count := corev1.PodSucceeded, batchv1.JobComplete, "succeeded"
	if run.Failure != "" {
		phase, condition, count = corev1.PodFailed, batchv1.JobFailed, "failed"
	}
	if kind == pods {
		return patch.Object{"phase": string(phase), "message": run.Failure}
	}
	return patch.Object{count: int64(1), "conditions": []any{patch.Object{"type": string(condition), "status": "True", "message": run.Failure}}}
}

// ranAnother reports whether the child has finished, and ran something other than this intent.
func (e *ensuring) ranAnother(c *change) bool {
	if ended, _ := ResultOf(e.kind, c.live); !ended || !runsToEnd(e.ref.Kind) {
		return false
	}
	if ran := c.Stamps[e.Controller].Once; ran != "" {
		return ran != e.run
	}
	// It was ensured without Once, so only its fields can tell.
	return slices.ContainsFunc(slices.Concat(c.Differs, c.Unwanted), (*intent.Field).InSpec)
}

// trimRuns bounds the record, by dropping the oldest results that the pass did not ask for.
func (s *Set) trimRuns(ctx context.Context, wanted map[owner.ID]bool) error {
	unwanted := func(run owner.Run) bool { return !wanted[run.Child] }
	excess := len(slices.DeleteFunc(slices.Clone(s.record().Runs), func(run owner.Run) bool { return !unwanted(run) })) - maxRuns
	if excess <= 0 {
		return nil
	}
	return s.editRecord(ctx, func(r *owner.Record) {
		left := excess
		r.Runs = slices.DeleteFunc(r.Runs, func(run owner.Run) bool {
			drop := left > 0 && unwanted(run)
			if drop {
				left--
			}
			return drop
		})
	})
}
