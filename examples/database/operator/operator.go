// Package operator runs PostgreSQL for each Database.
package operator

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/api/v1alpha1"
	"github.com/settle-k8s/settle/webhook"
)

// Name identifies the operator in the cluster.
const Name = "database-operator"

// New returns the operator, ready to run. It sets the name, scheme and kinds in opts.
func New(cfg *rest.Config, opts settle.Options) (*settle.Manager, error) {
	scheme, err := Scheme()
	if err != nil {
		return nil, err
	}
	ours := labels.Set{managedByLabel: Name}.AsSelector()
	opts.Name, opts.Scheme = Name, scheme
	opts.Kinds = []settle.KindOptions{
		{Kind: &corev1.Pod{}, Labels: ours},
		{Kind: &corev1.PersistentVolumeClaim{}, Labels: ours},
		{Kind: &batchv1.Job{}, Labels: ours},
	}
	mgr, err := settle.NewManager(cfg, opts)
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(
		settle.Register(mgr, Controller()),
		webhook.Register(mgr, admission()),
		webhook.RegisterConversion(mgr, v1alpha1.Conversion()),
	)
}

// Scheme returns the kinds that the operator reads and writes.
func Scheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(
		corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), batchv1.AddToScheme(scheme),
		v1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme),
	)
}

// +kubebuilder:rbac:groups=db.example.com,resources=databases,verbs=get;list;watch
// +kubebuilder:rbac:groups=db.example.com,resources=databases/status,verbs=patch
// +kubebuilder:rbac:groups=db.example.com,resources=databases/finalizers,verbs=update
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=services;secrets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch

// Controller returns the controller for Databases.
func Controller() settle.Controller[*v1.Database] {
	return settle.Controller[*v1.Database]{
		Name: "database",
		Owns: []settle.Object{
			&appsv1.StatefulSet{}, &corev1.Service{}, &corev1.Secret{},
			&batchv1.Job{}, &corev1.PersistentVolumeClaim{},
		},
		Conditions: func(db *v1.Database) *[]metav1.Condition { return &db.Status.Conditions },
		Reconcile:  reconcile,
	}
}
