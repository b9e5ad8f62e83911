// Package operator runs PostgreSQL for each Database.
package operator

import (
	"context"
	"crypto/rand"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// Name identifies the operator in the cluster.
const Name = "database-operator"

// New returns the operator, ready to run. It sets the name and scheme in opts.
func New(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
	scheme, err := Scheme()
	if err != nil {
		return nil, err
	}
	opts.Name, opts.Scheme = Name, scheme
	mgr, err := settle.NewManager(cfg, opts)
	if err != nil {
		return nil, err
	}
	return mgr, settle.Register(mgr, Controller())
}

// Scheme returns the kinds that the operator reads and writes.
func Scheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), v1.AddToScheme(scheme))
}

// +kubebuilder:rbac:groups=db.example.com,resources=databases,verbs=get;list;watch
// +kubebuilder:rbac:groups=db.example.com,resources=databases/status,verbs=patch
// +kubebuilder:rbac:groups=db.example.com,resources=databases/finalizers,verbs=update
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=services;secrets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch

// Controller returns the controller for Databases.
func Controller() settle.Controller[*v1.Database] {
	return settle.Controller[*v1.Database]{
		Name:       "database",
		Owns:       []settle.Object{&appsv1.StatefulSet{}, &corev1.Service{}, &corev1.Secret{}},
		Conditions: func(db *v1.Database) *[]metav1.Condition { return &db.Status.Conditions },
		Reconcile:  reconcile,
	}
}

func reconcile(ctx context.Context, p *settle.Pass, db *v1.Database) error {
	var settings map[string]string
	if db.Spec.Config != "" {
		// Reading it is all it takes to watch it. While it is missing, the Database is Blocked.
		conf, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: db.Namespace, Name: db.Spec.Config})
		if err != nil {
			return err
		}
		settings = conf.Data
	}
	credentials, err := ensureCredentials(ctx, p, db)
	if err != nil {
		return err
	}
	if err := p.Ensure(ctx, service(db)); err != nil { // writes only if something differs
		return err
	}
	sts := statefulSet(db, credentials, settings)
	if err := p.Ensure(ctx, sts); err != nil { // and fills sts from what is live
		return err
	}

	db.Status.Members = sts.Status.ReadyReplicas // saved after the pass, if changed
	db.Status.Primary = primary(db)
	if !rolledOut(sts) {
		return settle.Progressing("RollingOut", "%d of %d members ready", db.Status.Members, db.Spec.Members)
	}
	return p.Prune(ctx)
}

// ensureCredentials generates a password only if there is none. A stale read
// cannot cost the old one: Ensure does not overwrite a Secret that Get missed.
func ensureCredentials(ctx context.Context, p *settle.Pass, db *v1.Database) (*corev1.Secret, error) {
	var password []byte
	switch existing, err := settle.Get[*corev1.Secret](ctx, p, settle.KeyOf(db)); {
	case err == nil:
		password = existing.Data[corev1.BasicAuthPasswordKey]
	case apierrors.IsNotFound(err):
		password = []byte(rand.Text())
	default:
		return nil, err
	}
	credentials := secret(db, password)
	return credentials, p.Ensure(ctx, credentials)
}

// rolledOut reports whether exactly the wanted members exist, up to date and ready.
func rolledOut(sts *appsv1.StatefulSet) bool {
	want, got := *sts.Spec.Replicas, sts.Status
	return got.ObservedGeneration == sts.Generation && got.Replicas == want && got.UpdatedReplicas == want && got.ReadyReplicas == want
}
