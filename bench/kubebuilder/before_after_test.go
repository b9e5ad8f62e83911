package kubebuilder_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// One reconciler, written both ways for docs/migrating.md. It keeps a copy of a Database's
// ConfigMap, and tells an outside system when the Database goes.

const finalizer = "db.example.com/deregister"

type before struct {
	client.Client
	deregister func(context.Context, *v1.Database) error
}

func (r *before) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &v1.Database{}, "spec.config", func(obj client.Object) []string {
		return []string{obj.(*v1.Database).Spec.Config}
	})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1.Database{}).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.databasesUsing)).
		Complete(r)
}

func (r *before) databasesUsing(ctx context.Context, conf client.Object) (requests []ctrl.Request) {
	var list v1.DatabaseList
	if err := r.List(ctx, &list, client.InNamespace(conf.GetNamespace()), client.MatchingFields{"spec.config": conf.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list Databases")
	}
	for _, db := range list.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&db)})
	}
	return requests
}

func (r *before) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	db := &v1.Database{}
	if err := r.Get(ctx, req.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !db.DeletionTimestamp.IsZero() {
		if !controllerutil.RemoveFinalizer(db, finalizer) {
			return ctrl.Result{}, nil
		}
		if err := r.deregister(ctx, db); err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, r.Update(ctx, db)
	}
	if controllerutil.AddFinalizer(db, finalizer) {
		if err := r.Update(ctx, db); err != nil {
			return ctrl.Result{}, err
		}
	}

	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Reconciled", ObservedGeneration: db.Generation}
	conf := &corev1.ConfigMap{}
	if err := r.Get(ctx, client.ObjectKey{Namespace: db.Namespace, Name: db.Spec.Config}, conf); apierrors.IsNotFound(err) {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "NotFound", err.Error()
	} else if err != nil {
		return ctrl.Result{}, err
	} else {
		copied := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name + "-settings"}}
		if _, err := controllerutil.CreateOrUpdate(ctx, r.Client, copied, func() error {
			copied.Data = conf.Data
			return controllerutil.SetControllerReference(db, copied, r.Scheme())
		}); err != nil {
			return ctrl.Result{}, err
		}
	}

	saved := db.Status.DeepCopy()
	meta.SetStatusCondition(&db.Status.Conditions, ready)
	if equality.Semantic.DeepEqual(saved, &db.Status) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Status().Update(ctx, db)
}

func after(mgr *settle.Manager, deregister func(context.Context, *v1.Database) error) error {
	return settle.Register(mgr, settle.Controller[*v1.Database]{
		Name:       "database",
		Owns:       []settle.Object{&corev1.ConfigMap{}},
		Conditions: func(db *v1.Database) *[]metav1.Condition { return &db.Status.Conditions },
		Reconcile: func(ctx context.Context, p *settle.Pass, db *v1.Database) error {
			conf, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: db.Namespace, Name: db.Spec.Config})
			if err != nil {
				return err
			}
			return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: db.Name + "-settings"}, Data: conf.Data})
		},
		Finalizer: finalizer,
		Finalize:  func(ctx context.Context, _ *settle.Pass, db *v1.Database) error { return deregister(ctx, db) },
	})
}
