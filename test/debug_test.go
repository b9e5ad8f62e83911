package test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/inspect"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// tokenFor returns the token of a new ServiceAccount that may get the non-resource URLs.
func (e *env) tokenFor(account string, urls ...string) string {
	if len(urls) > 0 {
		name := metav1.ObjectMeta{Name: e.NS + "-" + account}
		harness.Create(e, &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{NonResourceURLs: urls, Verbs: []string{"get"}}}})
		harness.Create(e, &rbacv1.ClusterRoleBinding{
			ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: e.NS, Name: account}},
		})
	}
	request := &authenticationv1.TokenRequest{}
	e.OK(e.User.Create(e.Context(), request, settle.Subresource(harness.Create(e, &corev1.ServiceAccount{ObjectMeta: e.Meta(account)}), "token")))
	return request.Status.Token
}

func TestDebugServerBeyondLoopbackNeedsTLSAndAnAuthorizedToken(t *testing.T) {
	e := newEnv(t)
	o := e.operator(func(o *settle.Options) { o.DebugAddress = "0.0.0.0:0" }).widgets(settle.Controller[*Widget]{}).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	_, port, err := net.SplitHostPort(o.Address("the debug page"))
	address := "127.0.0.1:" + port
	e.OK(errors.Join(err, answers("http://"+address+explain.OverviewPath, nil, http.StatusBadRequest)))

	with := func(token string) func(*http.Request, *http.Transport) {
		return func(r *http.Request, t *http.Transport) {
			r.Header.Set("Authorization", "Bearer "+token)
			t.TLSClientConfig = &tls.Config{InsecureSkipVerify: true} // it is self-signed
		}
	}
	scraper, reader := e.tokenFor("scraper", "/metrics"), e.tokenFor("reader", "/debug/settle")
	e.OK(answers("https://"+address+"/", with(""), http.StatusOK, "<html"))
	for _, path := range []string{explain.OverviewPath, explain.ObjectsPath, explain.ExplainPath + "?kind=widget&name=w"} {
		for token, code := range map[string]int{"": http.StatusUnauthorized, "made-up": http.StatusUnauthorized, scraper: http.StatusForbidden, reader: http.StatusOK} {
			e.Eventually(func() error { return answers("https://"+address+path, with(token), code) })
		}
	}

	ask := func(address string, credentials inspect.Credentials) error {
		client, err := inspect.NewClient(address, credentials)
		e.OK(err)
		return second(client.Stories(e.Context(), "widget", "", "w"))
	}
	e.OK(ask(address, inspect.Credentials{Token: reader, Insecure: true}))
	harness.Fails(t, ask(address, inspect.Credentials{}), "--token-file")
	harness.Fails(t, ask(address, inspect.Credentials{Token: reader}), "--certificate-authority")
	harness.Fails(t, ask("https://"+address, inspect.Credentials{Token: scraper, Insecure: true}), "nonResourceURL /debug/settle")
}

func TestStoryAndStatusSayWhenTheyAreStale(t *testing.T) {
	e := newEnv(t)
	o := e.operator(recording).widgets(settle.Controller[*Widget]{}).start()
	e.widget("w", WidgetSpec{})
	o.explains("w", "State     Ready")
	views := func() string {
		overview, err := o.inspect().Overview(e.Context())
		e.OK(err)
		return inspect.Status(overview.Value) + o.explains("w")
	}
	says := func(times int) func() error {
		return func() error { return harness.Equal("mentions of staleness", strings.Count(views(), "Stale"), times) }
	}
	e.OK(says(0)())

	outage := o.Always(faults.Match{}, faults.Refuse())
	o.CutWatches(faults.Match{})
	e.Eventually(says(2))
	o.explains("w", "about Widget", "refused")
	e.OK(answers("http://"+o.Address("the debug page")+explain.ObjectsPath, nil, http.StatusOK, `"stale":"`))
	outage.Lift()
	e.Eventually(says(0))
}

func TestStoryIsStaleWhileTheServerIsFrozen(t *testing.T) {
	e := newEnv(t)
	o := e.operator(recording).widgets(settle.Controller[*Widget]{}).start()
	e.widget("w", WidgetSpec{})
	o.explains("w", "State     Ready")
	frozen := o.Always(faults.Match{}, faults.Block())
	defer frozen.Lift()
	o.SilenceWatches(faults.Match{})
	o.explains("w", "Stale     The API server has said nothing about Widget")
}

func TestRecordHasTheReasonThatSetReadyGave(t *testing.T) {
	e := newEnv(t)
	o := e.operator(recording).widgets(settle.Controller[*Widget]{Reconcile: func(_ context.Context, p *settle.Pass, _ *Widget) error {
		p.SetReady(metav1.ConditionFalse, "ScaledToZero", "it has no replicas")
		return nil
	}}).start()
	e.widget("w", WidgetSpec{})
	o.explains("w", "(ScaledToZero): SetReady made the condition False: it has no replicas")
	e.OK(answers("http://"+o.Address("the debug page")+explain.ObjectsPath+"?text=scaled+zero", nil, http.StatusOK, `"total":1`))
}

func TestFightsAreCountedByWriterAndField(t *testing.T) {
	e := newEnv(t)
	ours := map[string]string{"a": "ours", "b": "ours", "c": "ours", "d": "ours"}
	o := e.operator(recording).widgets(intending(nil, &corev1.ConfigMap{ObjectMeta: e.Meta("c"), Data: ours})).start()
	e.widget("w", WidgetSpec{})
	change := func(manager, field string) {
		e.awaitData("c", fmt.Sprint(ours))
		e.Patch(&corev1.ConfigMap{ObjectMeta: e.Meta("c")}, `{"data":{"`+field+`":"theirs"}}`, settle.FieldManager(manager))
		e.awaitData("c", fmt.Sprint(ours))
		o.rerun("w")
	}
	for field := range ours {
		change("writer-of-"+field, field)
	}
	if err := o.Reports("settle_diagnoses", 0); err != nil {
		t.Errorf("after four writers changed a field each: %v", err)
	}

	for range 4 {
		change("argocd", "a")
	}
	change("kubectl-edit", "b")
	overview, err := o.inspect().Overview(e.Context())
	e.OK(errors.Join(err, harness.Says(overview.Value.Diagnoses, "argocd keeps changing data.a of ConfigMap"), harness.Equal("diagnoses", len(overview.Value.Diagnoses), 1)))
}

func TestFightWithAnUnknownWriterSaysSo(t *testing.T) {
	e := newEnv(t)
	o := e.operator(recording).widgets(ownsConfig(ensureConfig())).start()
	e.widget("w", WidgetSpec{Mode: "ours"})
	for range 4 { // whoever removes a field comes to own nothing
		e.Patch(e.awaitData("w", "map[value:ours]"), `{"data":null}`)
		e.awaitData("w", "map[value:ours]")
		o.rerun("w")
	}
	o.diagnoses("w", "FieldFight", "an unknown writer keeps changing data.value")
	o.explains("w", "changed by an unknown writer")
}
