package settletest_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/settle-k8s/settle/settletest"
)

func roleWith(verbs string) settletest.Option {
	return manifests(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: apps}
rules:
  - {apiGroups: [example.com], resources: [apps], verbs: ["*"]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: apps}
subjects: [{kind: ServiceAccount, namespace: default, name: apps}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: apps}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [shop], verbs: [%s]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: apps}
subjects: [{kind: ServiceAccount, name: apps}]
`, verbs))
}

func TestServiceAccount(t *testing.T) {
	account := settletest.ServiceAccount("default", "apps")
	settletest.Play(t, copying, appCRD, account, roleWith("create, patch"))

	_, err := settletest.TryPlay(t, copying, appCRD, account, roleWith("patch"))
	wantFailure(t, err, "The ServiceAccount default/apps may not patch configmaps default/shop", `the verb "create"`)
	_, err = settletest.TryPlay(t, copying, appCRD, settletest.ServiceAccount("default", "another"), roleWith("create, patch"))
	wantFailure(t, err, "The ServiceAccount default/another may not", "+kubebuilder:rbac:groups=", "verbs=get;list;watch")
}

// granting binds rules to the ServiceAccount default/apps.
func granting(t *testing.T, rules []rbacv1.PolicyRule) settletest.Option {
	encoded, err := json.Marshal(rules)
	if err != nil {
		t.Fatal(err)
	}
	return manifests(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: apps}, rules: %s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: apps}
subjects: [{kind: ServiceAccount, namespace: default, name: apps}]
`, encoded))
}

// copied is copying, and checks that the copy was made.
func copied(r *settletest.Run) {
	copying(r)
	if settletest.Get[*corev1.ConfigMap](r, shopKey) == nil {
		r.Fatalf("there is no ConfigMap")
	}
}

func TestTheRoleIsEnoughAndHasNothingToSpare(t *testing.T) {
	report, err := settletest.TryCheck(t, copied, appCRD)
	if err != nil {
		t.Fatal(err)
	}
	rules, account := report.Role.Rules(), settletest.ServiceAccount("default", "apps")
	settletest.Check(t, copied, appCRD, account, granting(t, rules))

	for i, rule := range rules {
		for j, verb := range rule.Verbs {
			if (verb == "get" || verb == "list") && slices.Contains(rule.Verbs, "watch") { // which come with it
				continue
			}
			fewer := slices.Clone(rules)
			fewer[i].Verbs = slices.Delete(slices.Clone(rule.Verbs), j, j+1)
			_, err := settletest.TryCheck(t, copied, appCRD, account, granting(t, fewer))
			wantFailure(t, err, fmt.Sprintf("It lacks the verb %q", verb))
		}
	}
}
