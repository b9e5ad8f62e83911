package test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/cli/inspect"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/test/harness"
)

func recording(o *settle.Options) { o.DebugAddress = anyPort }

func (o *operator) inspect() *inspect.Client {
	client, err := inspect.NewClient(o.Address("the debug page"), inspect.Credentials{})
	o.env.OK(err)
	return client
}

// explains waits until "settle explain" says each phrase of a widget, and returns all that it says.
func (o *operator) explains(name string, phrases ...string) (text string) {
	o.env.Helper()
	o.env.Eventually(func() error {
		reply, err := o.inspect().Stories(o.env.Context(), "widget", o.env.NS, name)
		text = inspect.Stories(reply.Value, 100)
		return errors.Join(err, harness.Says(text, phrases...))
	})
	return text
}

func TestStorySaysWhatWokeAPassAndWhatItDid(t *testing.T) {
	e := newEnv(t)
	o := e.operator(recording).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		p.RecheckAfter(time.Hour)
		source, err := settle.Get[*corev1.ConfigMap](ctx, p, e.Key("source"))
		if err != nil {
			return err
		}
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta("copy"), Data: source.Data})
	})).start()
	o.explains("w", "It does not exist")
	e.widget("w", WidgetSpec{})
	o.explains("w", "Blocked (NotFound)", "get ConfigMap "+e.NS+"/source: not found")
	source := e.configMap("source", "one")
	e.awaitReady("w")
	e.Patch(source, `{"data":{"value":"two\u001b[2J"}}`)
	e.awaitData("copy", "map[value:two\x1b[2J]")
	o.rerun("w")
	text := o.explains("w",
		"its dependency ConfigMap "+e.NS+"/source changed by user", `~ data.value: "one" → "two\u001b[2J"`,
		"ensure ConfigMap "+e.NS+"/copy: changed", "/copy: skipped", "a call of Manager.Wake", "for a recheck",
		`~ status.conditions[type=Ready].status: "False" → "True"`)
	e.OK(harness.Equal("holds an escape", strings.Contains(text, "\x1b"), false))

	for _, kind := range []string{"Widget", "widgets", "widgets.test.example.com"} {
		reply, err := o.inspect().Stories(e.Context(), kind, "", "w")
		e.OK(err)
		e.OK(harness.Equal("children of "+kind, fmt.Sprint(reply.Value[0].Children), "[ConfigMap "+e.NS+"/copy]"))
	}
	harness.Fails(t, second(o.inspect().Stories(e.Context(), "gadget", "", "w")), "ask about one of: Widget")
	harness.Fails(t, second(o.inspect().Stories(e.Context(), "widget", "", "")), "widget/NAME")
	overview, err := o.inspect().Overview(e.Context())
	e.OK(errors.Join(err, harness.Says(inspect.Status(overview.Value), "1 Ready", "ConfigMap", "No diagnosis is open")))
	e.OK(answers("http://"+o.Address("the debug page")+explain.ObjectsPath+"?condition=Ready&text=/w", nil, http.StatusOK, `"total":1`))
}

func TestStoryOfManyChildrenKeepsWhatMatters(t *testing.T) {
	e := newEnv(t)
	e.configMap("child-0", "theirs")
	o := e.operator(recording).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) (err error) {
		for i := range w.Spec.Size {
			err = errors.Join(err, p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta(fmt.Sprint("child-", i))}))
		}
		return errors.Join(err, p.Prune(ctx))
	})).start()
	w := e.widget("w", WidgetSpec{Size: 62})
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NotOwned")
	e.Patch(w, `{"spec":{"size":61}}`)
	child := "ConfigMap " + e.NS + "/child-"
	o.explains("w", "ensure "+child+"0: refused: it exists", "get "+child+"0", "and skipped 50 more", "delete "+child+"61: deleted", child+"61 deleted by an earlier pass")
}

func TestStandbySaysWhoseKeyItIs(t *testing.T) {
	e := newEnv(t)
	e.operator(e.elected(longLease)).widgets(signs("leader")).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	standby := e.operator(e.elected(longLease), recording).widgets(signs("standby")).start()
	standby.explains("w", "This replica does not run it", *e.lease().Spec.HolderIdentity)
}

func TestStoriesNeverShowASecret(t *testing.T) {
	t.Parallel()
	for _, bodies := range []settle.Bodies{settle.BodiesOnDemand, settle.BodiesAlways} {
		t.Run(string(bodies), func(t *testing.T) {
			e := newEnv(t)
			values := []string{"first-password", "second-password", "never-read-value"}
			o := e.operator(recording, func(o *settle.Options) { o.Kinds = []settle.KindOptions{{Kind: &corev1.Secret{}, Bodies: bodies}} })
			o.widgets(settle.Controller[*Widget]{
				Owns: []settle.Object{&corev1.Secret{}, &corev1.ConfigMap{}},
				Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
					source, err := settle.Get[*corev1.Secret](ctx, p, e.Key("source"))
					if err != nil {
						return err
					}
					leak := string(source.Data["value"])
					return errors.Join(
						p.Ensure(ctx, &corev1.Secret{ObjectMeta: e.Meta("copy"), Data: source.Data}),
						p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta("leak"), Data: map[string]string{"url": "db://u:" + leak + "@host"}}),
						second(settle.List[*metav1.PartialObjectMetadata](ctx, p, settle.OfKind(corev1.SchemeGroupVersion.WithKind("Secret")))),
						settle.Stalled("Refused", "cannot log in with %s", leak),
					)
				},
			}).start()
			e.widget("w", WidgetSpec{})
			source := harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("source"), StringData: map[string]string{"value": values[0]}})
			e.awaitData("leak", "map[url:db://u:"+values[0]+"@host]")
			e.Patch(source, fmt.Sprintf(`{"stringData":{"value":%q},"metadata":{"annotations":{%q:%[1]q}}}`, values[1], corev1.LastAppliedConfigAnnotation))
			o.explains("w", "Secret "+e.NS+"/source changed", `data.url: "db://u:[redacted]@host" → "db://u:[redacted]@host"`, "cannot log in with [redacted]")
			other := harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("other")})
			o.explains("w", "list Secret: 3 found")
			e.Patch(other, fmt.Sprintf(`{"stringData":{"value":%q},"metadata":{"annotations":{"backup":%[1]q}}}`, values[2]))
			o.explains("w", "+ metadata.annotations.backup: [redacted]")

			story := "http://" + o.Address("the debug page") + explain.ExplainPath + "?" + url.Values{"kind": {"widget"}, "name": {"w"}}.Encode()
			e.OK(answers(story, nil, http.StatusOK, "[redacted]"))
			for _, value := range values {
				for _, form := range []string{value, base64.StdEncoding.EncodeToString([]byte(value))} {
					e.OK(harness.Equal("shows "+form, answers(story, nil, http.StatusOK, form) == nil || strings.Contains(o.Log.String(), form), false))
				}
			}
		})
	}
}
