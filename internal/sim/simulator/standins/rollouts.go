package standins

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// A rollout is one step of one Deployment.
type rollout struct {
	*Controllers
	d       *appsv1.Deployment
	hash    string // of its template
	setKind *kinds.Kind
	latest  *appsv1.ReplicaSet   // nil if there is none for the template
	old     []*appsv1.ReplicaSet // by revision
}

func (c *Controllers) runDeployments() {
	k, deployments := list[*appsv1.Deployment](c, appsv1.GroupName, "deployments")
	for _, d := range deployments {
		r := rollout{Controllers: c, d: d, hash: templateHash(&d.Spec.Template)}
		if r.findSets(); d.DeletionTimestamp == nil {
			r.advance()
			r.findSets()
		}
		change(c, toStatus(k), d, r.report)
	}
}

func (r *rollout) findSets() {
	r.setKind, r.old = controlled[*appsv1.ReplicaSet](r.Controllers, appsv1.GroupName, "replicasets", r.d, r.d.Spec.Selector)
	if i := slices.IndexFunc(r.old, func(set *appsv1.ReplicaSet) bool { return set.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == r.hash }); i >= 0 {
		r.latest = r.old[i]
		r.old = slices.Delete(r.old, i, i+1)
	}
	slices.SortStableFunc(r.old, func(a, b *appsv1.ReplicaSet) int { return revisionNumber(a) - revisionNumber(b) })
}

func revisionNumber(set *appsv1.ReplicaSet) int {
	n, _ := strconv.Atoi(set.Annotations[revisionAnnotation])
	return n
}

// A count adds up ReplicaSets.
type count struct{ wanted, replicas, available, terminating int32 }

func countOf(sets ...*appsv1.ReplicaSet) (c count) {
	for _, set := range sets {
		if set != nil {
			c.wanted += *set.Spec.Replicas
			c.replicas += set.Status.Replicas
			c.available += set.Status.AvailableReplicas
			c.terminating += *cmp.Or(set.Status.TerminatingReplicas, new(int32))
		}
	}
	return c
}

// advance scales the ReplicaSets as far as the strategy now allows.
func (r *rollout) advance() {
	want, fresh, outdated := *r.d.Spec.Replicas, countOf(r.latest), countOf(r.old...)
	surge, unavailable := limits(r.d)
	switch {
	case r.d.Spec.Paused:
		r.scalePaused()
	case r.d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && outdated != count{}:
		for _, set := range r.old {
			r.scale(set, 0)
		}
	default:
		size := min(want, max(fresh.wanted, want+surge-outdated.wanted))
		r.ensureLatest(size)
		r.shrinkOld(outdated.wanted + min(fresh.available, size) - (want - unavailable))
		for _, set := range r.old[:max(0, len(r.old)-int(max(0, *r.d.Spec.RevisionHistoryLimit)))] {
			if outdated == (count{}) {
				r.remove(r.setKind, set, metav1.DeletePropagationBackground)
			}
		}
	}
}

// scalePaused follows a change of size, unless the pause came in the middle of a rollout.
func (r *rollout) scalePaused() {
	sets := slices.DeleteFunc(append(slices.Clone(r.old), r.latest), func(set *appsv1.ReplicaSet) bool { return set == nil })
	switch active := slices.DeleteFunc(slices.Clone(sets), func(set *appsv1.ReplicaSet) bool { return *set.Spec.Replicas == 0 }); {
	case len(active) == 1:
		r.scale(active[0], *r.d.Spec.Replicas)
	case len(active) == 0 && len(sets) > 0:
		r.scale(sets[len(sets)-1], *r.d.Spec.Replicas)
	}
}

// shrinkOld takes up to spare replicas from the old ReplicaSets, first those that are not available.
func (r *rollout) shrinkOld(spare int32) {
	cuts := make([]int32, len(r.old))
	for _, onlyUnavailable := range []bool{true, false} {
		for i, set := range r.old {
			most := *set.Spec.Replicas - cuts[i]
			if onlyUnavailable {
				most -= set.Status.AvailableReplicas
			}
			cut := max(0, min(spare, most))
			cuts[i], spare = cuts[i]+cut, spare-cut
		}
	}
	for i, set := range r.old {
		r.scale(set, *set.Spec.Replicas-cuts[i])
	}
}

func (r *rollout) scale(set *appsv1.ReplicaSet, size int32) {
	if *set.Spec.Replicas != size {
		change(r.Controllers, toObject(r.setKind), set, func(set *appsv1.ReplicaSet) { set.Spec.Replicas = &size })
	}
}

// ensureLatest gives the template a ReplicaSet of that size, with the highest revision.
func (r *rollout) ensureLatest(size int32) {
	next := 1
	if len(r.old) > 0 {
		next += revisionNumber(r.old[len(r.old)-1])
	}
	update := func(set *appsv1.ReplicaSet) {
		revision := max(next, revisionNumber(set))
		set.Spec.Replicas, set.Spec.MinReadySeconds = &size, r.d.Spec.MinReadySeconds
		set.Annotations = labels.Merge(labels.Merge(set.Annotations, r.d.Annotations), labels.Set{revisionAnnotation: strconv.Itoa(revision)})
		delete(set.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	if r.latest != nil {
		change(r.Controllers, toObject(r.setKind), r.latest, update)
		return
	}
	spec, unique := r.d.Spec.DeepCopy(), labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: r.hash}
	set := &appsv1.ReplicaSet{
		ObjectMeta: childOf(r.d, r.setName()),
		Spec:       appsv1.ReplicaSetSpec{Selector: cmp.Or(spec.Selector, &metav1.LabelSelector{}), Template: spec.Template},
	}
	set.Spec.Selector.MatchLabels = labels.Merge(set.Spec.Selector.MatchLabels, unique)
	set.Spec.Template.Labels = labels.Merge(spec.Template.Labels, unique)
	set.Labels = set.Spec.Template.Labels
	update(set)
	_ = r.create(r.setKind, set)
}

func (r *rollout) setName() string {
	const maxName = 253
	return r.d.Name[:min(len(r.d.Name), maxName-1-len(r.hash))] + "-" + r.hash
}

// limits returns how many Pods there may be too many, and too few.
func limits(d *appsv1.Deployment) (surge, unavailable int32) {
	rolling := d.Spec.Strategy.RollingUpdate
	if d.Spec.Strategy.Type != appsv1.RollingUpdateDeploymentStrategyType {
		return 0, 0
	}
	scaled := func(limit *intstr.IntOrString, roundUp bool) int32 {
		n, _ := intstr.GetScaledValueFromIntOrPercent(limit, int(*d.Spec.Replicas), roundUp)
		return int32(max(n, 0))
	}
	if surge, unavailable = scaled(rolling.MaxSurge, true), scaled(rolling.MaxUnavailable, false); surge+unavailable == 0 {
		unavailable = 1
	}
	return surge, unavailable
}
