package settletest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

// Each of these is a controller with a bug, and with fixed set its corrected twin.
var bugs = []struct {
	name     string
	scenario func(r *settletest.Run, fixed bool)
	says     []string
}{
	{"duplicate outside resource", duplicateBucket, []string{`With a crash after "create bucket"`, "buckets: * occurs twice, and once in the clean run"}},
	{"password made anew", passwordMadeAnew, []string{`With a crash after "patch secrets default/shop"`, "data.password was replaced once, and never in the clean run"}},
	{"password out of step", passwordOutOfStep, []string{"With a crash after", "data.password", "does not match"}},
	{"leak on delete", leakOnDelete, []string{"With the controller down during the steps before Settle 2", "accounts: shop", "unset in the clean run"}},
	{"cleanup that cannot be repeated", cleanupOnlyOnce, []string{`With a crash after "delete account"`, "App default/shop exists"}},
	{"Ready too soon", readyTooSoon, []string{`The invariant "Ready means serving" is broken`}},
	{"list appended to", appendedList, []string{"A further pass changes", "status.hosts[1] was unset"}},
	{"time of the pass", timeOfPass, []string{"A further pass changes", "status.seen"}},
	{"random name", randomName, []string{"A further pass changes", "ConfigMap default/shop-", "is created"}},
	{"child rewritten for ever", endlessRewrite, []string{"It does not settle", "data.at"}},
	{"unstable order", unstableOrder, []string{"containers[0].args["}},
	{"step skipped", skippedStep, []string{`With a crash after "patch configmaps default/first"`, "ConfigMap default/second is missing"}},
	{"error swallowed", swallowedError, []string{`With a failure of "open account"`, "accounts: shop is unset"}},
	{"state in memory", stateInMemory, []string{"A further pass changes", "buckets: "}},
}

func TestBugsAreCaught(t *testing.T) {
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			_, err := settletest.TryCheck(t, func(r *settletest.Run) { bug.scenario(r, false) }, appCRD, settletest.Variations())
			wantFailure(t, err, bug.says...)
		})
	}
}

// The long search is -settletest.seeds=100, with -timeout 60m.
func TestCorrectedTwinsPass(t *testing.T) {
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			settletest.Check(t, func(r *settletest.Run) { bug.scenario(r, true) }, appCRD)
		})
	}
}

// accounts is an outside system that holds a password for each name.
type accounts struct {
	run       *settletest.Run
	mu        sync.Mutex
	passwords map[string]string
}

var errNoAccount = errors.New("no such account")

func newAccounts(r *settletest.Run) *accounts {
	a := &accounts{run: r, passwords: map[string]string{}}
	r.Outside("accounts", func() any {
		a.mu.Lock()
		defer a.mu.Unlock()
		return maps.Clone(a.passwords)
	})
	return a
}

func (a *accounts) open(ctx context.Context, name, password string) error {
	return a.run.Call(ctx, "open account", func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.passwords[name] = password
		return nil
	})
}

func (a *accounts) remove(ctx context.Context, name string) error {
	return a.run.Call(ctx, "delete account", func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if _, ok := a.passwords[name]; !ok {
			return errNoAccount
		}
		delete(a.passwords, name)
		return nil
	})
}

func (a *accounts) removeIfThere(ctx context.Context, name string) error {
	if err := a.remove(ctx, name); !errors.Is(err, errNoAccount) {
		return err
	}
	return nil
}

func (a *accounts) reconcile(ctx context.Context, _ *settle.Pass, app *App) error {
	return a.open(ctx, app.Name, "none")
}

func newCloud(r *settletest.Run) *fakeCloud {
	cloud := &fakeCloud{run: r, buckets: map[string]string{}}
	r.Outside("buckets", cloud.state)
	return cloud
}

func secret(password string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named("shop"), Data: map[string][]byte{"password": []byte(password)}}
}

// ensurePassword returns the stored password, and stores proposed if there is none.
func ensurePassword(ctx context.Context, p *settle.Pass, proposed string) (string, error) {
	stored, err := settle.Get[*corev1.Secret](ctx, p, shopKey)
	if apierrors.IsNotFound(err) {
		return proposed, p.Ensure(ctx, secret(proposed))
	}
	if err != nil {
		return "", err
	}
	// It may be that of an earlier App of this name, and about to be collected.
	password := string(stored.Data["password"])
	return password, p.Ensure(ctx, secret(password))
}

func duplicateBucket(r *settletest.Run, fixed bool) {
	cloud := newCloud(r)
	create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
		if app.Status.Bucket != "" {
			return nil
		}
		if !fixed {
			id, err := cloud.CreateBucket(ctx, rand.Text())
			app.Status.Bucket = id
			return err
		}
		id, err := cloud.CreateBucket(ctx, p.IdempotencyKey("bucket"))
		app.Status.Bucket = id
		return err
	})
}

func passwordMadeAnew(r *settletest.Run, fixed bool) {
	create(r, func(ctx context.Context, p *settle.Pass, app *App) (err error) {
		switch {
		case app.Status.Done:
		case fixed:
			_, err = ensurePassword(ctx, p, rand.Text())
		default:
			err = p.Ensure(ctx, secret(rand.Text()))
		}
		app.Status.Done = err == nil
		return err
	}, &corev1.Secret{})
}

func passwordOutOfStep(r *settletest.Run, fixed bool) {
	accounts := newAccounts(r)
	create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
		if app.Status.Done {
			return nil
		}
		password := rand.Text()
		stored, err := ensurePassword(ctx, p, password)
		if err != nil {
			return err
		}
		if fixed {
			password = stored
		}
		err = accounts.open(ctx, app.Name, password)
		app.Status.Done = err == nil
		return err
	}, &corev1.Secret{})
}

func createAndDelete(r *settletest.Run, c settle.Controller[*App]) {
	start(r, c)
	r.Apply(shopApp)
	r.Settle()
	settletest.Delete[*App](r, shopKey)
}

func leakOnDelete(r *settletest.Run, fixed bool) {
	accounts := newAccounts(r)
	c := settle.Controller[*App]{Reconcile: accounts.reconcile}
	if fixed {
		c.Finalize = func(ctx context.Context, _ *settle.Pass, app *App) error {
			return accounts.removeIfThere(ctx, app.Name)
		}
	} else {
		c.Gone = func(ctx context.Context, key settle.Key) error { return accounts.removeIfThere(ctx, key.Name) }
	}
	createAndDelete(r, c)
}

func cleanupOnlyOnce(r *settletest.Run, fixed bool) {
	accounts := newAccounts(r)
	createAndDelete(r, settle.Controller[*App]{
		Reconcile: accounts.reconcile,
		Finalize: func(ctx context.Context, _ *settle.Pass, app *App) error {
			if fixed {
				return accounts.removeIfThere(ctx, app.Name)
			}
			return accounts.remove(ctx, app.Name)
		},
	})
}

func readyTooSoon(r *settletest.Run, fixed bool) {
	r.Invariant("Ready means serving", func() error {
		app, d := settletest.Get[*App](r, shopKey), settletest.Get[*appsv1.Deployment](r, shopKey)
		if app != nil && meta.IsStatusConditionTrue(app.Status.Conditions, "Ready") && (d == nil || d.Status.ReadyReplicas == 0) {
			return errors.New("no replica is ready")
		}
		return nil
	})
	start(r, settle.Controller[*App]{
		Owns:       []settle.Object{&appsv1.Deployment{}},
		Conditions: func(app *App) *[]metav1.Condition { return &app.Status.Conditions },
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *App) error {
			d := deployment()
			if err := p.Ensure(ctx, d); err != nil {
				return err
			}
			if fixed && d.Status.ReadyReplicas == 0 {
				return settle.Progressing("Starting", "no replica is ready")
			}
			return nil
		},
	})
	r.Apply(shopApp)
}

func appendedList(r *settletest.Run, fixed bool) {
	create(r, func(_ context.Context, _ *settle.Pass, app *App) error {
		if fixed {
			app.Status.Hosts = nil
		}
		app.Status.Hosts = append(app.Status.Hosts, "shop.example.com")
		return nil
	})
}

func timeOfPass(r *settletest.Run, fixed bool) {
	create(r, func(_ context.Context, _ *settle.Pass, app *App) error {
		if !fixed || app.Status.Seen.IsZero() {
			app.Status.Seen = metav1.Now()
		}
		return nil
	})
}

func randomName(r *settletest.Run, fixed bool) {
	create(r, func(ctx context.Context, p *settle.Pass, _ *App) error {
		suffix := strings.ToLower(rand.Text())
		if fixed {
			suffix = p.IdempotencyKey("name") // as random from run to run, but not from pass to pass
		}
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: named("shop-" + suffix[:8])})
	}, &corev1.ConfigMap{})
}

func endlessRewrite(r *settletest.Run, fixed bool) {
	create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
		cm := &corev1.ConfigMap{ObjectMeta: named("shop"), Data: map[string]string{"at": string(app.UID)}}
		if !fixed {
			cm.Data["at"] = rand.Text()
		}
		p.RecheckAfter(time.Minute)
		return p.Ensure(ctx, cm)
	}, &corev1.ConfigMap{})
}

func unstableOrder(r *settletest.Run, fixed bool) {
	create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
		var args []string
		for name, value := range app.Spec.Settings {
			args = append(args, "--"+name+"="+value)
		}
		if fixed {
			slices.Sort(args)
		}
		return p.Ensure(ctx, deployment(args...))
	}, &appsv1.Deployment{})
}

func skippedStep(r *settletest.Run, fixed bool) {
	create(r, func(ctx context.Context, p *settle.Pass, _ *App) error {
		first := &corev1.ConfigMap{ObjectMeta: named("first")}
		if _, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.KeyOf(first)); err == nil && !fixed {
			return nil
		}
		if err := p.Ensure(ctx, first); err != nil {
			return err
		}
		return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: named("second")})
	}, &corev1.ConfigMap{})
}

func swallowedError(r *settletest.Run, fixed bool) {
	accounts := newAccounts(r)
	create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
		if err := accounts.reconcile(ctx, p, app); fixed {
			return err
		}
		return nil
	})
}

func stateInMemory(r *settletest.Run, fixed bool) {
	cloud := newCloud(r)
	startEach(r, settle.Options{}, func() settle.Controller[*App] {
		var made atomic.Bool
		return settle.Controller[*App]{Reconcile: func(ctx context.Context, p *settle.Pass, app *App) (err error) {
			if fixed {
				app.Status.Bucket, err = cloud.CreateBucket(ctx, p.IdempotencyKey("bucket"))
			} else if !made.Swap(true) {
				app.Status.Bucket, err = cloud.CreateBucket(ctx, rand.Text())
			}
			return err
		}}
	})
	r.Apply(shopApp)
}
