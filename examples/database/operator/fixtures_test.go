package operator_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

const operatorNamespace = operator.Name + "-system"

func startCluster(t *testing.T, opts ...settletest.ClusterOption) *rest.Config {
	t.Helper()
	return settletest.Cluster(t, append(opts, settletest.Manifests("../config/base/crds", "../config/base/rbac.yaml"))...)
}

// An env is one test's namespace, which admits only Pods that meet the restricted standard.
type env struct {
	*harness.Env
	key settle.Key // of the test's Database, and so of each child
}

func newEnv(t *testing.T, admin *rest.Config) *env {
	t.Helper()
	scheme, err := operator.Scheme()
	harness.Must(t, err)
	e := harness.New(t, admin, harness.Options{Scheme: scheme, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}})
	return &env{e, e.Key("db")}
}

// asOperator has only the rights of the generated ServiceAccount.
func asOperator(admin *rest.Config) *rest.Config {
	cfg := rest.CopyConfig(admin)
	cfg.Impersonate.UserName = "system:serviceaccount:" + operatorNamespace + ":" + operator.Name
	return cfg
}

// serveWebhooks runs an operator that sees no test's Databases, so that each test can start and stop its own.
func serveWebhooks(t *testing.T, admin *rest.Config) {
	t.Helper()
	harness.New(t, admin, harness.Options{Namespace: operatorNamespace}).NewOperator(operator.New, asOperator(admin)).Launch()
}

// A process is one run of the operator.
type process struct {
	*harness.Operator
	passes    atomic.Int64
	databases harness.Tally // passes by UID
}

// allWrites includes Events.
func (p *process) allWrites() []faults.Request { return p.Requests(faults.Match{Verb: faults.Write}) }

func (e *env) startOperator() *process {
	e.Helper()
	p := &process{Operator: e.NewOperator(settle.NewManager, asOperator(e.Config), func(o *settle.Options) { o.Name = operator.Name })}
	c := operator.Controller()
	reconcile := c.Reconcile
	c.Reconcile = func(ctx context.Context, pass *settle.Pass, db *v1.Database) error {
		p.passes.Add(1)
		p.databases.Add(string(db.UID))
		return reconcile(ctx, pass, db)
	}
	e.OK(settle.Register(p.Manager, c))
	p.Launch()
	return p
}

func (e *env) createDatabase(spec v1.DatabaseSpec) *v1.Database {
	e.Helper()
	return harness.Create(e, &v1.Database{ObjectMeta: e.Meta(e.key.Name), Spec: spec})
}

func (e *env) refused(what string, err error, want string) {
	e.Helper()
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want) {
		e.Errorf("%s: got %v, want a refusal that says %q", what, err, want)
	}
}

func awaitSuccessor[T settle.Object](e *env, old T) T {
	e.Helper()
	return harness.Await(e, e.key, func(obj T) error { return harness.Equal("is a new object", obj.GetUID() != old.GetUID(), true) })
}

// holds reads a condition as "kubectl wait --for=condition=…" does: it must be
// true, and not of an earlier generation.
func holds(db *v1.Database, conditionType string) bool {
	c := meta.FindStatusCondition(db.Status.Conditions, conditionType)
	return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration >= db.Generation
}

func (e *env) awaitCondition(conditionType string) *v1.Database {
	e.Helper()
	return harness.Await(e, e.key, func(db *v1.Database) error {
		if !holds(db, conditionType) {
			return fmt.Errorf("want %s at generation %d, got %+v", conditionType, db.Generation, db.Status.Conditions)
		}
		return nil
	})
}
