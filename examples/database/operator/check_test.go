package operator_test

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/settletest"
)

func TestCheck(t *testing.T) {
	key := settle.Key{Namespace: "default", Name: "my-prod-db"}
	settletest.Check(t, func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := operator.New(cfg, settle.Options{Logger: r.Logger()})
			if err != nil {
				return err
			}
			return mgr.Run(ctx)
		})
		r.Invariant("Ready means that every member is", func() error {
			db, sts := settletest.Get[*v1.Database](r, key), settletest.Get[*appsv1.StatefulSet](r, key)
			if db != nil && isReady(db) && (sts == nil || sts.Status.ReadyReplicas < db.Spec.Members) {
				return fmt.Errorf("fewer than %d are ready", db.Spec.Members)
			}
			return nil
		})
		settleReady := func() {
			r.Settle()
			if db := settletest.Get[*v1.Database](r, key); !isReady(db) {
				r.Fatalf("the Database is not Ready: %v", db.Status.Conditions)
			}
		}

		r.Apply(config.Sample)
		settleReady()
		settletest.Edit(r, key, func(db *v1.Database) { db.Spec.Members = 3 })
		settleReady()
		settletest.Delete[*v1.Database](r, key)
	}, settletest.ManifestsFS(config.CRDs))
}

func isReady(db *v1.Database) bool {
	return db.Status.ObservedGeneration == db.Generation && meta.IsStatusConditionTrue(db.Status.Conditions, "Ready")
}
