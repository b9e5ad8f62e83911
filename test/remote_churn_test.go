package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// A switchboard leads to one simulated cluster under any name in .invalid, except that those which start with "hanging" hang.
type switchboard struct {
	home, remote http.RoundTripper
	tokens       *harness.Tally
}

func (s switchboard) RoundTrip(req *http.Request) (*http.Response, error) {
	switch {
	case !strings.HasSuffix(req.URL.Host, ".remote.invalid"):
		return s.home.RoundTrip(req)
	case strings.HasPrefix(req.URL.Host, "hanging"):
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	s.tokens.Add(req.Header.Get("Authorization"))
	req = req.Clone(req.Context())
	req.Header.Del("Authorization")
	return s.remote.RoundTrip(req)
}

// A hub is a simulated operator that lists the Services of the cluster that is named like each ConfigMap.
type hub struct {
	*fleet
	*operator
	ready, tokens harness.Tally
}

func newHub(t *testing.T) *hub {
	e, cfg := simulatedEnv(t)
	h, remote := &hub{fleet: &fleet{env: e}}, harness.Simulate(t)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return switchboard{next, remote.Transport, &h.tokens} })
	h.operator = e.operatorAs(cfg)
	e.OK(settle.Register(h.Manager, settle.Controller[*corev1.ConfigMap]{Name: "hub", Workers: 1, Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
		there, err := p.In(ctx, settle.Target{Kubeconfig: settle.KeyOf(cm)})
		if err != nil {
			return err
		}
		if _, err = settle.List[*corev1.Service](ctx, there); err == nil {
			h.ready.Add(cm.Name)
		}
		return err
	}}))
	h.start()
	return h
}

func (h *hub) join(name, token string) {
	h.register(name, &rest.Config{Host: "https://" + name + ".remote.invalid", BearerToken: token})
	h.OK(h.User.Apply(h.Context(), &corev1.ConfigMap{ObjectMeta: h.Meta(name)}))
}

func TestRotationListsNothingAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t)
		h.join("edge", "old")
		time.Sleep(20 * time.Second)
		h.ClearLog()
		h.join("edge", "new")
		time.Sleep(5 * time.Second)
		old := h.tokens.Of("Bearer old")
		time.Sleep(5 * time.Minute)
		lists := h.Requests(faults.Match{Resource: "services", If: func(r faults.Request) bool {
			return r.Query.Has("sendInitialEvents") || !r.Query.Has("watch") && r.Query.Get("limit") != "1"
		}})
		harness.Must(t, errors.Join(
			harness.Equal("lists", fmt.Sprint(lists), "[]"),
			harness.Equal("watches go on", len(h.Requests(faults.Match{Resource: "services", Verb: "watch"})) > 2, true),
			harness.Equal("requests with the old token", h.tokens.Of("Bearer old"), old),
		))
	})
}

func TestClustersThatHangHoldNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t)
		for i := range 20 {
			h.join(fmt.Sprint("hanging", i), "")
		}
		h.join("well", "")
		time.Sleep(time.Second)
		harness.Must(t, harness.Equal("the healthy cluster has been read", h.ready.Of("well") > 0, true))
	})
}

func TestClustersThatLeaveCostNothingAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t)
		visit := func(names ...string) (goroutines int) {
			for _, name := range names {
				h.join(name, "")
			}
			time.Sleep(time.Minute)
			for _, name := range names {
				h.Delete(&corev1.ConfigMap{ObjectMeta: h.Meta(name)})
			}
			time.Sleep(2 * time.Minute)
			return goroutinesInBubble()
		}
		before := visit("first")
		var many []string
		for i := range 20 {
			many = append(many, fmt.Sprint("edge", i), fmt.Sprint("hanging", i))
		}
		after := visit(many...)
		h.ClearLog()
		time.Sleep(5 * time.Minute)
		harness.Must(t, errors.Join(
			harness.Equal("clusters that were read", h.ready.Distinct(), 21),
			harness.Equal("further goroutines", max(after-before, 0), 0),
			harness.Equal("requests elsewhere", len(h.Requests(faults.Match{If: func(r faults.Request) bool { return r.Resource != "configmaps" }})), 0),
		))
	})
}
