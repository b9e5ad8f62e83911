package kubebuilder

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const configIndex = "spec.config"

// The condition types. One of the last two is true while Ready is not.
const (
	ready       = "Ready"
	progressing = "Progressing"
	blocked     = "Blocked"
)

type reconciler struct {
	client.Client
	recorder events.EventRecorder
}

// A state is the condition that is true of a Database, and why.
type state struct{ condition, reason, message string }

// watches returns a builder that lacks only its reconciler.
func (r *reconciler) watches(mgr ctrl.Manager) (*builder.Builder, error) {
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1.Database{}, configIndex, func(obj client.Object) []string {
		if db, ok := obj.(*v1.Database); ok && db.Spec.Config != "" {
			return []string{db.Spec.Config}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ctrl.NewControllerManagedBy(mgr).
		Named("database").
		For(&v1.Database{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.Secret{}).
		Owns(&corev1.Service{}).
		Owns(&appsv1.StatefulSet{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.databasesUsing)), nil
}

func (r *reconciler) databasesUsing(ctx context.Context, conf client.Object) (requests []ctrl.Request) {
	var list v1.DatabaseList
	if err := r.List(ctx, &list, client.InNamespace(conf.GetNamespace()), client.MatchingFields{configIndex: conf.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot find the Databases that use a ConfigMap")
	}
	for i := range list.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var db v1.Database
	if err := r.Get(ctx, req.NamespacedName, &db); err != nil || !db.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	saved := db.Status.DeepCopy()
	now, err := r.reconcileChildren(ctx, &db)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.updateStatus(ctx, &db, saved, now)
}

func (r *reconciler) reconcileChildren(ctx context.Context, db *v1.Database) (state, error) {
	var conf corev1.ConfigMap
	if db.Spec.Config != "" {
		switch err := r.Get(ctx, client.ObjectKey{Namespace: db.Namespace, Name: db.Spec.Config}, &conf); {
		case apierrors.IsNotFound(err):
			return state{blocked, "NotFound", err.Error()}, nil
		case err != nil:
			return state{}, err
		}
	}
	secret, service, sts := &corev1.Secret{}, &corev1.Service{}, &appsv1.StatefulSet{}
	if err := r.createOrUpdate(ctx, db, secret, func() { mutateSecret(secret) }); err != nil {
		return state{}, err
	}
	if err := r.createOrUpdate(ctx, db, service, func() { mutateService(service, db) }); err != nil {
		return state{}, err
	}
	db.Status.Version = cmp.Or(db.Status.Version, db.Spec.Version)
	if err := r.createOrUpdate(ctx, db, sts, func() { mutateStatefulSet(sts, db, secret, conf.Data) }); err != nil {
		return state{}, err
	}

	want, got := db.Spec.Members, sts.Status
	db.Status.Members, db.Status.Primary = got.ReadyReplicas, primary(db)
	if got.ObservedGeneration != sts.Generation || got.Replicas != want || got.UpdatedReplicas != want || got.ReadyReplicas != want {
		return state{progressing, "RollingOut", fmt.Sprintf("%d of %d members ready", got.ReadyReplicas, want)}, nil
	}
	return state{ready, "Reconciled", ""}, nil
}

func (r *reconciler) createOrUpdate(ctx context.Context, db *v1.Database, child client.Object, mutate func()) error {
	child.SetNamespace(db.Namespace)
	child.SetName(db.Name)
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
		child.SetLabels(withLabels(child.GetLabels(), db))
		mutate()
		return controllerutil.SetControllerReference(db, child, r.Scheme())
	})
	return err
}

// updateStatus writes the status if it differs from saved, and emits an Event for a transition.
func (r *reconciler) updateStatus(ctx context.Context, db *v1.Database, saved *v1.DatabaseStatus, now state) error {
	for _, conditionType := range []string{ready, progressing, blocked} {
		c := metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: now.reason, Message: now.message, ObservedGeneration: db.Generation}
		if conditionType == now.condition {
			c.Status = metav1.ConditionTrue
		} else if conditionType != ready {
			meta.RemoveStatusCondition(&db.Status.Conditions, conditionType)
			continue
		}
		meta.SetStatusCondition(&db.Status.Conditions, c)
	}
	db.Status.ObservedGeneration = db.Generation
	if equality.Semantic.DeepEqual(saved, &db.Status) {
		return nil
	}
	if err := r.Status().Update(ctx, db); err != nil {
		return err
	}
	if !meta.IsStatusConditionTrue(saved.Conditions, now.condition) {
		eventType := corev1.EventTypeNormal
		if now.condition == blocked {
			eventType = corev1.EventTypeWarning
		}
		r.recorder.Eventf(db, nil, eventType, now.reason, "Reconcile", "%s: %s", now.condition, now.message)
	}
	return nil
}
