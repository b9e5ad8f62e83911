package children

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/engine/access"
	"github.com/settle-k8s/settle/internal/engine/owner"
)

// A child's stamp names the site that it was ensured in: a kubeconfig, an identity and the
// cluster that those led to. Only that site's Set deletes it. So a deletion has the rights
// that made the child, and none is made in a cluster that has taken another's name.

// visits are the sites other than home that a pass has asked for.
type visits struct {
	mu      sync.Mutex
	sets    []*Set
	failed  []owner.Target      // once for each failure to reach or read one
	ensured map[owner.ID]string // the ID of the first site that ensured each child
}

func (v *visits) all() []*Set {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.sets)
}

func (v *visits) has(target owner.Target) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Contains(v.failed, target) || slices.ContainsFunc(v.sets, func(s *Set) bool { return s.site.Target == target })
}

func (v *visits) fail(target owner.Target) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.failed = append(v.failed, target)
}

func (v *visits) failures() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.failed)
}

// firstToEnsure returns the site that a child counts for, so that two which share it do not take turns at its stamp.
func (v *visits) firstToEnsure(child owner.ID, site string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	if first, ok := v.ensured[child]; ok {
		return first
	}
	if v.ensured == nil {
		v.ensured = map[owner.ID]string{}
	}
	v.ensured[child] = site
	return site
}

// At returns the owner's children in the cluster that target leads to, which client reads and writes.
func (s *Set) At(client *access.Client, target owner.Target, cluster owner.ClusterID) *Set {
	site := s.record().Site(target, cluster)
	return &Set{family: s.family, Client: client, cluster: client.Cluster, site: site, siteID: site.ID()}
}

// Enter notes that the user has asked for the set's site, and records the runs that have finished there.
func (s *Set) Enter(ctx context.Context) error {
	s.visits.mu.Lock()
	again, failures := slices.Contains(s.visits.sets, s), len(s.visits.failed)
	if !again {
		s.visits.sets = append(s.visits.sets, s)
	}
	s.visits.mu.Unlock()
	if again {
		return nil
	}
	s.notes.mu.Lock()
	s.notes.failuresBefore = failures
	s.notes.mu.Unlock()
	err := s.observeRuns(ctx)
	if err != nil {
		s.noteFailure(schema.GroupVersionKind{}, err)
	}
	return err
}

// A visitError is the failure to reach one target.
type visitError struct {
	target owner.Target
	error
}

func (e *visitError) Unwrap() error { return e.error }

// Unreached notes that the user asked for target in vain, and returns the error to give them.
func (s *Set) Unreached(target owner.Target, err error) error {
	s.visits.fail(target)
	return &visitError{target, err}
}

// awaitKind has the key woken when kind can be read in namespace.
func (s *Set) awaitKind(ctx context.Context, kind schema.GroupVersionKind, namespace string) {
	if s == s.home {
		s.Run.Unreadable(s.cluster.Cache, kind)
		return
	}
	read := cache.Read{Kind: kind, Like: &metav1.PartialObjectMetadata{}, Tracker: s.Run}
	s.cluster.Cache.List(ctx, read, store.Query{Namespace: namespace, Owner: s.owner.UID}, func(runtime.Object, error) bool { return false })
}

// eachSite calls clean with the children in each of sites, which the pass no longer wants. It
// waits for a site that may come back. It gives up on one that cannot, or that the user has
// abandoned, and says what may remain there. optional makes it give up on any that fails.
func (s *Set) eachSite(ctx context.Context, sites []owner.Site, optional bool, clean func(*Set) error) error {
	var errs []error
	for _, site := range sites {
		var why string
		set, err := s.Visit(ctx, site.Target)
		switch {
		case apierrors.IsNotFound(err) && s.isGone(ctx, "Secret", site.Kubeconfig):
			why = "that Secret has gone"
		case err == nil && !set.site.Cluster.Same(site.Cluster):
			why = "that Secret now leads to another cluster"
		case err == nil:
			if err = clean(set); apierrors.IsForbidden(err) && s.hasLostAccount(ctx, site.Target) {
				why = "that ServiceAccount has gone"
			}
		}
		if err != nil && why == "" && ctx.Err() == nil && (optional || s.abandons(site.Target)) {
			why = "they were abandoned"
		}
		switch {
		case why != "":
			s.Warn("ChildrenLeftBehind", fmt.Sprintf("Children may remain in %s, because %s: %s", site.Target, why, site.Inventory))
			errs = append(errs, s.editRecord(ctx, func(r *owner.Record) { r.SetInventory(site, nil) }))
		case err != nil:
			errs = append(errs, fmt.Errorf("deleting the children in %s (to leave them there, set the annotation %s to %q): %w", site.Target, owner.AbandonAnnotation, abandonedAs(site.Target), err))
		}
	}
	return errors.Join(errs...)
}

// abandonedAs returns the name by which the owner's annotation refers to target.
func abandonedAs(target owner.Target) string {
	if target.IsRemote() {
		return string(target.Kubeconfig)
	}
	return string(target.ServiceAccount)
}

func (s *Set) abandons(target owner.Target) bool {
	return slices.ContainsFunc(strings.Split(s.Primary.Read.GetAnnotations()[owner.AbandonAnnotation], ","), func(name string) bool {
		name = strings.TrimSpace(name)
		return name == "*" || name == abandonedAs(target)
	})
}

// hasLostAccount reports whether the target's ServiceAccount is known not to exist.
func (s *Set) hasLostAccount(ctx context.Context, target owner.Target) bool {
	account := target.ServiceAccount
	if target.ServiceAccount = ""; account == "" {
		return false
	}
	in, err := s.Visit(ctx, target)
	return err == nil && in.isGone(ctx, "ServiceAccount", account)
}

// isGone asks the set's server whether the object of a core kind is absent. In doubt it is not.
func (s *Set) isGone(ctx context.Context, kind string, name owner.Name) bool {
	read := cache.Read{Kind: corev1.SchemeGroupVersion.WithKind(kind), Like: &metav1.PartialObjectMetadata{}, Live: true}
	_, err := s.cluster.Cache.Get(ctx, read, name.Key())
	return apierrors.IsNotFound(err)
}
