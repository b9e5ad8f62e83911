package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// versions lists everything that the operators of a dry-run test could have touched.
func (e *env) versions() string {
	var text strings.Builder
	e.OK(errors.Join(
		appendVersions[*Widget](e, &text), appendVersions[*corev1.ConfigMap](e, &text),
		appendVersions[*corev1.Secret](e, &text), appendVersions[*coordinationv1.Lease](e, &text),
	))
	return text.String()
}

func appendVersions[T settle.Object](e *env, text *strings.Builder) error {
	objects, err := settle.List[T](e.Context(), e.User, settle.InNamespace(e.NS))
	for _, obj := range objects {
		if obj.GetName() != "kube-root-ca.crt" { // which comes when upstream's controller gets to it
			fmt.Fprintf(text, "%T %s@%s\n", obj, obj.GetName(), obj.GetResourceVersion())
		}
	}
	return err
}

func TestDryRunReportsWhatWouldChangeAndChangesNothing(t *testing.T) {
	t.Parallel()
	for name, checked := range map[string]bool{"with the operator's rights": true, "with the right to read alone": false} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			old := e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
				return errors.Join(ensureConfig()(ctx, p, w), p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta("obsolete")}))
			})).start()
			e.widget("w", WidgetSpec{Mode: "old"})
			e.awaitReady("w")
			e.OK(old.Stop())

			cfg := e.cluster.Config()
			if !checked {
				cfg.Impersonate.UserName = e.NS
				harness.Create(e, &rbacv1.Role{ObjectMeta: e.Meta("read"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}}}})
				harness.Create(e, &rbacv1.RoleBinding{ObjectMeta: e.Meta("read"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "read"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: e.NS}}})
			}
			before := e.versions()
			o := e.operatorAs(cfg, e.elected(longLease), recording, func(o *settle.Options) { o.DryRun = true })
			o.widgets(settle.Controller[*Widget]{
				Owns:     []settle.Object{&corev1.ConfigMap{}, &corev1.Secret{}},
				Finalize: nothing[*Widget],
				Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
					w.Spec.Mode, w.Status.Note = "new", fmt.Sprint("dry: ", p.IsDryRun())
					p.Event(corev1.EventTypeNormal, "Tried", "it")
					return errors.Join(
						ensureConfig()(ctx, p, w),
						p.Ensure(ctx, &corev1.Secret{ObjectMeta: e.Meta("login"), StringData: map[string]string{"password": "hunter2hunter2"}}),
						p.Prune(ctx),
					)
				},
			}).start()
			o.explains("w", "ConfigMap "+e.NS+"/w: changed (dry run)", `~ data.value: "old" → "new"`, "/login: created (dry run)", "/obsolete: deleted (dry run)",
				"+ metadata.finalizers", `+ status.note: "dry: true"`)
			e.OK(o.Client().Create(e.Context(), &corev1.ConfigMap{ObjectMeta: e.Meta("by-the-client")}))
			o.rerun("w")
			e.OK(o.Stop())

			log := o.Log.String()
			e.OK(harness.Says(log, "Dry run: would have changed an object", "would have deleted", "by-the-client", fmt.Sprint("checked=", checked)))
			e.OK(harness.Equal("logs the password", strings.Contains(log, "hunter2") || strings.Contains(log, "aHVudGVy"), false))
			e.OK(harness.Equal("the cluster", e.versions(), before))
			e.OK(harness.Equal("requests for Events and Leases", len(o.Requests(faults.Match{Resource: "events"}))+len(o.Requests(faults.Match{Resource: "leases"})), 0))
		})
	}
}
