package settletest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []App `json:"items"`
}

func (l *AppList) DeepCopyObject() runtime.Object {
	c := &AppList{TypeMeta: l.TypeMeta, ListMeta: l.ListMeta}
	for i := range l.Items {
		c.Items = append(c.Items, *l.Items[i].DeepCopyObject().(*App))
	}
	return c
}

func appScheme() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &App{}, &AppList{})
	metav1.AddToGroupVersion(scheme, version)
	_ = corev1.AddToScheme(scheme) // it cannot fail
	return scheme
}

// A shopOperator is a controller-runtime operator that is correct, unless it is told which bug to have.
// It gives an App an outside account, a ConfigMap of its settings, and a ConfigMap for each shard.
type shopOperator struct {
	client.Client
	live     client.Reader
	accounts *accounts
	bug      string
	memory   sync.Map
}

const shopFinalizer = "example.com/account"

func startShop(r *settletest.Run, bug string) {
	accounts := newAccounts(r)
	r.Start(func(ctx context.Context, cfg *rest.Config) error {
		mgr, err := manager.New(cfg, manager.Options{
			Scheme: appScheme(), Logger: logr.Discard(), Metrics: metricsserver.Options{BindAddress: "0"},
			Controller: config.Controller{SkipNameValidation: new(true)},
		})
		if err != nil {
			return err
		}
		// An index makes the manager wait for its cache before it starts anything else.
		if err := mgr.GetFieldIndexer().IndexField(ctx, &App{}, "bucket", func(client.Object) []string { return nil }); err != nil {
			return err
		}
		b := builder.ControllerManagedBy(mgr).For(&App{})
		if bug != "unwatched" {
			b = b.Owns(&corev1.ConfigMap{})
		}
		s := &shopOperator{Client: mgr.GetClient(), live: mgr.GetAPIReader(), accounts: accounts, bug: bug}
		if err := b.Complete(reconcile.AsReconciler(s.Client, s)); err != nil {
			return err
		}
		return mgr.Start(ctx)
	})
}

func (s *shopOperator) Reconcile(ctx context.Context, app *App) (reconcile.Result, error) {
	if s.bug != "trusts its cache" {
		if err := s.live.Get(ctx, settle.KeyOf(app), app); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	err := s.reconcile(ctx, app)
	if s.bug == "gives up" && err != nil {
		if _, again := s.memory.Swap(err.Error(), true); again {
			return reconcile.Result{}, s.giveUp(ctx, app)
		}
	}
	return reconcile.Result{}, err
}

func (s *shopOperator) giveUp(ctx context.Context, app *App) error {
	app.Status.Bucket = "failed"
	return s.Status().Update(ctx, app)
}

func (s *shopOperator) reconcile(ctx context.Context, app *App) error {
	if app.DeletionTimestamp != nil {
		return s.finalize(ctx, app)
	}
	if s.bug == "panics" {
		app.Status.Hosts[0] = "shop"
	}
	if s.bug == "late finalizer" {
		if err := s.accounts.open(ctx, app.Name, "none"); err != nil {
			return err
		}
	}
	if controllerutil.AddFinalizer(app, shopFinalizer) {
		if err := s.Update(ctx, app); err != nil {
			return err
		}
	}
	if err := s.openAccount(ctx, app); err != nil {
		return err
	}
	applied := fmt.Sprint(app.Generation)
	if app.Status.Bucket == "failed" || app.Status.Bucket == applied && (s.bug == "skips a seen generation" || s.bug == "claims the latest generation") && s.hasSettings(ctx, app) {
		return nil
	}
	if err := errors.Join(s.ensureClaim(ctx, app), s.ensureChildren(ctx, app)); err != nil {
		return err
	}
	if s.bug == "claims the latest generation" {
		if err := s.live.Get(ctx, settle.KeyOf(app), app); err != nil {
			return err
		}
		applied = fmt.Sprint(app.Generation)
	}
	if app.Status.Bucket == applied {
		return nil
	}
	app.Status.Bucket = applied
	return s.Status().Update(ctx, app)
}

func (s *shopOperator) hasSettings(ctx context.Context, app *App) bool {
	return s.bug == "skips a seen generation" || s.live.Get(ctx, settle.KeyOf(app), &corev1.ConfigMap{}) == nil
}

func (s *shopOperator) openAccount(ctx context.Context, app *App) error {
	key := string(app.UID)
	if s.bug == "remembers by name" {
		key = app.Name
	}
	if _, done := s.memory.Load(key); done {
		return nil
	}
	err := s.accounts.open(ctx, app.Name, "none")
	if err == nil {
		s.memory.Store(key, true)
	}
	return err
}

func claim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: named(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func (s *shopOperator) ensureClaim(ctx context.Context, app *App) error {
	err := s.live.Get(ctx, settle.KeyOf(app), &corev1.PersistentVolumeClaim{})
	if apierrors.IsNotFound(err) {
		return s.Create(ctx, claim(app.Name))
	}
	return err
}

func (s *shopOperator) finalize(ctx context.Context, app *App) error {
	if !controllerutil.RemoveFinalizer(app, shopFinalizer) {
		return nil
	}
	if err := errors.Join(s.accounts.removeIfThere(ctx, app.Name), client.IgnoreNotFound(s.Delete(ctx, claim(app.Name)))); err != nil {
		return err
	}
	return s.Update(ctx, app)
}

func (s *shopOperator) ensureChildren(ctx context.Context, app *App) error {
	wanted := map[string]map[string]string{app.Name: app.Spec.Settings}
	shards, _ := strconv.Atoi(app.Spec.Settings["shards"])
	for i := range shards {
		wanted[fmt.Sprint(app.Name, "-", i)] = nil
	}
	for _, name := range []string{app.Name, app.Name + "-0", app.Name + "-1"} {
		cm := &corev1.ConfigMap{ObjectMeta: named(name)}
		data, isWanted := wanted[name]
		var err error
		if isWanted {
			_, err = controllerutil.CreateOrUpdate(ctx, s.Client, cm, func() error { return s.fill(app, cm, data) })
		} else if s.bug != "never prunes" && s.Get(ctx, settle.KeyOf(cm), cm) == nil {
			err = client.IgnoreNotFound(s.Delete(ctx, cm))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *shopOperator) fill(app *App, cm *corev1.ConfigMap, data map[string]string) error {
	switch sum := fmt.Sprint(data); {
	case s.bug == "merges" && cm.Data != nil:
		maps.Copy(cm.Data, data)
	case s.bug == "trusts a checksum" && cm.Annotations["sum"] == sum:
	default:
		cm.Data, cm.Annotations = data, map[string]string{"sum": sum}
	}
	if s.bug == "merges" {
		cm.Annotations = nil
	}
	return controllerutil.SetControllerReference(app, cm, s.Scheme())
}

// naturalSteps create, edit, scale down and delete, and assert nothing.
func naturalSteps(r *settletest.Run) {
	r.Apply(`{apiVersion: example.com/v1, kind: App, metadata: {name: shop}, spec: {settings: {colour: red, shards: "2"}}}`)
	r.Settle()
	settletest.Edit(r, shopKey, func(app *App) { app.Spec.Settings["colour"] = "blue" })
	r.Settle()
	settletest.Edit(r, shopKey, func(app *App) { app.Spec.Settings["shards"] = "1" })
	r.Settle()
	settletest.Delete[*App](r, shopKey)
}

func TestEachVariationCatchesItsBug(t *testing.T) {
	for _, c := range []struct {
		bug       string
		variation settletest.Variation
		says      []string
	}{
		{"never prunes", settletest.FreshStart, []string{"ConfigMap default/shop-1 exists, and does not after a fresh start"}},
		{"claims the latest generation", settletest.EarlyStep, []string{"the steps before Settle 2 taken just before", `data.colour is "red", and "blue"`}},
		{"late finalizer", settletest.EarlyDelete, []string{"App default/shop deleted just before", "accounts: shop"}},
		{"remembers by name", settletest.Recreate, []string{"deleted and made again", "accounts: shop is unset"}},
		{"unwatched", settletest.DeleteChild, []string{"ConfigMap default/shop deleted", "only when it restarts"}},
		{"skips a seen generation", settletest.DeleteChild, []string{"neither repairs that"}},
		{"trusts a checksum", settletest.EditChild, []string{"edited in data.colour", "neither repairs that"}},
		{"merges", settletest.RemoveField, []string{"spec.settings.colour removed", `data.colour is "red", and unset after a fresh start`}},
		{"trusts its cache", settletest.StaleRestart, []string{"on a view from its deletion", "PersistentVolumeClaim default/shop"}},
		{"gives up", settletest.RepeatFault, []string{", twice:", `status.bucket is "failed"`}},
		{"panics", settletest.FreshStart, []string{"With no fault", "index out of range", "(*shopOperator).reconcile"}},
	} {
		t.Run(c.bug, func(t *testing.T) {
			t.Parallel()
			faults := settletest.Faults()
			if c.variation == settletest.RepeatFault {
				faults = settletest.Faults(settletest.Fail)
			}
			_, err := settletest.TryCheck(t, func(r *settletest.Run) {
				startShop(r, c.bug)
				naturalSteps(r)
			}, appCRD, faults, settletest.Variations(c.variation))
			wantFailure(t, err, c.says...)
		})
	}
}

func TestTheCorrectShopPasses(t *testing.T) {
	t.Parallel()
	settletest.Check(t, func(r *settletest.Run) {
		startShop(r, "")
		naturalSteps(r)
	}, appCRD)
}

// The controller notes a failure, and forgets its work if it crashes just after that.
func TestABugThatTakesTwoFaultsIsCaught(t *testing.T) {
	scenario := func(fixed bool) func(*settletest.Run) {
		return func(r *settletest.Run) {
			accounts := newAccounts(r)
			create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
				if app.Status.Done && !fixed {
					return nil
				}
				err := accounts.open(ctx, app.Name, "none")
				if app.Status.Done = true; err != nil {
					app.Annotations = map[string]string{"example.com/retrying": "true"}
					err = errors.Join(err, p.Checkpoint(ctx))
					app.Status.Done = false
					return err
				}
				app.Annotations = nil
				return p.Checkpoint(ctx)
			})
		}
	}
	_, err := settletest.TryCheck(t, scenario(false), appCRD)
	wantFailure(t, err, `With a failure of "open account", and then`)
	settletest.Check(t, scenario(true), appCRD)
}

// Each piece of its state depends on the path that was taken, and rightly so.
func TestHistoryRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	settletest.Check(t, func(r *settletest.Run) {
		start(r, settle.Controller[*App]{
			Owns: []settle.Object{&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.PersistentVolumeClaim{}},
			Reconcile: func(ctx context.Context, p *settle.Pass, app *App) error {
				_, err := ensurePassword(ctx, p, rand.Text())
				colour := app.Spec.Settings["colour"]
				shards, _ := strconv.Atoi(app.Spec.Settings["shards"])
				for i := range shards {
					err = errors.Join(err, p.Ensure(ctx, claim(fmt.Sprint("data-", i)), settle.Retain()))
				}
				if old := app.Status.Bucket; old != "" && old != colour { // what it was before each change
					err = errors.Join(err, p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: named("before-" + old)}, settle.Retain()))
				}
				if app.Status.Hosts == nil {
					app.Status.Hosts = []string{"born-" + colour}
				}
				err = errors.Join(err,
					p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: named(fmt.Sprint("settings-", app.Generation)), Data: app.Spec.Settings}),
					p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: named("shop"), Data: map[string]string{"host": app.Status.Hosts[0]}}))
				if err == nil {
					app.Status.Bucket = colour
				}
				return err
			},
		})
		naturalSteps(r)
	}, appCRD, settletest.Faults(), settletest.Variations(settletest.FreshStart, settletest.EarlyStep, settletest.EarlyDelete,
		settletest.Recreate, settletest.DeleteChild, settletest.EditChild, settletest.RemoveField, settletest.StaleRestart))
}

// The scenario changes what no run can see, so its steps alone mean something else.
func TestStepsThatCannotBeRepeatedAreNotJudged(t *testing.T) {
	settletest.Check(t, func(r *settletest.Run) {
		var hidden sync.Map
		create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
			if _, frozen := hidden.Load("frozen"); frozen {
				return nil
			}
			return copySettings(ctx, p, app)
		}, &corev1.ConfigMap{})
		hidden.Store("frozen", true)
		settletest.Edit(r, shopKey, func(app *App) { app.Spec.Settings["a"] = "changed" })
	}, appCRD)
}
