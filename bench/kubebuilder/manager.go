// Package kubebuilder is the operator of examples/database, written the way Kubebuilder teaches.
// It makes the same children, status and Events, so the two can be compared, and one can take over
// from the other.
//
// It has only the base path: no webhooks, backups, restores, migrations, upgrades or failover. It
// keeps the version and the primary that the status names.
package kubebuilder

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const (
	name = "database-operator"

	// FieldManager owns the fields that the operator writes. The server derives it from the name of
	// the program, which in a Kubebuilder project is this one.
	FieldManager = "manager"
)

// NewManager returns the operator, ready to start. It sets the scheme in opts and leaves the rest,
// such as NewCache and the number of workers, to the caller.
func NewManager(cfg *rest.Config, opts ctrl.Options) (ctrl.Manager, error) {
	return NewMeasuredManager(cfg, opts, Hooks{})
}

// Hooks let a benchmark start reconciles and count them. Either may be nil.
type Hooks struct {
	Source     source.Source
	Reconciled func()
}

// NewMeasuredManager is NewManager with hooks.
func NewMeasuredManager(cfg *rest.Config, opts ctrl.Options, hooks Hooks) (ctrl.Manager, error) {
	opts.Scheme = runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(opts.Scheme), appsv1.AddToScheme(opts.Scheme), v1.AddToScheme(opts.Scheme)); err != nil {
		return nil, err
	}
	mgr, err := ctrl.NewManager(cfg, opts)
	if err != nil {
		return nil, err
	}
	r := &reconciler{Client: client.WithFieldOwner(mgr.GetClient(), FieldManager), recorder: mgr.GetEventRecorder(name)}
	b, err := r.watches(mgr)
	if err != nil {
		return nil, err
	}
	if hooks.Source != nil {
		b = b.WatchesRawSource(hooks.Source)
	}
	return mgr, b.Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		if hooks.Reconciled != nil {
			defer hooks.Reconciled()
		}
		return r.Reconcile(ctx, req)
	}))
}
