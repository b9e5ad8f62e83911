package test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

type reconcileFunc = func(context.Context, *settle.Pass, *Widget) error

// ensureConfig gives each widget a ConfigMap of its name that holds its mode.
func ensureConfig(opts ...settle.EnsureOption) reconcileFunc {
	return func(ctx context.Context, p *settle.Pass, w *Widget) error {
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name}, Data: map[string]string{"value": w.Spec.Mode}}, opts...)
	}
}

func ownsConfig(reconcile reconcileFunc) settle.Controller[*Widget] {
	return settle.Controller[*Widget]{Owns: []settle.Object{&corev1.ConfigMap{}}, Reconcile: reconcile}
}

func (e *env) awaitData(name, want string) *corev1.ConfigMap {
	e.Helper()
	return harness.Await(e, e.Key(name), func(cm *corev1.ConfigMap) error { return harness.Equal("data", fmt.Sprint(cm.Data), want) })
}

// mutateDeployments has a webhook on loopback rewrite the image of each Deployment in the namespace.
func (e *env) mutateDeployments() {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"mirror/app"}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	e.Cleanup(server.Close)
	hook := harness.Create(e, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: e.NS},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "mirror.example.com",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.NS}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}},
			}},
		}},
	})
	e.Cleanup(func() { _ = e.User.Delete(context.Background(), hook) })
	e.Eventually(func() error {
		probe := deployment("probe")
		probe.Namespace = e.NS
		return errors.Join(e.User.Create(e.Context(), probe, settle.DryRun()), harness.Equal("image", probe.Spec.Template.Spec.Containers[0].Image, "mirror/app"))
	})
}

// ensureAwkward ensures children that never compare equal to what the server stores.
func ensureAwkward(ctx context.Context, p *settle.Pass, _ *Widget) error {
	d := deployment("d")
	d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "a", Operator: corev1.TolerationOpExists}}
	d.Spec.Template.Spec.SecurityContext = &corev1.PodSecurityContext{}
	d.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A", Value: "1"}}
	d.Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("1024Mi")}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "s", Finalizers: []string{"example.com/hold"}}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "d"},
		Ports:    []corev1.ServicePort{{Name: "tcp", Port: 53}, {Name: "udp", Port: 53, Protocol: corev1.ProtocolUDP}},
	}}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, StringData: map[string]string{"value": "plain"}}
	template := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "PodTemplate", "metadata": map[string]any{"name": "t", "labels": map[string]string{}},
		"template": map[string]any{"spec": map[string]any{
			"hostNetwork": false, "tolerations": []any{}, "volumes": []any{}, "terminationGracePeriodSeconds": 5,
			"containers": []map[string]any{{"name": "main", "image": "app", "env": []any{}, "resources": map[string]any{"limits": map[string]any{"cpu": "1000m"}}}},
		}},
	}}
	return errors.Join(p.Ensure(ctx, d), p.Ensure(ctx, service), p.Ensure(ctx, secret), p.Ensure(ctx, template), p.Prune(ctx))
}

func TestEnsureWritesOnceAndStillRepairsDrift(t *testing.T) {
	e := newEnv(t)
	e.mutateDeployments()
	controller := settle.Controller[*Widget]{
		Owns:      []settle.Object{&appsv1.Deployment{}, &corev1.Service{}, &corev1.Secret{}, &corev1.PodTemplate{}},
		Reconcile: ensureAwkward,
	}
	e.widget("w", WidgetSpec{})
	first := e.operator().widgets(controller).start()
	e.awaitReady("w")
	first.rerun("w")
	e.OK(errors.Join(harness.Equal("writes: four children and a status", len(first.Writes()), 5), first.Stop()))

	o := e.operator().widgets(controller).start()
	o.rerun("w")
	// Only the server can say whether admission made the Deployment differ.
	e.OK(errors.Join(harness.Equal("writes after a restart", fmt.Sprint(storedWrites(o, "")), "[]"), harness.Equal("dry runs", len(o.Writes()), 1)))
	o.ClearLog()

	d, service, secret := &appsv1.Deployment{ObjectMeta: e.Meta("d")}, &corev1.Service{ObjectMeta: e.Meta("s")}, &corev1.Secret{ObjectMeta: e.Meta("s")}
	e.Patch(d, `{"metadata":{"labels":{"theirs":"kept"}},"spec":{"replicas":3}}`)
	e.Eventually(func() error { return listed[*appsv1.Deployment](e, o.Client(), "d", matching("theirs", "kept")) })
	o.rerun("w")
	e.OK(harness.Equal("writes for others' fields", fmt.Sprint(o.Writes()), "[]"))

	const pod = "/spec/template/spec"
	for _, drift := range []struct {
		obj   settle.Object
		patch string
	}{
		{d, `{"op":"replace","path":"` + pod + `/containers/0/env/0/value","value":"2"}`},
		{d, `{"op":"remove","path":"` + pod + `/containers/0/env"}`},
		{d, `{"op":"remove","path":"` + pod + `/containers/0/resources/limits/memory"}`},
		{d, `{"op":"add","path":"` + pod + `/tolerations/-","value":{"key":"b","operator":"Exists"}}`},
		{d, `{"op":"remove","path":"` + pod + `/volumes"}`},
		{service, `{"op":"add","path":"/spec/selector/extra","value":"x"}`},
		{service, `{"op":"remove","path":"/spec/ports/0"}`},
		{service, `{"op":"remove","path":"/metadata/finalizers"}`},
		{secret, `{"op":"remove","path":"/data"}`},
		{secret, `{"op":"replace","path":"/metadata/managedFields","value":[{}]}`},
	} {
		o.ClearLog()
		e.OK(e.User.Patch(e.Context(), drift.obj, types.JSONPatchType, []byte("["+drift.patch+"]")))
		e.Eventually(func() error { return harness.Equal("repaired "+drift.patch, len(o.Writes()) > 0, true) })
		o.rerun("w")
		stored := o.Requests(faults.Match{Verb: faults.Write, If: func(r faults.Request) bool { return r.Resource != "events" && r.Code == http.StatusOK }})
		e.OK(harness.Equal("writes for "+drift.patch, len(stored), 1))
	}
	d = harness.Await[*appsv1.Deployment](e, e.Key("d"), nil)
	spec := d.Spec.Template.Spec
	e.OK(harness.Equal("deployment", fmt.Sprint(d.Labels, *d.Spec.Replicas, len(spec.Tolerations), len(spec.Volumes), spec.Containers[0].Env[0].Value), "map[theirs:kept] 3 1 11"))
	e.OK(harness.Equal("secret", string(harness.Await[*corev1.Secret](e, e.Key("s"), nil).Data["value"]), "plain"))
}

func TestEnsureTakesOverFromAFormerManager(t *testing.T) {
	e := newEnv(t)
	w := e.widget("w", WidgetSpec{Mode: "new"})
	legacy := &corev1.ConfigMap{ObjectMeta: e.Meta("w"), Data: map[string]string{"value": "old", "dropped": "x"}}
	legacy.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w, widgetKind())}
	former := e.operator(func(o *settle.Options) { o.Name = "legacy" }).Client()
	e.OK(former.Create(e.Context(), legacy))
	e.OK(former.Apply(e.Context(), &corev1.ConfigMap{ObjectMeta: e.Meta("w"), Data: map[string]string{"applied": "x"}}))
	e.Patch(legacy, `{"data":{"theirs":"kept"}}`)

	controller := ownsConfig(ensureConfig())
	controller.FormerFieldManagers = []string{"legacy"}
	o := e.operator().widgets(controller).start()
	e.OK(harness.Equal("UID", e.awaitData("w", "map[theirs:kept value:new]").UID, legacy.UID))
	e.awaitReady("w")
	o.ClearLog()
	o.rerun("w")
	e.OK(harness.Equal("later writes", len(o.Writes()), 0))
}

func TestEnsureRefusesWhatIsNotItsOwn(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		if w.Spec.Size > 0 {
			return ensureConfig(settle.Adopt())(ctx, p, w)
		}
		return ensureConfig()(ctx, p, w)
	})).start()
	e.OK(listed[*corev1.ConfigMap](e, o.Client(), ""))
	o.Always(faults.Match{Resource: "configmaps"}, faults.HoldEvents()) // the cache does not even know of them

	e.configMap("unowned", "theirs")
	w := e.widget("unowned", WidgetSpec{Mode: "mine"})
	e.awaitCondition("unowned", "Blocked", metav1.ConditionTrue, "NotOwned", "was not made for Widget", "adopt it")
	e.awaitData("unowned", "map[value:theirs]")
	e.Patch(w, `{"spec":{"size":1}}`)
	e.OK(harness.Equal("adopted", metav1.IsControlledBy(e.awaitData("unowned", "map[value:mine]"), w), true))

	taken := &corev1.ConfigMap{ObjectMeta: e.Meta("taken")}
	taken.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w, widgetKind())}
	harness.Create(e, taken)
	e.widget("taken", WidgetSpec{Size: 1})
	e.awaitCondition("taken", "Blocked", metav1.ConditionTrue, "OwnedByAnother", "Widget unowned")
}

func TestEnsureDoesNotOverwriteWhatThePassThoughtAbsent(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		if _, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.KeyOf(w)); err == nil {
			return nil
		}
		return ensureConfig()(ctx, p, w)
	}))
	w := e.widget("w", WidgetSpec{Mode: "a second password"})
	o.Once(faults.Match{Verb: "patch", Resource: "configmaps"}, faults.Before(func(faults.Request) {
		first := &corev1.ConfigMap{ObjectMeta: e.Meta("w"), Data: map[string]string{"value": "the password"}}
		first.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w, widgetKind())}
		harness.Create(e, first)
	}))
	o.start()
	e.awaitReady("w")
	e.awaitData("w", "map[value:the password]")
}

func TestImmutableChangeStallsOrReplaces(t *testing.T) {
	e := newEnv(t)
	e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		frozen := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name}, Immutable: new(true), Data: map[string]string{w.Spec.Mode: ""}}
		if w.Spec.Size > 0 {
			return p.Ensure(ctx, frozen, settle.Replace())
		}
		return p.Ensure(ctx, frozen)
	})).start()
	w := e.widget("w", WidgetSpec{Mode: "a"})
	original := e.awaitData("w", "map[a:]")

	e.Patch(w, `{"spec":{"mode":"b"}}`)
	e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "ImmutableField", "field is immutable")
	e.Patch(w, `{"spec":{"mode":"not a key","size":1}}`)
	e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "Invalid", "not a key")
	e.OK(harness.Equal("kept, as its replacement is invalid", e.awaitData("w", "map[a:]").UID, original.UID))
	e.Patch(w, `{"spec":{"mode":"b"}}`)
	e.awaitReady("w")
	e.awaitData("w", "map[b:]")
}

func TestPruneDeletesOnlyWhatItOnceEnsured(t *testing.T) {
	e := newEnv(t)
	o := e.operator().widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		var errs []error
		for step := range strings.FieldsSeq(w.Spec.Mode) {
			child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: step}}
			switch step {
			case "retained":
				errs = append(errs, p.Ensure(ctx, child, settle.Retain()))
			case "created":
				errs = append(errs, p.Own(child), p.Create(ctx, child))
			case "get":
				_, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("fetched"))
				errs = append(errs, err)
			case "fail":
				_, _ = settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: "uncached", Name: "x"})
			default:
				errs = append(errs, p.Ensure(ctx, child))
			}
		}
		return errors.Join(append(errs, p.Prune(ctx))...)
	}))
	e.OK(settle.Register(o.Manager, settle.Controller[*Widget]{Name: "second", Owns: []settle.Object{&corev1.ConfigMap{}}, Reconcile: ensureConfig()}))
	o.start()
	w := e.widget("w", WidgetSpec{Mode: "wanted dropped fetched retained created"})
	children := func(want string) error {
		return listed[*corev1.ConfigMap](e, e.User, want, settle.InNamespace(e.NS), settle.OwnedBy(w))
	}
	e.Eventually(func() error { return children("created dropped fetched retained w wanted") })

	e.Patch(w, `{"spec":{"mode":"fail"}}`)
	e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "OutsideCache", "not pruning")
	e.OK(children("created dropped fetched retained w wanted"))
	e.Patch(w, `{"spec":{"mode":"wanted get"}}`)
	e.awaitReady("w")
	e.OK(children("created fetched retained w wanted"))
}

func TestEnsureLooksAgainAtAnObstacleThatNoWatchShows(t *testing.T) {
	e := newEnv(t)
	mine := labels.Set{"mine": "yes"}
	e.operator(func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}, Labels: mine.AsSelector()}}
	}).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name, Labels: mine}})
	})).start()
	obstacle := e.configMap("w", "theirs")
	e.widget("w", WidgetSpec{})
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NotOwned")
	e.OK(e.User.Delete(e.Context(), obstacle))
	e.awaitReady("w")
}

func TestEnsureLeavesTheOwnerToOtherGoroutines(t *testing.T) {
	e := newEnv(t)
	e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			before := fmt.Sprint(w.ObjectMeta)
			err := p.Ensure(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.NS}})
			if after := fmt.Sprint(w.ObjectMeta); after != before {
				t.Errorf("Ensure changed the owner from %s to %s", before, after)
			}
			return err
		},
	}).start()
	e.widget("w", WidgetSpec{})
	e.OK(harness.Equal("finalizers", len(e.awaitReady("w").Finalizers), 1))
}

func TestForbiddenNamespaceDoesNotBlockPruningInAnother(t *testing.T) {
	e := newEnv(t)
	closed := e.NewNamespace()
	o := e.operator(func(o *settle.Options) { o.Namespaces = append(o.Namespaces, closed) })
	o.Always(faults.Match{If: func(r faults.Request) bool { return r.Namespace == closed }}, faults.Fail(http.StatusForbidden))
	o.widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		return errors.Join(p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta(w.Spec.Mode)}), p.Prune(ctx))
	})).start()
	w := e.widget("w", WidgetSpec{Mode: "old"})
	e.awaitReady("w")
	e.Patch(w, `{"spec":{"mode":"new"}}`)
	e.awaitReady("w")
	e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("old")))
}

func TestChildThatDriftsOutOfTheSelectorIsRepaired(t *testing.T) {
	e := newEnv(t)
	mine := labels.Set{"mine": "yes"}
	e.operator(func(o *settle.Options) {
		o.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}, Labels: mine.AsSelector()}}
	}).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name, Labels: mine}}, settle.Adopt())
	})).start()
	child := e.configMap("w", "adopted from outside the selector")
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")

	e.Patch(child, `{"metadata":{"labels":null}}`)
	repaired := harness.Await(e, e.Key("w"), func(c *corev1.ConfigMap) error { return harness.Equal("label", c.Labels["mine"], "yes") })
	e.OK(harness.Equal("UID", repaired.UID, child.UID))
}

func TestClusterScopedChildGetsNoNamespacedOwner(t *testing.T) {
	e := newEnv(t)
	e.operator().widgets(settle.Controller[*Widget]{
		Owns: []settle.Object{&rbacv1.ClusterRole{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.NS}}
			if err := p.Own(role); err != nil {
				return err
			}
			return p.Create(ctx, role)
		},
	}).start()
	e.widget("w", WidgetSpec{})
	e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "Error", "use Ensure")
	e.OK(harness.Absent[*rbacv1.ClusterRole](e, e.User, settle.Key{Name: e.NS}))
}

func TestChildWaitsForItsNamespace(t *testing.T) {
	e := newEnv(t)
	later := metav1.ObjectMeta{Namespace: e.NS + "-later", Name: "child"}
	e.operator(func(o *settle.Options) { o.Namespaces = []string{e.NS, later.Namespace} }).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: later})
	})).start()
	e.widget("w", WidgetSpec{})
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NamespaceNotFound", later.Namespace)
	harness.Create(e, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: later.Namespace}})
	e.awaitReady("w")
}
