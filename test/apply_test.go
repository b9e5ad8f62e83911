package test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// sharedSecret returns the Secret "shared" with data such as "a=1 b=2", and the fields that each of its writers sets.
func (e *env) sharedSecret(data string) *corev1.Secret {
	s := &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: e.Meta("shared"), Type: corev1.SecretTypeOpaque, Data: map[string][]byte{}}
	s.Labels = map[string]string{"app": "ours"}
	for pair := range strings.FieldsSeq(data) {
		key, value, _ := strings.Cut(pair, "=")
		s.Data[key] = []byte(value)
	}
	return s
}

func (e *env) expectShared(want string) {
	e.Helper()
	data := harness.Get[*corev1.Secret](e, e.Key("shared")).Data
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		pairs = append(pairs, key+"="+string(data[key]))
	}
	e.OK(harness.Equal("data", strings.Join(pairs, " "), want))
}

// applyAsFirstRelease makes the request that the first release made for any Apply.
func (e *env) applyAsFirstRelease(resource string, obj settle.Object, subresource ...string) {
	e.Helper()
	client, err := kubernetes.NewForConfig(e.Config)
	e.OK(err)
	body, err := yaml.Marshal(obj)
	e.OK(err)
	e.OK(client.CoreV1().RESTClient().Patch(types.ApplyYAMLPatchType).Namespace(e.NS).Resource(resource).Name(obj.GetName()).SubResource(subresource...).
		Param("fieldManager", "operator").Body(body).Do(e.Context()).Error())
}

type passFunc = func(context.Context, *settle.Pass) error

// An applier is an operator whose tasks "a" and "b" run what a test gives them.
type applier struct {
	*operator
	work    map[string]chan passFunc
	results chan error
}

func (o *operator) tasks() *applier {
	a := &applier{o, map[string]chan passFunc{"a": make(chan passFunc), "b": make(chan passFunc)}, make(chan error)}
	for name, work := range a.work {
		o.env.OK(settle.RegisterTask(o.Manager, settle.Task{Name: name, Run: func(ctx context.Context, p *settle.Pass) error {
			for {
				select {
				case f := <-work:
					a.results <- f(ctx, p)
				case <-o.env.Context().Done():
					return nil
				}
			}
		}}))
	}
	o.start()
	return a
}

func (a *applier) in(task string, f passFunc) error {
	a.work[task] <- f
	return harness.Receive(a.env, a.results)
}

func (a *applier) apply(task string, obj settle.Object, opts ...settle.WriteOption) error {
	return a.in(task, func(ctx context.Context, p *settle.Pass) error { return p.Apply(ctx, obj, opts...) })
}

// expectOneRequest checks that an apply which changes nothing makes no request but itself.
func (a *applier) expectOneRequest(task, data string) {
	a.env.Helper()
	a.ClearLog()
	a.env.OK(a.apply(task, a.env.sharedSecret(data)))
	a.env.OK(harness.Equal("requests", fmt.Sprint(a.Requests(faults.Match{Resource: "secrets"})), "[patch secrets "+a.env.NS+"/shared: 200]"))
}

func TestControllersThatApplyToOneObjectKeepEachOthersFields(t *testing.T) {
	e := newBareEnv(t)
	o := e.operator()
	for _, name := range []string{"a", "b"} {
		e.OK(settle.Register(o.Manager, settle.Controller[*Widget]{Name: name, Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
			defer o.passes.Add(name)
			return p.Apply(ctx, e.sharedSecret(name+"=1"))
		}}))
	}
	o.start()
	e.widget("w", WidgetSpec{})
	e.Eventually(func() error { return harness.Equal("both have run", o.passes.Distinct(), 2) })
	e.expectShared("a=1 b=1")
}

func TestApplyLeavesWhatEnsureSet(t *testing.T) {
	e := newBareEnv(t)
	e.operator().widgets(settle.Controller[*Widget]{Owns: []settle.Object{&corev1.Secret{}}, Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		return errors.Join(p.Ensure(ctx, e.sharedSecret("ensured=1")), p.Apply(ctx, e.sharedSecret("applied=1")))
	}}).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	e.expectShared("applied=1 ensured=1")
}

func TestTasksAndTheClientKeepEachOthersAppliedFields(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{"client", "a", "b"}, {"a", "b", "client"}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			e := newBareEnv(t)
			a := e.operator().tasks()
			for _, writer := range order {
				secret := e.sharedSecret("common=1 " + writer + "=1")
				switch writer {
				case "client":
					e.OK(a.Client().Apply(e.Context(), secret))
				case "a":
					e.OK(a.apply(writer, secret))
				case "b":
					body, err := yaml.Marshal(secret)
					e.OK(errors.Join(err, a.in(writer, func(ctx context.Context, p *settle.Pass) error {
						return p.Patch(ctx, secret, types.ApplyYAMLPatchType, body)
					})))
				}
			}
			e.expectShared("a=1 b=1 client=1 common=1")

			restarted := e.operator().tasks()
			restarted.expectOneRequest("a", "common=1 a=1")
			e.OK(restarted.apply("a", e.sharedSecret("common=1 renamed=2")))
			e.expectShared("b=1 client=1 common=1 renamed=2")

			// As when they had one field manager, the last to set a field wins.
			e.OK(restarted.apply("a", e.sharedSecret("common=2")))
			e.expectShared("b=1 client=1 common=2")
			e.OK(restarted.Client().Apply(e.Context(), e.sharedSecret("common=3 client=1")))
			e.expectShared("b=1 client=1 common=3")
		})
	}
}

func TestApplyCarriesOnFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		next string
		opts []settle.WriteOption
	}{
		"nothing changes":           {"a=1 old=1", nil},
		"a field is dropped":        {"a=1", nil},
		"a field is replaced":       {"a=1 new=1", nil},
		"a value changes":           {"a=2", nil},
		"a value changes, by force": {"a=2", []settle.WriteOption{settle.Force()}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newBareEnv(t)
			e.applyAsFirstRelease("secrets", e.sharedSecret("a=1 old=1"))
			e.Patch(e.sharedSecret(""), `{"stringData":{"user":"1"}}`)
			a := e.operatorAs(e.allow("secrets", "patch")).tasks()
			e.Eventually(func() error { return a.apply("b", e.sharedSecret("b=1"), settle.DryRun()) }) // once the grant is in force
			e.OK(a.apply("b", e.sharedSecret("b=1")))
			e.OK(a.apply("a", e.sharedSecret(c.next), append(c.opts, settle.DryRun())...))
			e.expectShared("a=1 b=1 old=1 user=1")

			applied := e.sharedSecret(c.next)
			e.OK(a.apply("a", applied, c.opts...))
			e.expectShared(strings.Replace(c.next+" user=1", " ", " b=1 ", 1))
			e.OK(harness.Equal("the filled object's version", applied.ResourceVersion, harness.Get[*corev1.Secret](e, e.Key("shared")).ResourceVersion))
			a.expectOneRequest("a", c.next)
			a.expectOneRequest("b", "b=1")
			e.OK(a.apply("a", e.sharedSecret("last=1")))
			e.expectShared("b=1 last=1 user=1")
		})
	}
}

func TestApplyCarriesOnFromTheFirstReleaseAfterAFailedRequest(t *testing.T) {
	t.Parallel()
	for failing := 2; failing <= 4; failing++ {
		t.Run(fmt.Sprint("request ", failing), func(t *testing.T) {
			e := newBareEnv(t)
			e.applyAsFirstRelease("secrets", e.sharedSecret("a=1 old=1"))
			a := e.operator().tasks()
			var requests harness.Tally
			a.Always(faults.Match{Resource: "secrets"}, faults.After(func(faults.Request) {
				if requests.Add("secrets") == failing-1 {
					a.Always(faults.Match{Resource: "secrets"}, faults.Refuse())
				}
			}))
			harness.Fails(t, a.apply("a", e.sharedSecret("a=2")))

			restarted := e.operator().tasks()
			e.OK(restarted.apply("a", e.sharedSecret("a=2")))
			e.expectShared("a=2")
			e.OK(restarted.apply("a", e.sharedSecret("last=1")))
			e.expectShared("last=1")
		})
	}
}

func TestApplyCarriesOnFromTheFirstReleaseInAOneOfFieldAndInStatus(t *testing.T) {
	e := newBareEnv(t)
	template := func(env corev1.EnvVar) *corev1.PodTemplate {
		pt := &corev1.PodTemplate{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodTemplate"}, ObjectMeta: e.Meta("t")}
		pt.Template.Spec = podSpec()
		pt.Template.Spec.Containers[0].Env = []corev1.EnvVar{env}
		return pt
	}
	e.applyAsFirstRelease("podtemplates", template(corev1.EnvVar{Name: "NODE", Value: "fixed"}))
	a := e.operator().tasks()
	e.OK(a.apply("a", template(corev1.EnvVar{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}})))
	e.OK(harness.Equal("value", harness.Get[*corev1.PodTemplate](e, e.Key("t")).Template.Spec.Containers[0].Env[0].Value, ""))

	pod := e.pod("p")
	status := func(reason, message string) *corev1.Pod {
		return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: e.Meta("p"), Status: corev1.PodStatus{Reason: reason, Message: message}}
	}
	e.applyAsFirstRelease("pods", status("Old", "dropped"), "status")
	e.OK(a.apply("a", status("New", ""), settle.Subresource(pod, "status")))
	pod = harness.Get[*corev1.Pod](e, e.Key("p"))
	e.OK(harness.Equal("status", pod.Status.Reason+pod.Status.Message, "New"))
}

func TestApplyStillConflictsWithAnotherManager(t *testing.T) {
	e := newBareEnv(t)
	e.applyAsFirstRelease("secrets", e.sharedSecret("a=1"))
	e.OK(e.User.Apply(e.Context(), e.sharedSecret("user=1")))
	a := e.operator().tasks()
	err := a.apply("a", e.sharedSecret("a=2 user=2"))
	e.OK(errors.Join(harness.Equal("is a conflict", apierrors.IsConflict(err), true), harness.Says(err, `"user"`)))
	e.expectShared("a=1 user=1")
	e.OK(a.apply("a", e.sharedSecret("a=2 user=2"), settle.Force()))
	e.expectShared("a=2 user=2")
}

func TestApplyCarriesOnFromTheFirstReleaseUnderAResourceVersion(t *testing.T) {
	e := newBareEnv(t)
	e.applyAsFirstRelease("secrets", e.sharedSecret("a=1 old=1"))
	read := harness.Get[*corev1.Secret](e, e.Key("shared")).ResourceVersion
	a := e.operator().tasks()
	applyAtRead := func(data string) error {
		secret := e.sharedSecret(data)
		secret.ResourceVersion = read
		body, err := yaml.Marshal(secret)
		e.OK(err)
		return a.in("a", func(ctx context.Context, p *settle.Pass) error {
			return p.Patch(ctx, secret, types.ApplyYAMLPatchType, body)
		})
	}
	e.OK(applyAtRead("a=2"))
	e.OK(harness.Equal("is a conflict", apierrors.IsConflict(applyAtRead("a=3")), true))
	e.expectShared("a=2")
}

// sharedManagers returns the field managers of the Secret "shared".
func (e *env) sharedManagers() string {
	var managers []string
	for _, entry := range harness.Get[*corev1.Secret](e, e.Key("shared")).ManagedFields {
		managers = append(managers, entry.Manager)
	}
	slices.Sort(managers)
	return strings.Join(managers, " ")
}

// Clusters store these names, so they must never change.
func TestApplyHasAFieldManagerForEachWriter(t *testing.T) {
	e := newBareEnv(t)
	e.OK(e.operator().Client().Apply(e.Context(), e.sharedSecret("alone=1")))
	a := e.operator().tasks()
	e.OK(errors.Join(a.apply("a", e.sharedSecret("a=1")), a.Client().Apply(e.Context(), e.sharedSecret("client=1"))))
	e.OK(harness.Equal("managers", e.sharedManagers(), "operator operator:Client operator:a"))
}

func TestFieldManagerNamesTheWriter(t *testing.T) {
	e := newBareEnv(t)
	a := e.operator().tasks()
	e.OK(a.in("a", func(ctx context.Context, p *settle.Pass) error {
		s := e.sharedSecret("created=1")
		set := func(key string) *corev1.Secret { s.Data[key] = []byte("1"); return s }
		return errors.Join(
			p.Create(ctx, s, settle.FieldManager("create")),
			p.Update(ctx, set("updated"), settle.FieldManager("update")),
			p.Edit(ctx, s, func() error { set("edited"); return nil }, settle.FieldManager("edit")),
			p.Patch(ctx, s, types.MergePatchType, []byte(`{"stringData":{"patched":"1"}}`), settle.FieldManager("patch")),
			p.Apply(ctx, e.sharedSecret("first=1"), settle.FieldManager("first")),
			p.Apply(ctx, e.sharedSecret("second=1"), settle.FieldManager("second")))
	}))
	e.OK(harness.Equal("managers", e.sharedManagers(), "create edit first patch second update"))
	e.expectShared("created=1 edited=1 first=1 patched=1 second=1 updated=1")
	harness.Fails(t, a.apply("a", e.sharedSecret("first=2"), settle.FieldManager("second")), `conflict with "first"`)
	e.OK(a.apply("a", e.sharedSecret("long=1"), settle.FieldManager(strings.Repeat("x", 128))))

	a.ClearLog()
	for name, problem := range map[string]string{"": "empty", strings.Repeat("x", 129): "128", "two\nlines": "printable"} {
		harness.Fails(t, a.apply("a", e.sharedSecret("bad=1"), settle.FieldManager(name)), "FieldManager", problem)
	}
	harness.Fails(t, a.Client().Delete(e.Context(), e.sharedSecret(""), settle.FieldManager("delete")), "not to Delete")
	e.OK(harness.Equal("requests", fmt.Sprint(a.Requests(faults.Match{Resource: "secrets"})), "[]"))
}
