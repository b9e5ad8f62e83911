package harness

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/testenv"
)

// An Env is one test's namespace on a cluster. A suite embeds it in a type of
// its own, which adds the suite's fixtures.
type Env struct {
	*testing.T
	Config   *rest.Config        // the administrator's
	NS       string              // the test's namespace
	User     *settle.Client      // of a manager that never runs, so its reads are live
	Warnings *testenv.Transcript // those that the server sent to User, one on a line

	opts Options
}

// Options says what an [Env] has.
type Options struct {
	// Scheme has the kinds of the user and of operators. Nil means the built-in kinds.
	Scheme *runtime.Scheme
	// Namespace is an existing namespace to use. If it is empty, the test gets a new one.
	Namespace string
	// Labels go on each new namespace.
	Labels map[string]string
}

// New returns an Env on the cluster that cfg leads to.
func New(t *testing.T, cfg *rest.Config, opts Options) *Env {
	t.Helper()
	e := &Env{T: t, Config: cfg, NS: opts.Namespace, Warnings: &testenv.Transcript{}, opts: opts}
	asUser := rest.CopyConfig(cfg)
	asUser.WarningHandlerWithContext = warningsTo{e.Warnings}
	mgr, err := settle.NewManager(asUser, settle.Options{Name: "user", Scheme: opts.Scheme, Logger: slog.New(slog.DiscardHandler)})
	e.OK(err)
	e.User = mgr.Client()
	if e.NS == "" {
		e.NS = e.NewNamespace()
	}
	return e
}

type warningsTo struct{ *testenv.Transcript }

func (w warningsTo) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	fmt.Fprintln(w, text)
}

// NewNamespace creates a namespace that can take Pods at once.
func (e *Env) NewNamespace() string {
	e.Helper()
	ns := Create(e, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: e.opts.Labels}})
	e.OK(e.User.Apply(e.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "default"}}))
	return ns.Name
}

// OK ends the test if err is not nil.
func (e *Env) OK(err error) {
	e.Helper()
	Must(e, err)
}

// Eventually polls check until it returns nil, and ends the test if it never does.
func (e *Env) Eventually(check func() error) {
	e.Helper()
	testenv.Eventually(e, check)
}

// Key returns the key of an object in the test's namespace.
func (e *Env) Key(name string) settle.Key { return settle.Key{Namespace: e.NS, Name: name} }

// Meta returns the metadata of an object in the test's namespace.
func (e *Env) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: e.NS, Name: name}
}

// Patch merges JSON into obj, as the user.
func (e *Env) Patch(obj settle.Object, json string, opts ...settle.WriteOption) {
	e.Helper()
	e.OK(e.TryPatch(obj, json, opts...))
}

// TryPatch is Patch for a change that may be refused.
func (e *Env) TryPatch(obj settle.Object, json string, opts ...settle.WriteOption) error {
	return e.User.Patch(e.Context(), obj, types.MergePatchType, []byte(json), opts...)
}

// Delete deletes obj, as the user.
func (e *Env) Delete(obj settle.Object) {
	e.Helper()
	e.OK(e.User.Delete(e.Context(), obj))
}

// Grant lets the user who is named like the namespace do anything to resources in it.
func (e *Env) Grant(group string, resources ...string) {
	e.Helper()
	role := Create(e, &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.NS, GenerateName: "grant-"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: resources, Verbs: []string{"*"}}},
	})
	Create(e, &rbacv1.RoleBinding{
		ObjectMeta: e.Meta(role.Name),
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: e.NS}},
	})
}
