package test

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestChangedSaysWhetherEnsureWrote(t *testing.T) {
	e := newEnv(t)
	child := specimen(e, aConfigMap)
	intents := []settle.Object{child, specimen(e, aConfigMap, `{immutable: true, data: {value: final}}`), specimen(e, aConfigMap, `{immutable: true}`)}
	var changes harness.Tally
	controller := settle.Controller[*Widget]{Owns: intents[:1], Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		var wrote bool
		err := p.Ensure(ctx, afresh(intents[w.Spec.Size]), settle.Changed(&wrote))
		if wrote {
			changes.Add("w")
		}
		return err
	}}
	o := settled(e, controller)
	after := func(what string, want int) {
		e.Helper()
		catchUp(e, o, child)
		e.OK(harness.Equal("changes after "+what, changes.Of("w"), want))
	}
	after("creating it", 1)

	edit(e, child, `{data: {theirs: kept}}`)
	after("another's addition", 1)
	o = restarted(e, o, controller)
	after("a restart", 1)

	edit(e, child, `{data: {value: drifted}}`)
	after("a repair", 2)

	resize(e, 1)
	e.awaitReady("w")
	after("a new intent", 3)

	resize(e, 2)
	e.awaitCondition("w", "Stalled", metav1.ConditionTrue, "ImmutableField")
	after("a refusal", 3)
}
