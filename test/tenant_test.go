package test

import (
	"context"
	"errors"
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// allowTenant gives the ServiceAccount "tenant" exactly these verbs on ConfigMaps in namespace, and waits until that holds.
func allowTenant(e *env, namespace string, verbs ...string) {
	e.Helper()
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "tenant"}
	e.OK(errors.Join(
		e.User.Apply(e.Context(), &corev1.ServiceAccount{ObjectMeta: e.Meta("tenant")}),
		e.User.Apply(e.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}}}),
		e.User.Apply(e.Context(), &rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "tenant"}, Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: e.NS, Name: "tenant"}},
		}),
	))
	e.Eventually(func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + e.NS + ":tenant", ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Resource: "configmaps", Verb: "delete"},
		}}
		return errors.Join(e.User.Create(e.Context(), review), harness.Equal("may delete", review.Status.Allowed, slices.Contains(verbs, "*")))
	})
}

// asTenant returns a controller that ensures children as the ServiceAccount that the
// widget's mode names. It leaves out as many as the widget's size.
func asTenant(children ...settle.Object) settle.Controller[*Widget] {
	return settle.Controller[*Widget]{Owns: []settle.Object{&corev1.ConfigMap{}, &corev1.Secret{}}, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		tenant, err := p.In(ctx, settle.Target{ServiceAccount: settle.Key{Namespace: w.Namespace, Name: w.Spec.Mode}})
		if err == nil {
			err = ensureEach(ctx, tenant, children[w.Spec.Size:]...)
		}
		return errors.Join(err, p.Prune(ctx))
	}}
}

func TestTenantWritesPrunesAndCleansUpWithItsOwnRights(t *testing.T) {
	e := newEnv(t)
	away := e.NewNamespace()
	secret, near, far := specimen(e, aSecret), specimen(e, aConfigMap), specimen(e, aConfigMap, placedIn(away))
	withoutDelete := []string{"get", "list", "watch", "create", "patch"}
	allowTenant(e, e.NS, withoutDelete...)
	allowTenant(e, away, withoutDelete...)
	e.operator(alsoCaching(away)).widgets(asTenant(secret, near, far)).start()
	e.widget("w", WidgetSpec{Mode: "tenant"})
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Forbidden", "system:serviceaccount:"+e.NS+":tenant", "secrets")
	_, err := lookUp(e, secret)
	e.OK(harness.Equal("the Secret is absent", apierrors.IsNotFound(err), true))

	resize(e, 1)
	e.awaitReady("w")
	originals := currentOfEach(e, near, far)
	e.OK(holds(e, near, "{.metadata.ownerReferences[*].name}", "w"))
	edit(e, far, `{data: {value: drifted}}`)
	e.Eventually(func() error { return holds(e, far, "{.data.value}", "ours") })

	resize(e, 2)
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Forbidden", "cannot delete")
	e.OK(survive(e, originals...))
	allowTenant(e, e.NS, "*")
	awaitDeleted(e, near)

	deleteOwner(e, metav1.DeletePropagationBackground)
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Forbidden", "cannot delete", "abandon")
	e.OK(survive(e, originals[1]))
	allowTenant(e, away, "*")
	harness.AwaitGone[*Widget](e, e.Key("w"))
	awaitDeleted(e, far)
}

func TestOwnerWhoseTenantHasGoneCanBeDeleted(t *testing.T) {
	e := newEnv(t)
	away := e.NewNamespace()
	far := specimen(e, aConfigMap, placedIn(away))
	allowTenant(e, away, "get", "list", "watch", "create", "patch")
	e.operator(alsoCaching(away)).widgets(asTenant(far)).start()
	e.widget("w", WidgetSpec{Mode: "tenant"})
	e.awaitReady("w")
	original := current(e, far)
	e.Delete(&corev1.ServiceAccount{ObjectMeta: e.Meta("tenant")})
	deleteOwner(e, metav1.DeletePropagationBackground)
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(errors.Join(survive(e, original), harness.Says(e.awaitEvent("w", corev1.EventTypeWarning, "ChildrenLeftBehind").Message, "ServiceAccount")))
}

func TestTenantNeverReadsWhatAnotherIdentityCached(t *testing.T) {
	e := newEnv(t)
	e.configMap("private", "")
	allowTenant(e, e.NS, "*")
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		if _, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("private")); err != nil {
			return err
		}
		tenant, err := p.In(ctx, settle.Target{ServiceAccount: settle.Key{Namespace: w.Namespace, Name: w.Spec.Mode}})
		if err == nil {
			_, err = settle.Get[*corev1.ConfigMap](ctx, tenant, e.Key("private"))
		}
		return err
	}}).start()
	e.widget("allowed", WidgetSpec{Mode: "tenant"})
	e.awaitReady("allowed")
	e.widget("stranger", WidgetSpec{Mode: "stranger"})
	e.awaitCondition("stranger", "Blocked", metav1.ConditionTrue, "Forbidden", ":stranger")
	for name, account := range map[string]string{"nameless": "", "forged": "x:tenant", "slashed": "x/tenant"} {
		e.widget(name, WidgetSpec{Mode: account})
		e.awaitCondition(name, "Stalled", metav1.ConditionTrue, "InvalidTarget", "ServiceAccount")
	}
}

func TestChildrenMoveBetweenTenantsWithoutBeingDeleted(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap)
	allowTenant(e, e.NS, "*")
	o := e.operator().widgets(asTenant(child)).start()
	e.widget("w", WidgetSpec{Mode: "tenant"})
	staysQuiet(e, o)
	original := current(e, child)

	edit(e, specimen(e, aWidget), `{spec: {mode: successor}}`)
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Forbidden", ":successor")
	e.OK(survive(e, original))
	e.Patch(&rbacv1.RoleBinding{ObjectMeta: e.Meta("tenant")}, `{"subjects":[{"kind":"Group","name":"system:serviceaccounts:`+e.NS+`"}]}`)
	staysQuiet(e, o)
	e.OK(survive(e, original))
	resize(e, 1)
	awaitDeleted(e, child)
}

func TestTenantInAnotherClusterHasItsRightsThere(t *testing.T) {
	f := newFleet(t)
	child := specimen(f.env, aConfigMap)
	f.operator().widgets(settle.Controller[*Widget]{OwnsAny: true, Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		there, err := p.In(ctx, settle.Target{Kubeconfig: f.Key("edge"), ServiceAccount: f.Key("tenant")})
		if err != nil {
			return err
		}
		return there.Ensure(ctx, afresh(child))
	}}).start()
	allowTenant(f.env, f.NS, "*") // which counts for nothing there
	f.widget("w", WidgetSpec{})
	f.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Forbidden", ":tenant")
	allowTenant(f.remote, f.NS, "*")
	f.awaitReady("w")
	f.OK(holds(f.remote, child, "{.data.value}", "ours"))
}
