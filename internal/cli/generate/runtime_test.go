package generate

import (
	"context"
	"testing"
	"testing/fstest"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/settletest"
)

// The markers name the owner and its children, and nothing that only the runtime needs.
func TestThePermissionsAreEnoughForFarChildrenAndOnce(t *testing.T) {
	p := project.New(t.TempDir(), "shop", "example.com")
	marked := parseRoles(`all core configmaps get,list,watch; all core configmaps/finalizers update;
		all core secrets get,list,watch,create,patch,delete; all batch jobs get,list,watch,create,patch,delete`)
	text, err := Encode(permissions(p, marked, nil, webhooks{}))
	if err != nil {
		t.Fatal(err)
	}
	owner, far := settle.Key{Namespace: "default", Name: "shop"}, settle.Key{Namespace: p.Namespace, Name: "shop"}
	c := settle.Controller[*corev1.ConfigMap]{
		Name: "shop", OwnsAny: true,
		Manages: func(_ context.Context, _ settle.Reader, obj *corev1.ConfigMap) (bool, error) {
			return settle.KeyOf(obj) == owner, nil
		},
		Reconcile: func(ctx context.Context, pass *settle.Pass, _ *corev1.ConfigMap) error {
			if err := pass.Ensure(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: far.Namespace, Name: far.Name}}); err != nil {
				return err
			}
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
			job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "shop"}}}
			if err := pass.Ensure(ctx, job, settle.Once()); err != nil {
				return err
			}
			return pass.Prune(ctx)
		},
	}
	settletest.Check(t, func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := settle.NewManager(cfg, settle.Options{Name: p.Name, Logger: r.Logger()})
			if err != nil {
				return err
			}
			if err := settle.Register(mgr, c); err != nil {
				return err
			}
			return mgr.Run(ctx)
		})
		want := func(exist bool) {
			r.Settle()
			secret, witnesses := settletest.Get[*corev1.Secret](r, far), settletest.List[*appsv1.ControllerRevision](r)
			if (secret != nil) != exist || (len(witnesses) > 0) != exist {
				r.Fatalf("the child and the witness should exist: %t; got %v and %v", exist, secret, witnesses)
			}
		}
		r.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}`)
		want(true)
		settletest.Delete[*corev1.ConfigMap](r, owner)
		want(false)
	}, settletest.ManifestsFS(fstest.MapFS{rbacFile: {Data: text}}), settletest.ServiceAccount(p.Namespace, p.Name))
}
