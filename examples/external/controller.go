package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/external/api/v1"
	"github.com/settle-k8s/settle/examples/external/records"
)

type controller struct {
	service *records.Client
	poll    time.Duration
}

func newManager(cfg *rest.Config, opts settle.Options, c controller) (*settle.Manager, error) {
	opts.Name, opts.Scheme = "external-example", runtime.NewScheme()
	if err := v1.AddToScheme(opts.Scheme); err != nil {
		return nil, err
	}
	mgr, err := settle.NewManager(cfg, opts)
	if err != nil {
		return nil, err
	}
	return mgr, settle.Register(mgr, settle.Controller[*v1.Record]{
		Name:       "record",
		Conditions: func(r *v1.Record) *[]metav1.Condition { return &r.Status.Conditions },
		Reconcile:  c.reconcile,
		Finalize:   c.finalize,
	})
}

// keyOf returns what the outside record is filed under. The ID in status would
// not do: a crash can come between creating the record and saving its ID.
func keyOf(p *settle.Pass) string { return p.IdempotencyKey("record") }

func (c controller) reconcile(ctx context.Context, p *settle.Pass, r *v1.Record) error {
	p.RecheckAfter(c.poll) // the service cannot be watched

	record, err := c.service.Find(ctx, keyOf(p))
	if err != nil {
		return err
	}
	last := r.Status.Observed
	r.Status.Observed = observe(record) // saved even if what follows fails

	switch {
	case record == nil:
		record, err = c.service.Create(ctx, keyOf(p), r.Spec.Value)
	case record.Value != r.Spec.Value:
		record, err = c.service.Update(ctx, record.ID, r.Spec.Value)
	default:
		return nil
	}
	if errors.Is(err, records.ErrRejected) {
		return settle.Stalled("Rejected", "%w", err)
	}
	if err != nil {
		return err
	}
	if last != nil && last.Value == r.Spec.Value { // it was right, so someone else changed it
		p.Event(corev1.EventTypeWarning, "DriftRepaired", "The record was changed or deleted in the service, and has been restored")
	}
	r.Status.Observed = observe(record)
	return nil
}

// finalize runs until it succeeds, and only then does the Record go.
func (c controller) finalize(ctx context.Context, p *settle.Pass, _ *v1.Record) error {
	record, err := c.service.Find(ctx, keyOf(p))
	if record == nil {
		return err
	}
	return c.service.Delete(ctx, record.ID)
}

func observe(record *records.Record) *v1.Observation {
	if record == nil {
		return nil
	}
	return &v1.Observation{ID: record.ID, Value: record.Value, Revision: record.Revision}
}
