package ctrlclient_test

import (
	"context"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/ctrlclient"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

// With no controllers, nothing changes an object but the test.
var cluster = harness.Share(devcluster.Options{Bare: true}, "testdata/gadgets.yaml", "../test/testdata/widgets.yaml")

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard()) // or upstream prints a stack after 30 s
	harness.Main(m, cluster)
}

func newEnv(t *testing.T) *harness.Env {
	t.Helper()
	t.Parallel()
	return harness.New(t, cluster.Get(t).Config(), harness.Options{})
}

func upstream(e *harness.Env) client.Client {
	e.Helper()
	c, err := client.New(e.Config, client.Options{FieldOwner: "operator"})
	e.OK(err)
	return c
}

// overPass starts o, and returns a client over a pass that lasts until end is called.
func overPass(e *harness.Env, o *harness.Operator) (_ client.Client, end func()) {
	e.Helper()
	clients := make(chan client.Client, 1)
	ctx, end := context.WithCancel(e.Context())
	e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "lender", Timeout: 5 * testenv.Patience, Run: func(_ context.Context, p *settle.Pass) error {
		if ctx.Err() == nil {
			clients <- ctrlclient.For(p)
			<-ctx.Done()
		}
		return nil
	}}))
	o.Start()
	return harness.Receive(e, clients), end
}
