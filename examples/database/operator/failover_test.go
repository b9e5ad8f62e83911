package operator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/settletest"
)

func variable(pod *corev1.Pod, name string) string {
	env := pod.Spec.Containers[0].Env
	return env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name })].Value
}

// startMembers makes a Ready Database, which must never have two primaries.
func startMembers(r *settletest.Run, spec v1.DatabaseSpec) {
	start(r)
	r.Invariant("at most one Pod was told to be the primary, and the status knows of it", func() error {
		var primaries []string
		for _, pod := range settletest.List[*corev1.Pod](r) {
			if variable(pod, "PRIMARY_MEMBER") == pod.Labels[appsv1.PodIndexLabel] {
				primaries = append(primaries, pod.Name)
			}
		}
		if known := fmt.Sprint("db-", statusOf(r).PrimaryMember); len(primaries) > 0 && !slices.Equal(primaries, []string{known}) {
			return fmt.Errorf("%v were, and the status names %s", primaries, known)
		}
		return nil
	})
	r.Invariant("the members are told only what the status has recorded", func() error {
		sts, status := settletest.Get[*appsv1.StatefulSet](r, named("db")), statusOf(r)
		if sts == nil {
			return nil
		}
		pod := &corev1.Pod{Spec: sts.Spec.Template.Spec}
		primary, term := variable(pod, "PRIMARY_MEMBER"), variable(pod, "PRIMARY_TERM")
		if primary == "none" && status.Failover == nil || primary != "none" && term != fmt.Sprint(status.Term) {
			return fmt.Errorf("they are told of primary %s in term %s", primary, term)
		}
		return nil
	})
	create(r, spec)
	settleReady(r)
}

// wantPrimary requires that the status and every member agree on the primary and the term.
func wantPrimary(r *settletest.Run, member, term int32) {
	status, host := statusOf(r), fmt.Sprintf("db-%d.db.default.svc", member)
	want(r, "status.primary", status.Primary, host)
	want(r, "status.term", status.Term, term)
	for _, pod := range settletest.List[*corev1.Pod](r) {
		want(r, pod.Name+"'s primary", variable(pod, "PRIMARY"), "host="+host)
		want(r, pod.Name+"'s term", variable(pod, "PRIMARY_TERM"), fmt.Sprint(term))
	}
}

func TestFailoverSurvivesFaults(t *testing.T) {
	check(t, func(r *settletest.Run) {
		startMembers(r, v1.DatabaseSpec{Members: 2, FailoverAfterSeconds: 10})
		settletest.FailWorkload[*corev1.Pod](r, named("db-0"))
		settleAs(r, "Progressing", "ChildNotReady")
		wantPrimary(r, 1, 1)
	})
}

func TestPrimaryIsNotScaledAwayBeforeItIsReplaced(t *testing.T) {
	play(t, func(r *settletest.Run) {
		create(r, v1.DatabaseSpec{Members: 2})
		settletest.Edit(r, named("db"), func(db *v1.Database) { db.Status.PrimaryMember, db.Status.Term = 1, 1 })
		start(r)
		settleReady(r)
		r.Invariant("the old primary keeps its volume until the new one has taken over", func() error {
			status := statusOf(r)
			if *settletest.Get[*appsv1.StatefulSet](r, named("db")).Spec.Replicas < 2 && (status.PrimaryMember == 1 || status.Failover != nil) {
				return fmt.Errorf("it was scaled away at %+v", status.Failover)
			}
			return nil
		})
		edit(r, func(spec *v1.DatabaseSpec) { spec.Members = 1 })
		settleReady(r)
		wantPrimary(r, 0, 2)
	})
}

func TestFenceWaitsUntilTheOldPrimaryHasGone(t *testing.T) {
	play(t, func(r *settletest.Run) {
		startMembers(r, v1.DatabaseSpec{Members: 3})
		// A finalizer keeps the Pod as a dead node would.
		settletest.Edit(r, named("db-0"), func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/dead-node"} })
		heal := settletest.FailWorkload[*corev1.Pod](r, named("db-0"))
		want(r, "status.primary", settleAs(r, "Blocked", "FenceUnconfirmed").Primary, "")

		heal()
		settletest.Edit(r, named("db-0"), func(pod *corev1.Pod) { pod.Finalizers = nil })
		settleReady(r)
		wantPrimary(r, 1, 1)
	})
}

func TestShortOutageCausesNoFailover(t *testing.T) {
	play(t, func(r *settletest.Run) {
		startMembers(r, v1.DatabaseSpec{Members: 2})
		heal := settletest.FailWorkload[*corev1.Pod](r, named("db-0"))
		time.Sleep(25 * time.Second) // of the fake clock
		heal()
		settleReady(r)
		wantPrimary(r, 0, 0)
	})
}

func TestBadSettingDoesNotCascade(t *testing.T) {
	play(t, func(r *settletest.Run) {
		r.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: bad}, data: {work_mem: lots}}`)
		startMembers(r, v1.DatabaseSpec{Members: 2})
		heal := settletest.FailWorkload[*corev1.Pod](r, named("db-0"))
		r.Settle()
		heal()
		settleReady(r)

		// The primary is now the last member, so a rollout starts with it.
		settletest.FailWorkload[*appsv1.StatefulSet](r, named("db"))
		edit(r, func(spec *v1.DatabaseSpec) { spec.Config = "bad" })
		want(r, "members that serve", settleAs(r, "Progressing", "ChildNotReady").Members, 1)
		wantPrimary(r, 1, 1)
	})
}

func TestLostStatusKeepsThePrimary(t *testing.T) {
	play(t, func(r *settletest.Run) {
		create(r, v1.DatabaseSpec{Members: 2})
		settletest.Edit(r, named("db"), func(db *v1.Database) { db.Status.PrimaryMember, db.Status.Term = 1, 3 })
		start(r)
		settleReady(r)
		settletest.Edit(r, named("db"), func(db *v1.Database) { db.Status = v1.DatabaseStatus{} })
		r.Restart()
		settleReady(r)
		wantPrimary(r, 1, 3)
	})
}
