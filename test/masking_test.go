package test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func (e *env) secretOf(name, value string) *corev1.Secret {
	return harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta(name), StringData: map[string]string{"value": value}})
}

// withSecret returns a Reconcile that gives use the value of the Secret "s".
func withSecret(use func(ctx context.Context, p *settle.Pass, w *Widget, value string) error) reconcileFunc {
	return func(ctx context.Context, p *settle.Pass, w *Widget) error {
		secret, err := settle.Get[*corev1.Secret](ctx, p, settle.Key{Namespace: w.Namespace, Name: "s"})
		if err != nil {
			return err
		}
		return use(ctx, p, w, string(secret.Data["value"]))
	}
}

func TestPasswordInAURLThatDoesNotParseIsMasked(t *testing.T) {
	t.Parallel()
	const broken = "postgres://app:" + password + "#1@db/shop" // url.Parse quotes what comes before the #
	for name, value := range map[string]string{"alone": broken, "in JSON": `{"url":"` + broken + `"}`} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.secretOf("s", value)
			o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: withSecret(func(_ context.Context, _ *settle.Pass, _ *Widget, value string) error {
				config := struct{ URL string }{value}
				_ = json.Unmarshal([]byte(value), &config)
				return second(url.Parse(config.URL))
			})}).start()
			e.widget("w", WidgetSpec{})
			w := e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "Error", "invalid port")
			o.showsNoPassword(fmt.Sprint(w.Status), e.awaitEvent("w", "Warning", "Error").Message)
		})
	}
}

func TestSecretReadThroughTheManagersClientIsMasked(t *testing.T) {
	e := newEnv(t)
	e.secretOf("s", password)
	o := e.operator(func(o *settle.Options) { o.HealthAddress = anyPort })
	refused := fmt.Errorf("%s was refused", password)
	o.widgets(settle.Controller[*Widget]{Reconcile: func(context.Context, *settle.Pass, *Widget) error { return refused }})
	e.OK(o.AddReadyCheck("database", func(context.Context) error { return refused }))
	failing := make(chan struct{})
	e.OK(o.Go("pool", func(context.Context) error { <-failing; return refused }))
	o.start()
	_, err := settle.Get[*corev1.Secret](e.Context(), o.Client(), e.Key("s")) // once, and outside any pass
	e.widget("w", WidgetSpec{})
	w := e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "Error", "was refused")
	err = errors.Join(err, answers("http://"+o.Address("probes")+"/readyz", nil, http.StatusInternalServerError, "[redacted] was refused"))
	event := e.awaitEvent("w", "Warning", "Error")
	close(failing)
	stopped := o.Stop()
	o.showsNoPassword(fmt.Sprint(w.Status), event.Message, fmt.Sprint(stopped))
	e.OK(errors.Join(err, harness.Equal("Run's error wraps the cause", errors.Is(stopped, refused), true)))
}

// A login is a LogValuer.
type login struct{ password string }

func (l login) LogValue() slog.Value { return slog.GroupValue(slog.String("password", l.password)) }

func TestThePassesLoggerMasksAndIsInItsContext(t *testing.T) {
	e := newEnv(t)
	e.secretOf("s", password)
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: withSecret(func(ctx context.Context, p *settle.Pass, _ *Widget, value string) error {
		p.Logger().With("early", value).WithGroup("db").Error("slog has "+value,
			"error", errors.New("bad "+value), "login", login{value}, "config", struct{ DSN *string }{&value}, "port", 5432)
		logr.FromContextOrDiscard(ctx).Error(errors.New("bad "+value), "logr")
		klog.FromContext(ctx).Info("klog", "value", value)
		return nil
	})}).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	o.showsNoPassword()
	pass := " controller=widget key=" + e.NS + "/w pass=1 "
	e.OK(harness.Says(o.Log, `msg="slog has [redacted]"`+pass+`early=[redacted] db.error="bad [redacted]" db.login.password=[redacted]`, "db.port=5432",
		"msg=logr"+pass+`err="bad [redacted]"`, "msg=klog"+pass+"value=[redacted]"))
}

// ensuresEnv returns a controller whose Deployment has one variable, made of the value of the Secret "s".
func ensuresEnv(e *env, variable func(value string) corev1.EnvVar) settle.Controller[*Widget] {
	return settle.Controller[*Widget]{Owns: []settle.Object{&appsv1.Deployment{}}, Reconcile: withSecret(func(ctx context.Context, p *settle.Pass, _ *Widget, value string) error {
		labels, spec := map[string]string{"app": "db"}, podSpec()
		spec.Containers[0].Env = []corev1.EnvVar{variable(value)}
		return p.Ensure(ctx, &appsv1.Deployment{ObjectMeta: e.Meta("db"), Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		}})
	})}
}

func TestDryRunHidesAValueThatTheOldVersionCopiedFromASecret(t *testing.T) {
	e := newEnv(t)
	secret := e.secretOf("s", password)
	old := e.operator().widgets(ensuresEnv(e, func(value string) corev1.EnvVar { return corev1.EnvVar{Name: "DB", Value: value} })).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	e.OK(old.Stop())
	e.Patch(secret, `{"stringData":{"value":"rotated"}}`) // so that nothing can tell the new version what it was

	o := e.operator(recording, func(o *settle.Options) { o.DryRun = true })
	o.widgets(ensuresEnv(e, func(string) corev1.EnvVar { return corev1.EnvVar{Name: "DB", Value: "/mnt/db"} })).start()
	o.showsNoPassword(o.explains("w", "env[name=DB].value", `"/mnt/db"`))
	e.OK(harness.Says(o.Log, "env[name=DB].value", "/mnt/db"))
}

func TestStoryHidesAPasswordInsideBase64(t *testing.T) {
	e := newBareEnv(t) // a write that another overtakes at once is recorded without its fields
	secret := e.secretOf("s", "first-password")
	basic := func(value string) string { return base64.StdEncoding.EncodeToString([]byte("user:" + value)) }
	o := e.operator(recording).widgets(ensuresEnv(e, func(value string) corev1.EnvVar { return corev1.EnvVar{Name: "HEADER", Value: "Basic " + basic(value)} })).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	e.Patch(secret, `{"stringData":{"value":"`+password+`"}}`)
	story := o.explains("w", "env[name=HEADER].value")
	e.OK(errors.Join(harness.Says(story, `"Basic [redacted]"`), harness.Equal("shows the old one", strings.Contains(story, basic("first-password")), false)))
}

func TestKindsNamesAndLabelsAreNeverMasked(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s"), StringData: map[string]string{"username": "postgres", "type": "widget", "tier": "gold", "value": password}})
	o := e.operator(recording).widgets(settle.Controller[*Widget]{Reconcile: withSecret(func(ctx context.Context, p *settle.Pass, w *Widget, value string) error {
		_, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("postgres-config"))
		return fmt.Errorf("%s of tier %s, among the widgets: %w", value, w.Labels["tier"], err)
	})}).start()
	harness.Create(e, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: e.NS, Name: "w", Labels: map[string]string{"tier": "gold"}}})
	want := "[redacted] of tier gold, among the widgets: ConfigMap " + e.NS + "/postgres-config was not found"
	e.OK(harness.Says(e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NotFound").Status, want))
	o.explains("w", want)
	o.AwaitLog(want)
}

func TestAReasonThatIsASecretsValueIsMasked(t *testing.T) {
	e := newEnv(t)
	e.secretOf("s", "Hunter2")
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: withSecret(func(_ context.Context, _ *settle.Pass, _ *Widget, value string) error {
		return settle.Stalled(value, "it was refused")
	})}).start()
	e.widget("w", WidgetSpec{})
	w := harness.Await(e, e.Key("w"), func(w *Widget) error { return harness.Says(w.Status, "it was refused") })
	e.OK(harness.Equal("shows the value", strings.Contains(fmt.Sprint(w.Status), "Hunter2"), false))
}

func TestNoMetadataDependsOnASecretsValues(t *testing.T) {
	e := newEnv(t)
	source, elsewhere := e.secretOf("s", "first"), e.NewNamespace()
	children := []settle.Key{e.Key("near"), {Namespace: elsewhere, Name: "far"}}
	o := e.operator(func(o *settle.Options) { o.Namespaces = append(o.Namespaces, elsewhere) })
	o.widgets(settle.Controller[*Widget]{Owns: []settle.Object{&corev1.Secret{}}, Reconcile: withSecret(func(ctx context.Context, p *settle.Pass, w *Widget, value string) (err error) {
		for _, key := range children {
			err = errors.Join(err, p.Ensure(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
				Data:       map[string][]byte{"data": []byte(value)}, StringData: map[string]string{"text": value},
			}))
		}
		w.Status.Note = value
		return err
	})}).start()
	e.widget("w", WidgetSpec{})

	metadataWith := func(value string) string {
		e.Patch(source, `{"stringData":{"value":"`+value+`"}}`)
		all := []metav1.ObjectMeta{harness.Await(e, e.Key("w"), func(w *Widget) error { return harness.Equal("note", w.Status.Note, value) }).ObjectMeta}
		for _, key := range children {
			child := harness.Get[*corev1.Secret](e, key)
			e.OK(harness.Equal("the values", string(child.Data["data"])+string(child.Data["text"]), value+value))
			all = append(all, child.ObjectMeta)
		}
		for i := range all { // each write changes these
			all[i].ResourceVersion = ""
			for j := range all[i].ManagedFields {
				all[i].ManagedFields[j].Time = nil
			}
			slices.SortFunc(all[i].ManagedFields, func(a, b metav1.ManagedFieldsEntry) int { return strings.Compare(a.String(), b.String()) })
		}
		text, err := json.Marshal(all)
		e.OK(err)
		return string(text)
	}
	e.OK(harness.Equal("the metadata", metadataWith("second"), metadataWith("third")))
}

func TestServersWordsAboutAChildAreMasked(t *testing.T) {
	e := newEnv(t)
	e.secretOf("s", password+`"<é>`)
	o := e.operator(recording).widgets(ownsConfig(withSecret(func(ctx context.Context, p *settle.Pass, _ *Widget, value string) error {
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c", Labels: map[string]string{"login": value}}})
	}))).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "Invalid", `Invalid value: "[redacted]"`)
	o.showsNoPassword(fmt.Sprint(w.Status), e.awaitEvent("w", "Warning", "Invalid").Message, o.explains("w", "Invalid value"))
}
