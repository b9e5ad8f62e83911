package test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func createsOfChildren() faults.Match { return faults.Match{Verb: "create", Resource: "configmaps"} }

// triedOneName checks that however its creates interleave with the server's commits, there is one object.
func (o *operator) triedOneName() {
	o.env.Helper()
	var tried harness.Tally
	for _, r := range o.Requests(createsOfChildren()) {
		tried.Add(r.Name)
	}
	o.env.OK(harness.Equal("names tried", tried.Distinct(), 1))
}

func TestUnansweredCreateKeepsItsNameThroughThrottling(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(ownsConfig(keepCount))
	o.Once(createsOfChildren(), faults.Fail(http.StatusGatewayTimeout)) // for all the client knows, it may yet commit
	throttled := o.Times(5, createsOfChildren(), faults.Fail(http.StatusTooManyRequests))
	o.start()
	e.widget("w", WidgetSpec{Size: 1})
	e.awaitReady("w")
	e.OK(harness.Equal("throttled", throttled.Hits(), 5))
	o.triedOneName()
}

// A flakyProxy answers the first creates itself, as one does that has lost its connection to the server.
type flakyProxy struct {
	next http.RoundTripper
	left *atomic.Int32
}

func (p flakyProxy) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/configmaps") || p.left.Add(-1) < 0 {
		return p.next.RoundTrip(r)
	}
	return &http.Response{StatusCode: http.StatusBadGateway, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("no upstream")), Request: r}, nil
}

func TestCreateThatAProxyAnsweredKeepsItsName(t *testing.T) {
	e := newEnv(t)
	var left atomic.Int32
	left.Store(6)
	cfg := e.cluster.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return flakyProxy{next, &left} })
	o := e.operatorAs(cfg).widgets(ownsConfig(keepCount)).start()
	e.widget("w", WidgetSpec{Size: 1})
	e.awaitReady("w")
	e.OK(harness.Equal("attempts", len(o.Requests(createsOfChildren())), 7))
	o.triedOneName()
}

func TestUnansweredCreateKeepsItsNameThroughALostLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg, e.elected(15*time.Second))
		e.OK(settle.Register(o.Manager, settle.Controller[*corev1.Secret]{
			Name: "secret", Owns: []settle.Object{&corev1.ConfigMap{}},
			Reconcile: keepOneChild,
		}))
		o.start()
		time.Sleep(time.Minute)
		stall := o.Always(faults.Match{Verb: faults.Write}, faults.Block())
		s := harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s")})
		time.Sleep(20 * time.Second)
		e.OK(harness.Says(o.Log.String(), "Gave up the Lease"))
		stall.Lift()
		time.Sleep(time.Minute)
		children, err := settle.List[*corev1.ConfigMap](e.Context(), e.User, settle.InNamespace(e.NS), settle.OwnedBy(s))
		e.OK(errors.Join(err, harness.Equal("children", len(children), 1)))
		o.triedOneName()
	})
}

func TestUnansweredCreateHoldsItsKeyBackThroughAHandover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		replica := func() *operator {
			o := e.operatorAs(cfg, e.elected(15*time.Second))
			e.OK(settle.Register(o.Manager, settle.Controller[*corev1.Secret]{Name: "secret", Owns: []settle.Object{&corev1.ConfigMap{}}, Reconcile: keepOneChild}))
			o.start()
			time.Sleep(time.Minute)
			return o
		}
		children := func(s *corev1.Secret) int {
			found, err := settle.List[*corev1.ConfigMap](e.Context(), e.User, settle.InNamespace(e.NS), settle.OwnedBy(s))
			e.OK(err)
			return len(found)
		}
		old, _ := replica(), replica()
		old.Always(createsOfChildren(), faults.Fail(http.StatusGatewayTimeout))
		late, never := harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("late")}), harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("never")})
		time.Sleep(5 * time.Second)
		e.OK(old.Stop())
		unrelated := harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("unrelated")})
		time.Sleep(30 * time.Second)
		e.OK(harness.Equal("children of an unrelated owner", children(unrelated), 1))

		committed := &corev1.ConfigMap{ObjectMeta: e.Meta("child-late")}
		committed.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(late, corev1.SchemeGroupVersion.WithKind("Secret"))}
		harness.Create(e, committed)
		time.Sleep(45 * time.Second)
		e.OK(errors.Join(
			harness.Equal("children where the create was committed late", children(late), 1),
			harness.Equal("children where it never was", children(never), 1),
			harness.Equal("annotations of the Lease", len(e.lease().Annotations), 0),
		))
	})
}

func keepOneChild(ctx context.Context, p *settle.Pass, s *corev1.Secret) error {
	if children, err := settle.List[*corev1.ConfigMap](ctx, p, settle.OwnedBy(s)); err != nil || len(children) > 0 {
		return err
	}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "child-"}}
	return errors.Join(p.Own(child), p.Create(ctx, child))
}
