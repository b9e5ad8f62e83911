package simulator_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

func apply(t *testing.T, s *simulator.Server, yaml string) {
	t.Helper()
	objects, err := manifest.Parse("test.yaml", []byte(yaml))
	check(t, err)
	check(t, manifest.Apply(t.Context(), s.Config(), objects))
}

func TestImpersonationNeedsItsVerbAndGivesThatUsersRights(t *testing.T) {
	const operator, tenant = "system:serviceaccount:default:operator", "system:serviceaccount:default:tenant"
	simulate(t, simulator.Options{}, func(t *testing.T, s *simulator.Server, _ kubernetes.Interface) {
		apply(t, s, `
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: act},
   rules: [{apiGroups: [""], resources: [serviceaccounts], resourceNames: [tenant, other], verbs: [impersonate]}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: act},
   roleRef: {kind: Role, name: act}, subjects: [{kind: ServiceAccount, name: operator}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: view},
   roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: tenant}, {kind: User, name: ann}]}`)
		for _, c := range []struct {
			caller, as string
			groups     []string
			allowed    bool
		}{
			{caller: operator, as: tenant, allowed: true},
			{caller: operator},
			{caller: operator, as: "system:serviceaccount:default:other"},
			{caller: operator, as: "ann"},
			{caller: operator, as: tenant, groups: []string{"system:masters"}},
			{caller: "ann", as: tenant},
		} {
			cfg := s.ConfigAs(c.caller)
			cfg.Impersonate.UserName, cfg.Impersonate.Groups = c.as, c.groups
			_, err := kubernetes.NewForConfigOrDie(cfg).CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
			if c.allowed && err != nil || !c.allowed && !apierrors.IsForbidden(err) {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	})
}

func TestTheUIDOfKubeSystemTellsServersApart(t *testing.T) {
	uid := func(opts simulator.Options) string {
		client := kubernetes.NewForConfigOrDie(start(t, opts).Config())
		ns, err := client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
		check(t, err)
		return string(ns.UID)
	}
	seen := map[string]bool{}
	for _, opts := range []simulator.Options{{}, {}, {Seed: 1}, {Seed: 2}, {Seed: 1, Name: "east"}, {Name: "east"}, {Name: "west"}} {
		first := uid(opts)
		if isFixed := opts.Seed != 0 || opts.Name != ""; seen[first] || isFixed != (uid(opts) == first) {
			t.Errorf("%+v: got %s after %v", opts, first, seen)
		}
		seen[first] = true
	}
}

func TestListenServesWatchesOnlyToTheHolderOfItsToken(t *testing.T) {
	cfg, stop, err := simulator.Listen(start(t, simulator.Options{}).Config().Transport)
	check(t, err)
	defer stop()
	maps := kubernetes.NewForConfigOrDie(cfg).CoreV1().ConfigMaps("default")
	watch, err := maps.Watch(t.Context(), metav1.ListOptions{})
	check(t, err)
	defer watch.Stop()
	_, err = maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
	check(t, err)
	if event := <-watch.ResultChan(); event.Type != "ADDED" {
		t.Errorf("got the event %v", event)
	}
	for _, cfg.BearerToken = range []string{"", "other"} {
		if _, err := kubernetes.NewForConfigOrDie(cfg).CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
			t.Errorf("with the token %q: got %v", cfg.BearerToken, err)
		}
	}
}
