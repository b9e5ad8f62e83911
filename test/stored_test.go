package test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// Clusters hold these very texts. To change one takes a migration.
func TestStoredNamesNeverChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		uid := e.configMap("c", "").UID
		o := e.operatorAs(cfg, func(o *settle.Options) { o.Name = "shop" })
		e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
			Name: "config", Owns: []settle.Object{&rbacv1.ClusterRole{}},
			Reconcile: func(ctx context.Context, p *settle.Pass, _ *corev1.ConfigMap) error {
				return p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "child", Labels: map[string]string{"key": p.IdempotencyKey("step")}}})
			},
		}))
		o.start()
		time.Sleep(time.Minute)

		owner, ownerErr := settle.Get[*corev1.ConfigMap](e.Context(), e.User, e.Key("c"))
		child, childErr := settle.Get[*rbacv1.ClusterRole](e.Context(), e.User, settle.Key{Name: "child"})
		e.OK(errors.Join(ownerErr, childErr))
		e.OK(errors.Join(
			harness.Equal("finalizers", strings.Join(owner.Finalizers, " "), "shop.settle-k8s.github.io/config"),
			harness.Equal("field manager", child.ManagedFields[0].Manager, "shop/config"),
			harness.Equal("idempotency key", child.Labels["key"], fmt.Sprintf("%.16x", sha256.Sum256([]byte(uid+"\x00step")))),
			harness.Equal("hash", strings.HasPrefix(child.Annotations["intent.settle-k8s.github.io/config"], "v1:"), true),
			harness.Equal("marker's label", child.Labels["settle-k8s.github.io/owner-uid"], string(uid)),
			harness.Equal("marker", child.Annotations["settle-k8s.github.io/owner"],
				`{"apiVersion":"v1","kind":"ConfigMap","namespace":"default","name":"c","uid":"`+string(uid)+`","child":"ClusterRole.rbac.authorization.k8s.io//child"}`),
		))
	})
}
