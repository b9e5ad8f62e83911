package test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

func TestRegisterRefusesControllersThatWouldKeepOneCondition(t *testing.T) {
	type controller = settle.Controller[*Widget]
	manages := func(context.Context, settle.Reader, *Widget) (bool, error) { return true, nil }
	keeper, sharer := controller{Conditions: widgetConditions}, controller{Conditions: widgetConditions, Manages: manages}
	further := func(conditionType string) controller {
		return controller{Conditions: widgetConditions, ConditionType: conditionType}
	}
	for name, c := range map[string]struct {
		first, second controller
		refusal       []string
	}{
		"both keep Ready":                 {keeper, keeper, []string{"ConditionType"}},
		"only one has Manages":            {keeper, sharer, []string{"ConditionType"}},
		"both keep one type":              {further("BackedUp"), further("BackedUp"), []string{"ConditionType", "BackedUp"}},
		"a type that the runtime keeps":   {keeper, further("Ready"), []string{"ConditionType", "Ready"}},
		"a type that the server refuses":  {keeper, further("backed up"), []string{"ConditionType", "backed up"}},
		"a type, but nowhere to put it":   {keeper, controller{ConditionType: "BackedUp"}, []string{"Conditions"}},
		"both have Manages":               {sharer, sharer, nil},
		"the second keeps no conditions":  {keeper, controller{}, nil},
		"the second has a type":           {keeper, further("BackedUp"), nil},
		"the one with a type comes first": {further("BackedUp"), keeper, nil},
	} {
		t.Run(name, func(t *testing.T) {
			m, err := settle.NewManager(offline(), settle.Options{Name: "operator", Scheme: widgetScheme(t)})
			harness.Must(t, err)
			c.first.Name, c.first.Reconcile, c.second.Name, c.second.Reconcile = "first", nothing[*Widget], "second", nothing[*Widget]
			harness.Must(t, settle.Register(m, c.first))
			if err := settle.Register(m, c.second); c.refusal != nil {
				harness.Fails(t, err, c.refusal...)
			} else {
				harness.Must(t, err)
			}
		})
	}
}

// withBackups starts an operator with a further controller of widgets, which keeps BackedUp.
func withBackups(e *env, main, backup reconcileFunc) *operator {
	e.Helper()
	o := e.operator().widgets(settle.Controller[*Widget]{Reconcile: main})
	e.OK(settle.Register(o.Manager, settle.Controller[*Widget]{Name: "backup", Conditions: widgetConditions, ConditionType: "BackedUp", Reconcile: backup}))
	return o.start()
}

// awaitNotReady waits until the main controller has reported on the widget's generation, and says that it is not Ready.
func awaitNotReady(e *env, phrases ...string) {
	e.Helper()
	harness.Await(e, e.Key("w"), func(w *Widget) error {
		c := meta.FindStatusCondition(w.Status.Conditions, "Ready")
		if c == nil || c.Status == metav1.ConditionTrue || c.ObservedGeneration != w.Generation {
			return fmt.Errorf("want it not Ready at generation %d, got %+v", w.Generation, w.Status.Conditions)
		}
		return harness.Says(c.Reason+" "+c.Message, phrases...)
	})
}

func TestReadyWaitsForAFurtherControllersCondition(t *testing.T) {
	e := newEnv(t)
	failsIn := func(mode string, err error) reconcileFunc {
		return func(_ context.Context, _ *settle.Pass, w *Widget) error {
			if w.Spec.Mode == mode {
				return err
			}
			return nil
		}
	}
	o := withBackups(e, failsIn("main", settle.Blocked("NoQuota", "ask for more")), failsIn("backup", settle.Stalled("NoBucket", "there is no bucket")))
	w := e.widget("w", WidgetSpec{Mode: "backup"})
	e.awaitCondition("w", "BackedUp", metav1.ConditionFalse, "NoBucket", "there is no bucket")
	awaitNotReady(e, "BackedUp")

	// Neither controller's status wakes the other into writing again.
	wakeBoth := func() {
		e.OK(o.Wake("backup", e.Key("w")))
		catchUp(e, o, specimen(e, aWidget))
	}
	wakeBoth()
	o.ClearLog()
	wakeBoth()
	e.OK(harness.Equal("writes", fmt.Sprint(o.Writes()), "[]"))
	awaitNotReady(e)

	e.Patch(w, `{"spec":{"mode":"main"}}`)
	e.awaitCondition("w", "BackedUp", metav1.ConditionTrue, "Reconciled")
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "NoQuota")
	awaitNotReady(e, "NoQuota")

	e.Patch(w, `{"spec":{"mode":null}}`)
	e.OK(harness.Equal("conditions", len(e.awaitReady("w").Status.Conditions), 2))
	e.awaitCondition("w", "BackedUp", metav1.ConditionTrue, "Reconciled")
}

func TestReadyWaitsForAConditionThatIsMissingOrOutOfDate(t *testing.T) {
	e := newEnv(t)
	var backedUp atomic.Int64 // the last generation that the further controller reports on
	o := withBackups(e, nil, func(_ context.Context, _ *settle.Pass, w *Widget) error {
		if w.Generation > backedUp.Load() {
			return settle.Skip
		}
		return nil
	})
	e.widget("w", WidgetSpec{})
	for size := range 2 {
		if size > 0 {
			resize(e, size)
		}
		awaitNotReady(e, "BackedUp")
		backedUp.Add(1)
		e.OK(o.Wake("backup", e.Key("w")))
		e.awaitReady("w")
	}
}
