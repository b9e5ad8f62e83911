package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/server/endpoint"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

func testConversion(e *env) {
	o := e.operator(settle.Options{}, strict()).start()
	alpha := func(name, size string) error {
		g := &AlphaGadget{ObjectMeta: e.Meta(name)}
		g.Spec.Size, g.Labels = size, map[string]string{"test": "conversion"}
		return e.User.Create(e.Context(), g)
	}
	e.OK(errors.Join(alpha("a", "26"), alpha("b", "3")))
	e.OK(harness.Says(alpha("c", "-1"), "cannot be negative")) // the hub's webhook sees every version
	e.OK(harness.Says(alpha("c", "large"), "converting Gadget default/c from example.com/v1alpha1 to example.com/v1: the size is no number"))
	e.OK(harness.Says(alpha("c", "panic"), "panic: out of cheese"))
	e.OK(harness.Says(o.get("metrics", "/metrics"), "controller_runtime_conversion_webhook_panics_total 1\n"))

	e.Eventually(func() error { // the server's own cache of the version has to recover first
		all, err := settle.List[*BetaGadget](e.Context(), e.User)
		var got string
		for _, g := range all {
			if g.Labels["test"] == "conversion" {
				got += fmt.Sprint(g.Name, g.Spec)
			}
		}
		return errors.Join(err, harness.Equal("Gadgets", got, "a{2 2}b{0 3}"))
	})
}

func gadgetCRD() *unstructured.Unstructured {
	crd := &unstructured.Unstructured{}
	crd.SetGroupVersionKind(endpoint.CRDKind())
	crd.SetName("gadgets.example.com")
	return crd
}

func (e *env) storeAs(version, other int) {
	e.OK(e.User.Patch(e.Context(), gadgetCRD(), types.JSONPatchType, fmt.Appendf(nil,
		`[{"op": "add", "path": "/spec/versions/%d/storage", "value": true}, {"op": "add", "path": "/spec/versions/%d/storage", "value": false}]`, version, other)))
}

func testStartsOnOldVersions(e *env) {
	earlier := e.operator(settle.Options{}, allowing()).start()
	e.storeAs(2, 0)
	var old *Gadget
	e.Eventually(func() error { // until the server stores v1alpha1, which has no colour
		old = &Gadget{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-public", GenerateName: "old-"}, Spec: GadgetSpec{Size: 7, Colour: "red"}}
		return errors.Join(e.User.Create(e.Context(), old), harness.Equal("colour", old.Spec.Colour, ""))
	})
	e.OK(earlier.Stop())
	e.storeAs(0, 2)

	// A Service brings conversions only to a ready Pod, so no read can work until it is.
	injector := faults.New()
	unrouted := injector.Always(faults.Match{Resource: "gadgets"}, faults.Block())
	e.Config = injector.Wrap(e.Config)
	o := e.operator(settle.Options{Namespaces: []string{old.Namespace}, LeaderElection: true, LeaseNamespace: "default"}, allowing())
	reconciled := &testenv.Transcript{}
	e.OK(settle.Register(o.Manager, settle.Controller[*Gadget]{Name: "gadget", Reconcile: func(_ context.Context, _ *settle.Pass, g *Gadget) error {
		fmt.Fprintln(reconciled, g.Name, g.Spec.Size)
		return nil
	}}))
	o.start().awaitReady()
	<-unrouted.Hit()
	unrouted.Lift()
	e.Eventually(func() error { return harness.Says(reconciled, old.Name+" 7") })
}

// failing is a test that keeps its failure.
type failing struct {
	testing.TB
	message string
}

func (f *failing) Fatalf(format string, args ...any) {
	f.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestRoundTripFindsWhatAConversionLoses(t *testing.T) {
	sizeOnly := func(g *Gadget) { g.Spec = GadgetSpec{Size: g.Spec.Size} }
	number := func(g *AlphaGadget) { g.Spec.Size = strconv.Itoa(len(g.Spec.Size)) }
	settletest.RoundTrip(t, alphaConversion(), sizeOnly, number)

	for want, check := range map[string]func(testing.TB){
		`"colour"`:              func(t testing.TB) { settletest.RoundTrip(t, alphaConversion(), nil, number) },
		"the size is no number": func(t testing.TB) { settletest.RoundTrip(t, alphaConversion(), sizeOnly, nil) },
		`"Singles"`:             func(t testing.TB) { settletest.RoundTrip(t, betaConversion(), sizeOnly, nil) }, // 13 singles come back as 1
	} {
		f, done := &failing{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			check(f)
		}()
		<-done
		if err := harness.Says(f.message, want); err != nil {
			t.Error(err)
		}
	}
}
