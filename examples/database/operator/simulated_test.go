package operator_test

import (
	"context"
	"flag"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

var allFaults = flag.Bool("all-faults", false, "try every fault in every Check, which takes minutes")

func simulated() []settletest.Option {
	return []settletest.Option{
		settletest.Manifests("../config/base/crds", "../config/base/rbac.yaml"),
		settletest.ServiceAccount(operatorNamespace, operator.Name),
		settletest.SettleAfter(time.Minute),
	}
}

// check tries a crash at each of the operator's writes, and the other faults given.
func check(t *testing.T, scenario func(*settletest.Run), faults ...settletest.Fault) {
	t.Helper()
	opts := simulated()
	if !*allFaults {
		opts = append(opts, settletest.Faults(append(faults, settletest.Crash)...))
	}
	settletest.Check(t, scenario, opts...)
}

func play(t *testing.T, scenario func(*settletest.Run)) {
	t.Helper()
	settletest.Play(t, scenario, simulated()...)
}

func start(r *settletest.Run) {
	r.Start(func(ctx context.Context, cfg *rest.Config) error {
		mgr, err := operator.New(cfg, settle.Options{Logger: r.Logger(), WebhookAddress: "0"})
		if err != nil {
			return err
		}
		return mgr.Run(ctx)
	})
}

func named(name string) settle.Key { return settle.Key{Namespace: "default", Name: name} }

// create makes the Database "db", which the functions below are about.
func create(r *settletest.Run, spec v1.DatabaseSpec) {
	settletest.Create(r, &v1.Database{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: spec})
}

func edit(r *settletest.Run, change func(*v1.DatabaseSpec)) {
	settletest.Edit(r, named("db"), func(db *v1.Database) { change(&db.Spec) })
}

func statusOf(r *settletest.Run) v1.DatabaseStatus {
	if db := settletest.Get[*v1.Database](r, named("db")); db != nil {
		return db.Status
	}
	return v1.DatabaseStatus{}
}

// await lets the fake clock run until done, which it polls faster than a Job ends.
func await(r *settletest.Run, what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// settleAs settles, and requires a condition to be true for the given reason.
func settleAs(r *settletest.Run, conditionType, reason string) v1.DatabaseStatus {
	r.Settle()
	db := settletest.Get[*v1.Database](r, named("db"))
	if !holds(db, conditionType) || meta.FindStatusCondition(db.Status.Conditions, conditionType).Reason != reason {
		r.Fatalf("want %s for the reason %s, got %+v", conditionType, reason, db.Status.Conditions)
	}
	return db.Status
}

func settleReady(r *settletest.Run) v1.DatabaseStatus { return settleAs(r, "Ready", "Reconciled") }

func want[V comparable](r *settletest.Run, what string, got, want V) {
	if err := harness.Equal(what, got, want); err != nil {
		r.Fatalf("%v", err)
	}
}
