package operator_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/settletest"
)

func TestCheck(t *testing.T) {
	key := named("my-prod-db")
	opts := simulated()
	if !*allFaults {
		opts = append(opts, settletest.Faults(settletest.Crash, settletest.LoseReply, settletest.DelayEvents),
			settletest.Variations(settletest.FreshStart, settletest.EarlyStep, settletest.EarlyDelete, settletest.Recreate,
				settletest.DeleteChild, settletest.EditChild, settletest.RemoveField, settletest.StaleRestart))
	}
	settletest.Check(t, func(r *settletest.Run) {
		start(r)
		r.Invariant("Ready means that every member is", func() error {
			db, sts := settletest.Get[*v1.Database](r, key), settletest.Get[*appsv1.StatefulSet](r, key)
			if db != nil && holds(db, "Ready") && (sts == nil || sts.Status.ReadyReplicas < db.Spec.Members) {
				return fmt.Errorf("fewer than %d are ready", db.Spec.Members)
			}
			return nil
		})
		settleReady := func() {
			r.Settle()
			if db := settletest.Get[*v1.Database](r, key); !holds(db, "Ready") {
				r.Fatalf("the Database is not Ready: %v", db.Status.Conditions)
			}
		}

		r.Apply(config.Sample)
		settleReady()
		settletest.Edit(r, key, func(db *v1.Database) { db.Spec.Members = 3 })
		settleReady()
		settletest.Delete[*v1.Database](r, key)
	}, opts...)
}
