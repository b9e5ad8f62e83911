package settletest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

func TestEveryCauseIsReportedOnceAndCanBeAccepted(t *testing.T) {
	scenario := func(r *settletest.Run) {
		accounts, cloud := newAccounts(r), newCloud(r)
		create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
			_ = accounts.reconcile(ctx, p, app)
			_, _ = cloud.CreateBucket(ctx, "shop")
			return nil
		})
	}
	failures := settletest.Faults(settletest.Fail)
	report, err := settletest.TryCheck(t, scenario, appCRD, failures)
	wantFailure(t, err, "Finding 1 of 2", "accounts: shop is unset", "Finding 2 of 2", "buckets: shop is unset")
	if report.Findings[0].Name != "differs: accounts" || report.Findings[1].Name != "differs: buckets" {
		t.Fatalf("got the names %q and %q", report.Findings[0].Name, report.Findings[1].Name)
	}
	_, err = settletest.TryCheck(t, scenario, appCRD, failures, settletest.Accept("differs: accounts"))
	if wantFailure(t, err, "buckets: shop is unset"); strings.Contains(err.Error(), "accounts: shop") {
		t.Error("the accepted finding is still reported")
	}
	settletest.Check(t, scenario, appCRD, failures, settletest.Accept("differs: accounts", "differs: buckets"))

	_, err = settletest.TryCheck(t, func(r *settletest.Run) { skippedStep(r, false) }, appCRD, settletest.Faults(settletest.Crash, settletest.Fail))
	if wantFailure(t, err, "It also happens:"); strings.Contains(err.Error(), "Finding 2") {
		t.Error("one cause is reported as several")
	}
}

func TestIgnoreIsSuggestedOnlyForAHeartbeat(t *testing.T) {
	_, err := settletest.TryCheck(t, func(r *settletest.Run) { timeOfPass(r, false) }, appCRD)
	wantFailure(t, err, `settletest.Ignore("App", "status.seen")`)
	for _, bug := range []func(*settletest.Run, bool){endlessRewrite, appendedList, randomName} {
		if _, err := settletest.TryCheck(t, func(r *settletest.Run) { bug(r, false) }, appCRD); err == nil || strings.Contains(err.Error(), "Ignore") {
			t.Errorf("want a failure that does not suggest Ignore, got %v", err)
		}
	}
}

func TestAScenarioCanAllowAnotherOutcome(t *testing.T) {
	race := func(r *settletest.Run) {
		start(r, settle.Controller[*App]{Workers: 1, Reconcile: func(ctx context.Context, p *settle.Pass, app *App) error {
			err := p.Create(ctx, &corev1.ConfigMap{ObjectMeta: named("shop"), Data: map[string]string{"winner": app.Name}})
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
			return err
		}})
		r.Apply(shopApp)
		r.Apply(strings.Replace(shopApp, "shop", "till", 1))
	}
	_, err := settletest.TryCheck(t, race, appCRD, settletest.Faults(settletest.Fail))
	wantFailure(t, err, "data.winner")
	settletest.Check(t, func(r *settletest.Run) {
		r.Allow("the till wins", func() bool {
			return settletest.Get[*corev1.ConfigMap](r, shopKey).Data["winner"] == "till"
		})
		race(r)
	}, appCRD, settletest.Faults(settletest.Fail))
}

func TestAPanicThatSettleRecoversIsAFinding(t *testing.T) {
	_, err := settletest.TryCheck(t, func(r *settletest.Run) {
		create(r, func(_ context.Context, _ *settle.Pass, app *App) error { return errors.New(app.Status.Hosts[0]) })
	}, appCRD)
	wantFailure(t, err, "The controller panicked", "index out of range", "findings_test.go")
}

func TestTheOrderOfAServicesPortsIsNoDifference(t *testing.T) {
	ports := []corev1.ServicePort{{Name: "http", Port: 80}, {Name: "https", Port: 443}}
	settletest.Check(t, func(r *settletest.Run) {
		slices.Reverse(ports)
		create(r, func(ctx context.Context, p *settle.Pass, _ *App) error {
			return p.Ensure(ctx, &corev1.Service{ObjectMeta: named("shop"), Spec: corev1.ServiceSpec{Ports: ports}})
		}, &corev1.Service{})
	}, appCRD, settletest.Faults(settletest.Crash))
}

func TestTheClocksPhaseIsNoDifference(t *testing.T) {
	for _, period := range []time.Duration{20 * time.Minute, time.Hour} {
		settletest.Check(t, func(r *settletest.Run) {
			start(r, settle.Controller[*App]{Owns: []settle.Object{&corev1.ConfigMap{}}, Reconcile: func(ctx context.Context, p *settle.Pass, app *App) error {
				if due := app.CreationTimestamp.Truncate(period).Add(period); time.Now().Before(due) {
					p.RecheckAfter(time.Until(due))
					return nil
				}
				return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: named("report")})
			}})
			r.Apply(shopApp)
			for i := range 2 {
				r.Settle()
				settletest.Edit(r, shopKey, func(app *App) { app.Spec.Settings["a"] = fmt.Sprint("v", i) })
			}
		}, appCRD, settletest.Faults(settletest.Crash), settletest.Variations(settletest.EarlyStep, settletest.FreshStart))
	}
}

// In the run that leaks the claim, the controller never writes to it.
func TestALeakedClaimOfAStatefulSetIsADifference(t *testing.T) {
	_, err := settletest.TryCheck(t, func(r *settletest.Run) {
		start(r, settle.Controller[*App]{
			Reconcile: func(context.Context, *settle.Pass, *App) error { return nil },
			Gone: func(ctx context.Context, _ settle.Key) error {
				return r.Call(ctx, "delete claim", func() error {
					return kubernetes.NewForConfigOrDie(r.Config()).CoreV1().PersistentVolumeClaims("default").Delete(ctx, "data-shop-0", metav1.DeleteOptions{})
				})
			},
		})
		web := deployment().Spec
		set := &appsv1.StatefulSet{ObjectMeta: named("shop"), Spec: appsv1.StatefulSetSpec{
			Selector: web.Selector, Template: web.Template, VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*claim("data")},
		}}
		settletest.Create(r, set)
		r.Apply(shopApp)
		r.Settle()
		settletest.Delete[*appsv1.StatefulSet](r, shopKey)
		settletest.Delete[*App](r, shopKey)
	}, appCRD, settletest.Faults(settletest.Crash))
	wantFailure(t, err, "With the controller down", "PersistentVolumeClaim default/data-shop-0 exists")
}
