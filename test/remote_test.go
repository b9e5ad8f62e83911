package test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func (f *fleet) workload() []settle.Object {
	return []settle.Object{specimen(f.env, aSecret), specimen(f.env, aDeployment), specimen(f.env, aService), specimen(f.env, aClusterRole)}
}

func TestChildrenInAnotherClusterAreRepairedPrunedAndCollected(t *testing.T) {
	f := newFleet(t)
	children := f.workload()
	o := settled(f.env, placing(children...))
	for _, child := range children {
		_, err := lookUp(f.env, child)
		f.OK(errors.Join(holds(f.remote, child, "{.metadata.ownerReferences}", ""), harness.Equal("absent at home", apierrors.IsNotFound(err), true)))
	}
	f.OK(holds(f.remote, children[1], "{.spec.template.spec.containers[0].image}", "app"))
	edit(f.remote, children[1], inContainer(`image: drifted`))
	f.Eventually(func() error { return holds(f.remote, children[1], "{.spec.template.spec.containers[0].image}", "app") })

	originals := currentOfEach(f.remote, children...)
	o = restarted(f.env, o, placing(children...))
	staysQuiet(f.env, o)
	f.OK(unchanged(f.remote, originals...))

	resize(f.env, 1)
	awaitDeleted(f.remote, children[0])
	f.OK(errors.Join(survive(f.remote, originals[1:]...), o.Stop()))
	deleteOwner(f.env, metav1.DeletePropagationBackground)
	f.operator().widgets(placing(children...)).start()
	harness.AwaitGone[*Widget](f.env, f.Key("w"))
	awaitDeleted(f.remote, children...)
}

func TestClusterThatAPassNoLongerAsksForIsPruned(t *testing.T) {
	f := newFleet(t)
	children := f.workload()
	settled(f.env, placing(children...))
	originals := currentOfEach(f.remote, children...)

	f.register("alias", f.remote.Config)
	edit(f.env, specimen(f.env, aWidget), `{spec: {mode: alias}}`)
	f.awaitReady("w")
	f.OK(survive(f.remote, originals...))

	edit(f.env, specimen(f.env, aWidget), `{spec: {mode: missing}}`)
	f.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NotFound", "missing")
	f.OK(survive(f.remote, originals...))

	edit(f.env, specimen(f.env, aWidget), `{spec: {mode: none}}`)
	f.awaitReady("w")
	awaitDeleted(f.remote, children...)
}

func TestOrphanPropagationSparesChildrenInAnotherCluster(t *testing.T) {
	f := newFleet(t)
	children := f.workload()
	f.OK(settled(f.env, placing(children...)).Stop())
	originals := currentOfEach(f.remote, children...)
	deleteOwner(f.env, metav1.DeletePropagationOrphan)
	awaitFinalizers(f.env, "w", ourFinalizer)
	f.operator().widgets(placing(children...)).start()
	harness.AwaitGone[*Widget](f.env, f.Key("w"))
	f.OK(survive(f.remote, originals...))

	f.widget("w", WidgetSpec{})
	f.awaitReady("w")
	f.OK(survive(f.remote, originals...))
}

func TestReadsInAnotherClusterSeeWritesAndWake(t *testing.T) {
	f := newFleet(t)
	settled(f.env, settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		there, err := p.In(ctx, settle.Target{Kubeconfig: f.Key("edge")})
		if err != nil {
			return err
		}
		if _, err := there.In(ctx, settle.Target{}); err == nil {
			return errors.New("the pass leads back home")
		}
		if err := there.Apply(ctx, &corev1.ConfigMap{ObjectMeta: f.Meta("mine")}); err != nil {
			return err
		}
		found, err := settle.List[*corev1.ConfigMap](ctx, there, settle.InNamespace(f.NS))
		w.Status.Note = fmt.Sprint(len(found))
		return err
	}})
	f.OK(harness.Equal("ConfigMaps", f.awaitReady("w").Status.Note, "1"))
	f.remote.configMap("theirs", "")
	harness.Await(f.env, f.Key("w"), func(w *Widget) error { return harness.Equal("ConfigMaps", w.Status.Note, "2") })
}

func TestClusterThatIsDownBlocksOnlyItsOwners(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]lineState{"it refuses": lineCut, "it hangs": lineHanging} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			child := specimen(f.env, aConfigMap)
			controller := placing(child)
			controller.Workers = 1
			o := settled(f.env, controller, func(o *settle.Options) { o.HealthAddress = "127.0.0.1:0" })
			original := current(f.remote, child)

			f.line.set(state)
			f.widget("homebody", WidgetSpec{Mode: "none"})
			f.awaitReady("homebody")
			f.awaitCondition("w", "Blocked", metav1.ConditionTrue, "ClusterUnreachable", "edge")
			resp, err := http.Get("http://" + o.Address("probes") + "/readyz")
			f.OK(err)
			f.OK(errors.Join(resp.Body.Close(), harness.Equal("/readyz", resp.StatusCode, http.StatusOK)))

			f.remote.Delete(afresh(child))
			f.line.set(lineOpen)
			awaitSuccessor(f.remote, original)
			f.awaitReady("w")
		})
	}
}

func TestDeletionWaitsForAClusterThatIsDown(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		then    func(*fleet)
		remains bool
	}{
		"until it is back": {func(f *fleet) { f.line.set(lineOpen) }, false},
		"or is abandoned": {func(f *fleet) {
			edit(f.env, specimen(f.env, aWidget), `{metadata: {annotations: {settle-k8s.github.io/abandon: `+f.NS+`/edge}}}`)
		}, true},
		"or is deregistered": {func(f *fleet) { f.Delete(&corev1.Secret{ObjectMeta: f.Meta("edge")}) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			child := specimen(f.env, aConfigMap)
			settled(f.env, placing(child))
			original := current(f.remote, child)
			f.line.set(lineCut)
			deleteOwner(f.env, metav1.DeletePropagationBackground)
			f.awaitCondition("w", "Blocked", metav1.ConditionTrue, "ClusterUnreachable", "settle-k8s.github.io/abandon")

			c.then(f)
			harness.AwaitGone[*Widget](f.env, f.Key("w"))
			if !c.remains {
				awaitDeleted(f.remote, child)
				return
			}
			f.OK(errors.Join(survive(f.remote, original), harness.Says(f.awaitEvent("w", corev1.EventTypeWarning, "ChildrenLeftBehind").Message, "edge", "ConfigMap")))
		})
	}
}

func TestNameThatComesToMeanAnotherClusterPrunesNothingThere(t *testing.T) {
	f := newFleet(t)
	child := specimen(f.env, aConfigMap)
	o := settled(f.env, placing(child))

	// The other cluster is a clone, as far as this child goes. Any other would do, so it is the operator's own.
	clone := current(f.remote, child)
	clone.SetResourceVersion("")
	clone.SetUID("")
	harness.Create(f.env, clone)
	f.OK(o.Stop())
	f.register("edge", f.Config)
	resize(f.env, 1)
	f.operator().widgets(placing(child)).start()
	f.awaitReady("w")
	deleteOwner(f.env, metav1.DeletePropagationBackground)
	harness.AwaitGone[*Widget](f.env, f.Key("w"))
	f.OK(errors.Join(survive(f.env, clone), harness.Says(f.awaitEvent("w", corev1.EventTypeWarning, "ChildrenLeftBehind").Message, "another cluster")))
}

func TestNamesakeInAnotherClusterKeepsItsChildren(t *testing.T) {
	f := newFleet(t)
	child := specimen(f.env, aConfigMap)
	settled(f.remote, intending(nil, child))
	original := current(f.remote, child)
	f.operator().widgets(placing(child)).start()
	f.widget("w", WidgetSpec{})
	f.awaitCondition("w", "Blocked", metav1.ConditionTrue, "OwnedByAnother")
	deleteOwner(f.env, metav1.DeletePropagationBackground)
	harness.AwaitGone[*Widget](f.env, f.Key("w"))
	f.OK(unchanged(f.remote, original))
}

func TestRotatedCredentialsTakeEffectAndAnEmptiedSecretDisconnects(t *testing.T) {
	f := newFleet(t)
	as := func(user string) *rest.Config {
		cfg, err := f.remote.cluster.UserConfig(f.NS + user)
		f.OK(err)
		return f.line.through(cfg)
	}
	binding := harness.Create(f.remote, &rbacv1.RoleBinding{
		ObjectMeta: f.Meta("operator"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "User", Name: f.NS + "old"}, {Kind: "User", Name: f.NS + "new"}},
	})
	f.register("edge", as("old"))
	child := specimen(f.env, aConfigMap)
	o := settled(f.env, placing(child))

	f.register("edge", as("new"))
	harness.Sees(o, harness.Get[*corev1.Secret](f.env, f.Key("edge")))
	o.rerun("w")
	f.OK(f.remote.User.Edit(f.Context(), binding, func() error { binding.Subjects = binding.Subjects[1:]; return nil }))
	edit(f.remote, child, `{data: {value: drifted}}`)
	f.Eventually(func() error { return holds(f.remote, child, "{.data.value}", "ours") })

	f.register("edge", as("nobody"))
	f.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Forbidden", "nobody")

	f.Patch(&corev1.Secret{ObjectMeta: f.Meta("edge")}, `{"data":null}`)
	f.awaitCondition("w", "Blocked", metav1.ConditionTrue, "InvalidKubeconfig", "holds nothing")
	f.Eventually(func() error { return harness.Equal("connections", f.line.open(), 0) })
}

func TestOtherClustersGetNoneOfTheOperatorsCredentials(t *testing.T) {
	e := newEnv(t)
	var requests, withToken atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Header.Get("X-Home") != "" || r.Header.Get("Authorization") != "" {
			withToken.Add(1)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	(&fleet{env: e}).register("edge", &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: pemOf(server)}})
	home := e.cluster.Config()
	home.Wrap(func(next http.RoundTripper) http.RoundTripper { return addingHeader{next} })
	e.operatorAs(home).widgets(placing(specimen(e, aConfigMap))).start()
	e.widget("w", WidgetSpec{})
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "ClusterUnreachable", "503")
	e.OK(errors.Join(harness.Equal("it was asked", requests.Load() > 0, true), harness.Equal("requests with credentials", withToken.Load(), 0)))
}

func pemOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

type addingHeader struct{ next http.RoundTripper }

func (a addingHeader) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("X-Home", "a token")
	return a.next.RoundTrip(req)
}

func TestDryRunChangesNothingInAnotherCluster(t *testing.T) {
	f := newFleet(t)
	child := specimen(f.env, aConfigMap)
	o := f.operator(func(o *settle.Options) { o.DryRun = true }).widgets(placing(child)).start()
	f.widget("w", WidgetSpec{})
	o.AwaitLog("would have created", "ConfigMap "+f.NS+"/child in cluster "+f.NS+"/edge")
	_, err := lookUp(f.remote, child)
	f.OK(harness.Equal("absent", apierrors.IsNotFound(err), true))
}
