package settletest_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

// An App is the kind that the controllers of these tests look after.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec struct {
		Settings map[string]string `json:"settings,omitempty"`
	} `json:"spec"`
	Status struct {
		Bucket     string             `json:"bucket,omitempty"`
		Done       bool               `json:"done,omitempty"`
		Hosts      []string           `json:"hosts,omitempty"`
		Seen       metav1.Time        `json:"seen,omitzero"`
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

func (a *App) DeepCopyObject() runtime.Object {
	c := *a
	a.DeepCopyInto(&c.ObjectMeta)
	c.Spec.Settings = maps.Clone(a.Spec.Settings)
	c.Status.Hosts, c.Status.Conditions = slices.Clone(a.Status.Hosts), slices.Clone(a.Status.Conditions)
	return &c
}

const shopApp = `{apiVersion: example.com/v1, kind: App, metadata: {name: shop}, spec: {settings: {a: "1", b: "2", c: "3", d: "4"}}}`

var (
	shopKey = settle.Key{Namespace: "default", Name: "shop"}
	appCRD  = settletest.Manifests("testdata/apps.yaml")
)

type reconciler = func(context.Context, *settle.Pass, *App) error

func start(r *settletest.Run, c settle.Controller[*App]) {
	startEach(r, settle.Options{}, func() settle.Controller[*App] { return c })
}

// startEach makes the controller anew for each of its lives.
func startEach(r *settletest.Run, opts settle.Options, controller func() settle.Controller[*App]) {
	r.Start(func(ctx context.Context, cfg *rest.Config) error {
		c := controller()
		c.Name = "app"
		scheme := runtime.NewScheme()
		scheme.AddKnownTypes(schema.GroupVersion{Group: "example.com", Version: "v1"}, &App{})
		if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme)); err != nil {
			return err
		}
		opts := opts
		opts.Name, opts.Scheme, opts.Logger = "apps", scheme, r.Logger()
		mgr, err := settle.NewManager(cfg, opts)
		if err != nil {
			return err
		}
		if err := settle.Register(mgr, c); err != nil {
			return err
		}
		return mgr.Run(ctx)
	})
}

// create starts a controller that owns some kinds, and creates an App for it.
func create(r *settletest.Run, reconcile reconciler, owns ...settle.Object) {
	start(r, settle.Controller[*App]{Reconcile: reconcile, Owns: owns})
	r.Apply(shopApp)
	r.Settle()
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func deployment(args ...string) *appsv1.Deployment {
	labels := map[string]string{"app": "shop"}
	return &appsv1.Deployment{ObjectMeta: named("shop"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(1)),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "shop", Args: args}}},
		},
	}}
}

// wantFailure checks that err says each of some things.
func wantFailure(t *testing.T, err error, says ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no failure, want one that says %q", says)
	}
	for _, words := range says {
		if !strings.Contains(err.Error(), words) {
			t.Fatalf("the failure does not say %q:\n%v", words, err)
		}
	}
	t.Log(err)
}
