package webhook_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
	"github.com/settle-k8s/settle/webhook"
)

func testDefaultKeepsTheRest(e *env) {
	e.operator(settle.Options{}, webhook.Admission[*Gadget]{Default: func(_ context.Context, _ *webhook.Request, g *Gadget) error {
		g.Spec.Colour, g.Spec.Box.Width, g.Spec.Size = "red", 3, g.Spec.Size+2
		if g.Name == "cleared" {
			g.Spec.Lid.Width = 0
			return nil
		}
		g.Spec.Parts[1].Height, g.Spec.Stand = 4, nil
		g.Spec.Parts = append([]Box{{Width: 9, Height: 9}}, g.Spec.Parts...)
		return nil
	}}).start()

	// It is used at once: the request waits until the webhook is served.
	g := e.parse(`{apiVersion: example.com/v1, kind: Gadget, metadata: {namespace: default, name: defaulted},
		spec: {size: 9007199254740993, weight: 1000m, newer: {a: []}, stand: {newer: s}, parts: [{width: 1, newer: x}, {width: 2, newer: z}]}}`)
	e.OK(e.User.Create(e.Context(), g))
	spec, err := json.Marshal(g.Object["spec"])
	e.OK(err)
	e.OK(harness.Equal("spec", string(spec), `{"box":{"width":3},"colour":"red","newer":{"a":[]},`+
		`"parts":[{"height":9,"width":9},{"newer":"x","width":1},{"height":4,"newer":"z","width":2}],"size":9007199254740995,"weight":"1000m"}`))

	g = e.parse(`{apiVersion: example.com/v1, kind: Gadget, metadata: {namespace: default, name: cleared}, spec: {lid: {width: 1, newer: x}}}`)
	e.OK(e.User.Create(e.Context(), g))
	e.OK(harness.Says(g.Object["spec"], "lid:map[newer:x]"))
}

func strict() webhook.Admission[*Gadget] {
	spec := field.NewPath("spec")
	return webhook.Admission[*Gadget]{
		Default: func(_ context.Context, _ *webhook.Request, g *Gadget) error {
			if g.Spec.Colour == "" {
				g.Spec.Colour = "red"
			}
			return nil
		},
		Validate: func(_ context.Context, req *webhook.Request, g *Gadget) error {
			req.Warn("%s by %s,\ndry run %t", req.Operation, req.User.Username, req.DryRun)
			var invalid field.ErrorList
			if g.Spec.Size < 0 {
				invalid = append(invalid, field.Invalid(spec.Child("size"), g.Spec.Size, "cannot be negative"))
			}
			if g.Spec.Colour == "plaid" {
				return fmt.Errorf("looking up the colour: %w", apierrors.NewNotFound(corev1.Resource("configmaps"), "plaid"))
			}
			if kind, ok := strings.CutPrefix(g.Spec.Colour, "invalid for "); ok {
				return apierrors.NewInvalid(schema.GroupKind{Kind: kind}, g.Name, append(invalid, field.Required(spec.Child("box"), "")))
			}
			return invalid.ToAggregate()
		},
		ValidateUpdate: func(_ context.Context, _ *webhook.Request, before, after *Gadget) error {
			if before.Spec.Colour != after.Spec.Colour {
				return field.Forbidden(spec.Child("colour"), "cannot change")
			}
			return nil
		},
		ValidateDelete: func(_ context.Context, _ *webhook.Request, g *Gadget) error {
			if g.Labels["keep"] != "" {
				return errors.New("it is labelled to be kept")
			}
			return nil
		},
	}
}

func causes(err error) (fields string) {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) {
		for _, cause := range refusal.ErrStatus.Details.Causes {
			fields += cause.Field + " "
		}
	}
	return fields
}

func testValidation(e *env) {
	o := e.operator(settle.Options{}, strict()).start()
	err := e.User.Create(e.Context(), &Gadget{ObjectMeta: e.Meta("bad"), Spec: GadgetSpec{Size: -1}}, settle.DryRun())
	e.OK(errors.Join(harness.Equal("causes", causes(err), "spec.size "), harness.Says(err, "cannot be negative"), harness.Says(e.Warnings, "CREATE by admin, dry run true")))

	err = e.User.Create(e.Context(), &Gadget{ObjectMeta: e.Meta("bad"), Spec: GadgetSpec{Colour: "plaid"}})
	e.OK(errors.Join(harness.Equal("reason", apierrors.ReasonForError(err), metav1.StatusReasonForbidden), harness.Says(err, "looking up the colour")))

	err = e.User.Create(e.Context(), &Gadget{ObjectMeta: e.Meta("bad"), Spec: GadgetSpec{Size: -1, Colour: "invalid for Gadget"}})
	e.OK(errors.Join(harness.Equal("causes", causes(err), "spec.size spec.box "), harness.Says(err, "[spec.size: Invalid value: -1: cannot be negative, spec.box: Required value]")))
	err = e.User.Create(e.Context(), &Gadget{ObjectMeta: e.Meta("bad"), Spec: GadgetSpec{Colour: "invalid for Pod"}})
	e.OK(harness.Equal("reason", apierrors.ReasonForError(err), metav1.StatusReasonForbidden))

	err = e.User.Create(e.Context(), e.parse(`{apiVersion: example.com/v1, kind: Gadget, metadata: {namespace: default, name: bad}, spec: {size: large}}`))
	e.OK(harness.Says(err, "denied", "/spec/size"))

	g := &Gadget{ObjectMeta: e.Meta("good")}
	e.OK(e.User.Create(e.Context(), g))
	e.OK(harness.Equal("causes", causes(e.TryPatch(g, `{"spec": {"size": -1, "colour": "blue"}}`)), "spec.size spec.colour "))
	e.Patch(g, `{"metadata": {"labels": {"keep": "yes"}}}`)
	e.OK(harness.Says(e.Warnings, "UPDATE by admin, dry run false"))

	e.OK(harness.Says(e.User.Delete(e.Context(), g), "labelled to be kept"))
	e.Patch(g, `{"metadata": {"labels": null}}`)
	e.OK(e.User.Delete(e.Context(), g))

	const path = `webhook="/validate-example-com-v1-gadget"}`
	e.OK(harness.Says(o.get("metrics", "/metrics"),
		`controller_runtime_webhook_requests_total{code="200",`+path+" 10\n", "controller_runtime_webhook_latency_seconds_count{"+path+" 10\n",
		"controller_runtime_webhook_requests_in_flight{"+path, "settle_webhook_certificate_expiry_timestamp_seconds 1."))
}

func testOldObjectsCanGo(e *env) {
	lax := e.operator(settle.Options{}, webhook.Admission[*Gadget]{ValidateDelete: strict().ValidateDelete}).start()
	old := &Gadget{ObjectMeta: e.Meta("old"), Spec: GadgetSpec{Size: -1}}
	old.Finalizers = []string{"example.com/a"}
	unreadable := e.parse(`{apiVersion: example.com/v1, kind: Gadget, metadata: {namespace: default, name: unreadable}, spec: {size: large}}`)
	e.OK(errors.Join(e.User.Create(e.Context(), old), e.User.Create(e.Context(), unreadable)))
	e.OK(lax.Stop())

	e.operator(settle.Options{}, strict()).start()
	e.OK(e.User.Delete(e.Context(), old))
	e.OK(harness.Says(e.TryPatch(old, `{"metadata": {"finalizers": null, "labels": {"smuggled": "in"}}}`), "cannot be negative"))
	e.Patch(old, `{"metadata": {"finalizers": null}}`)
	_, err := settle.Get[*Gadget](e.Context(), e.User, settle.KeyOf(old))
	e.OK(harness.Equal("is gone", apierrors.IsNotFound(err), true))

	e.OK(harness.Says(e.User.Delete(e.Context(), unreadable), "repair the stored object first"))
	e.OK(harness.Says(e.TryPatch(unreadable, `{"spec": {"size": -1}}`), "cannot be negative"))
	e.Patch(unreadable, `{"spec": {"size": 1}}`)
	e.OK(harness.Says(e.Warnings, "the change was not checked"))
}

func testPanic(e *env) {
	const password = "correct horse"
	o := e.operator(settle.Options{}, allowing())
	e.OK(webhook.Register(o.Manager, webhook.Admission[*corev1.Secret]{Validate: func(_ context.Context, req *webhook.Request, s *corev1.Secret) error {
		if req.Warn("weak: %s", s.Data["password"]); s.Name == "panic" {
			panic("cannot parse " + string(s.Data["password"]))
		}
		return field.Invalid(field.NewPath("data"), string(s.Data["password"]), "is weak")
	}}))
	o.start()
	create := func(name string) error {
		secret := &corev1.Secret{ObjectMeta: e.Meta(name), StringData: map[string]string{"password": password}}
		secret.Labels, secret.Annotations = map[string]string{"checked": "yes"}, map[string]string{"note": "JSON but not YAML: \x7f"}
		return e.User.Create(e.Context(), secret)
	}
	panicked, invalid := create("panic"), create("weak")
	e.OK(errors.Join(harness.Says(panicked, "denied the request: panic: cannot parse [redacted]"), harness.Says(invalid, "is weak"), harness.Says(o.Log, "A webhook panicked", "admission_test.go")))
	if all := fmt.Sprintf("%v %#v %v %v", panicked, invalid.(*apierrors.StatusError).ErrStatus.Details, o.Log, e.Warnings); strings.Contains(all+invalid.Error(), password) { //nolint:errorlint // it is not wrapped
		e.Errorf("the password shows in: %s", all)
	}
	e.OK(harness.Says(o.get("metrics", "/metrics"), "controller_runtime_webhook_panics_total 1\n"))
}

func TestMistakesAreNamed(t *testing.T) {
	manager := func() *settle.Manager {
		mgr, err := settle.NewManager(&rest.Config{Host: "https://127.0.0.1:0"}, settle.Options{Name: "gadgets", Scheme: gadgetScheme()})
		if err != nil {
			t.Fatal(err)
		}
		return mgr
	}
	options := func(opts settle.Options) error {
		opts.Name = "gadgets"
		_, err := settle.NewManager(&rest.Config{Host: "https://127.0.0.1:0"}, opts)
		return err
	}
	taken := manager()
	if err := errors.Join(webhook.Register(taken, allowing()), webhook.RegisterConversion(taken, betaConversion())); err != nil {
		t.Fatal(err)
	}
	for want, err := range map[string]error{
		"is nil":          webhook.Register(nil, allowing()),
		"has no function": webhook.Register(manager(), webhook.Admission[*Gadget]{}),
		"Admission.Kind":  webhook.Register(manager(), webhook.Admission[*unstructured.Unstructured]{}),
		"no group, version and kind": webhook.Register(manager(), webhook.Admission[*unstructured.Unstructured]{
			Kind: schema.GroupVersionKind{Version: "v1", Kind: "{Kind}"}, Default: func(context.Context, *webhook.Request, *unstructured.Unstructured) error { return nil },
		}),
		"AddToScheme":              webhook.Register(manager(), webhook.Admission[*gadget[int]]{}),
		"already registered":       webhook.Register(taken, allowing()),
		"already has a conversion": webhook.RegisterConversion(taken, betaConversion()),
		"set both":                 webhook.RegisterConversion(manager(), webhook.Conversion[*Gadget, *BetaGadget]{}),
		"is already v1":            webhook.RegisterConversion(taken, idle[*BetaGadget, *AlphaGadget]()),
		"two versions of one kind": webhook.RegisterConversion(manager(), idle[*Gadget, *corev1.Pod]()),
		"but no address":           options(settle.Options{WebhookCertDir: "certs"}),
		"NAMESPACE/NAME":           options(settle.Options{WebhookService: "a/b/c"}),
	} {
		if err := harness.Says(err, want); err != nil {
			t.Error(err)
		}
	}
}

func idle[Hub, Spoke settle.Object]() webhook.Conversion[Hub, Spoke] {
	return webhook.Conversion[Hub, Spoke]{ToHub: func(Spoke, Hub) error { return nil }, FromHub: func(Hub, Spoke) error { return nil }}
}

func testSubresource(e *env) {
	o := e.operator(settle.Options{}, allowing())
	e.OK(webhook.Register(o.Manager, webhook.Admission[*corev1.Namespace]{Validate: func(_ context.Context, req *webhook.Request, _ *corev1.Namespace) error {
		return fmt.Errorf("it came through %q", req.Subresource)
	}}))
	o.start()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	patch := []byte(`{"status": {"conditions": [{"type": "Checked", "status": "True"}]}}`)
	e.OK(harness.Says(e.User.Patch(e.Context(), ns, types.MergePatchType, patch, settle.Subresource(ns, "status")), `it came through "status"`))
}
