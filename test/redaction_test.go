package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

const password = "hunter2-hunter2"

func (o *operator) showsNoPassword(texts ...string) {
	o.env.Helper()
	for _, text := range append(texts, o.Log.String()) {
		if strings.Contains(text, password) {
			o.env.Errorf("the password shows in %q", text)
		}
	}
}

func TestSecretValuesAreNeverReported(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s"), StringData: map[string]string{"value": password + "\n"}})
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		secret, err := settle.Get[*corev1.Secret](ctx, p, e.Key("s"))
		if err != nil {
			return err
		}
		value := string(secret.Data["value"])
		p.Event(corev1.EventTypeNormal, "Careless", "using %q", value)
		p.SetReady(metav1.ConditionFalse, value, value)
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: "Own", Status: metav1.ConditionTrue, Reason: value, Message: value})
		panic("dialing postgres://app:" + strings.TrimSpace(value) + "@db")
	}}).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitCondition("w", "Degraded", metav1.ConditionTrue, "Panic", "app:[redacted]@db")
	o.showsNoPassword(fmt.Sprint(w.Status), e.awaitEvent("w", "Normal", "Careless").Message, e.awaitEvent("w", "Warning", "Panic").Message)
}

func TestSecretThatOnlyEditReadIsMaskedToo(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s"), StringData: map[string]string{"value": password}})
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		secret := &corev1.Secret{ObjectMeta: e.Meta("s")}
		return p.Edit(ctx, secret, func() error {
			value := string(secret.Data["value"])
			return settle.Stalled("weak: "+value, "%s is weak", value)
		})
	}}).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "InvalidReason", `"weak: [redacted]"`, "[redacted] is weak")
	o.showsNoPassword(fmt.Sprint(w.Status))
}

func TestAnotherControllersConditionIsNotMasked(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s"), StringData: map[string]string{"value": "postgres"}})
	w := e.widget("w", WidgetSpec{Mode: "s"})
	meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: "Theirs", Status: metav1.ConditionTrue, Reason: "Up", Message: "postgres is up"})
	e.OK(e.User.Update(e.Context(), w, settle.Subresource(w, "status")))
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: noteSecret}).start()
	e.OK(harness.Equal("message", meta.FindStatusCondition(e.awaitReady("w").Status.Conditions, "Theirs").Message, "postgres is up"))
}

func TestRedactionCannotMakeAMessageTooLong(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s"), StringData: map[string]string{"value": "qzqx"}})
	e.operator().widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: "Mine", Status: metav1.ConditionTrue, Reason: "Set", Message: strings.Repeat("qzqx ", 8000)})
		return second(settle.Get[*corev1.Secret](ctx, p, e.Key("s")))
	}}).start()
	e.widget("w", WidgetSpec{})
	mine := meta.FindStatusCondition(e.awaitReady("w").Status.Conditions, "Mine")
	e.OK(errors.Join(harness.Says(mine.Message, "[redacted]"), harness.Equal("shows the value", strings.Contains(mine.Message, "qz"), false)))
}

func TestDryRunStoryMasksASecretThatOnlyTheCacheHolds(t *testing.T) {
	e := newEnv(t)
	harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta("s"), StringData: map[string]string{"value": password}})
	e.configMap("c", "db://u:"+password)
	o := e.operator(recording, func(o *settle.Options) {
		o.DryRun, o.Kinds = true, []settle.KindOptions{{Kind: &corev1.Secret{}, Bodies: settle.BodiesAlways}}
	}).widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, _ *Widget) error {
		config := &corev1.ConfigMap{ObjectMeta: e.Meta("c")}
		return p.Edit(ctx, config, func() error { config.Data["value"] = "none"; return nil })
	}}).start()
	e.widget("w", WidgetSpec{})
	o.explains("w", `data.value: "db://u:[redacted]" → `)
}
