package settletest_test

import (
	"context"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/settletest"
)

func TestAControllerThatImpersonatesNeedsOnlyThatVerb(t *testing.T) {
	scenario := func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			cfg.Impersonate.UserName = "system:serviceaccount:default:tenant"
			core := kubernetes.NewForConfigOrDie(cfg).CoreV1()
			if _, err := core.Pods("default").List(ctx, metav1.ListOptions{}); err != nil {
				return err
			}
			if _, err := core.Secrets("default").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
				return fmt.Errorf("a viewer's list of Secrets: got %w, want it forbidden", err)
			}
			return idle(ctx, cfg)
		})
	}
	bindings := manifests(`
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: act}, rules: [{apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: act}, roleRef: {kind: Role, name: act}, subjects: [{kind: ServiceAccount, name: apps}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: view}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: tenant}]}`)
	settletest.Play(t, scenario, bindings, settletest.ServiceAccount("default", "apps"))
	_, err := settletest.TryPlay(t, scenario, bindings, settletest.ServiceAccount("default", "another"))
	wantFailure(t, err, "may not impersonate serviceaccounts default/tenant")
}
