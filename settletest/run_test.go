package settletest_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

func copySettings(ctx context.Context, p *settle.Pass, app *App) error {
	return p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: named(app.Name), Data: app.Spec.Settings})
}

func copying(r *settletest.Run) { create(r, copySettings, &corev1.ConfigMap{}) }

func idle(ctx context.Context, _ *rest.Config) error {
	<-ctx.Done()
	return nil
}

func TestWritesAreCounted(t *testing.T) {
	settletest.Play(t, func(r *settletest.Run) {
		copying(r)
		r.Restart()
		r.Settle()
		if r.Writes() != 1 {
			r.Fatalf("got %d writes, want the one that made the ConfigMap", r.Writes())
		}
	}, appCRD)
}

func TestSteps(t *testing.T) {
	settletest.Play(t, func(r *settletest.Run) {
		copying(r)
		settletest.Edit(r, shopKey, func(app *App) { app.Spec.Settings, app.Status.Bucket = map[string]string{"e": "5"}, "set by the test" })
		r.Settle()
		if apps := settletest.List[*App](r); len(apps) != 1 || apps[0].Status.Bucket != "set by the test" {
			r.Fatalf("got Apps %v, want one with the edited status", apps)
		}
		if cm := settletest.Get[*corev1.ConfigMap](r, shopKey); len(cm.Data) != 1 || cm.Data["e"] != "5" {
			r.Fatalf("got data %v, want the edited settings", cm.Data)
		}
		settletest.Delete[*App](r, shopKey)
		r.Settle()
		if cm := settletest.Get[*corev1.ConfigMap](r, shopKey); cm != nil {
			r.Fatalf("the ConfigMap outlived its owner")
		}
	}, appCRD)
}

func TestCreate(t *testing.T) {
	settletest.Play(t, func(r *settletest.Run) {
		settletest.Create(r, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
		settletest.Create(r, &App{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
		settletest.Create(r, &App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", GenerateName: "till-"}})
		if apps := settletest.List[*App](r); len(apps) != 2 || apps[0].Namespace != "default" || apps[1].Namespace != "shop" {
			r.Fatalf("got Apps %v, want one in default and one in shop", apps)
		}
	}, appCRD)
}

func TestAWorkloadFailsOnRequest(t *testing.T) {
	settletest.Play(t, func(r *settletest.Run) {
		heal := settletest.FailWorkload[*appsv1.Deployment](r, shopKey)
		create(r, func(ctx context.Context, p *settle.Pass, _ *App) error { return p.Ensure(ctx, deployment()) }, &appsv1.Deployment{})
		before := settletest.Get[*appsv1.Deployment](r, shopKey).Status.ReadyReplicas
		heal()
		r.Settle()
		if after := settletest.Get[*appsv1.Deployment](r, shopKey).Status.ReadyReplicas; before != 0 || after != 1 {
			r.Fatalf("got %d and then %d ready replicas, want 0 and then 1", before, after)
		}
	}, appCRD)
}

// What a plain client sees of each fault.
func TestEachFaultStrikes(t *testing.T) {
	for fault, want := range map[settletest.Fault]string{
		"":                         "start written event",
		settletest.Crash:           "start start",
		settletest.Fail:            "start error",
		settletest.LoseReply:       "start error event",
		settletest.Conflict:        "start error",
		settletest.Throttle:        "start late written event",
		settletest.DelayEvents:     "start written late event",
		settletest.DuplicateEvents: "start written event event",
		settletest.CutWatches:      "start written end",
		settletest.ExpireWatches:   "start written late end",
	} {
		settletest.Play(t, func(r *settletest.Run) {
			r.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}`)
			if fault != "" {
				r.Inject(fault, "update configmaps default/shop")
			}
			seen := make(chan string, 10)
			r.Start(func(ctx context.Context, cfg *rest.Config) error { return observeOneWrite(ctx, cfg, seen) })
			r.Settle()
			var got []string
			for len(seen) > 0 {
				got = append(got, <-seen)
			}
			if strings.Join(got, " ") != want {
				r.Fatalf("with %q the client saw %q, want %q", fault, got, want)
			}
		})
	}
}

func observeOneWrite(ctx context.Context, cfg *rest.Config, seen chan<- string) error {
	seen <- "start"
	last := time.Now()
	see := func(what string) {
		if ctx.Err() != nil {
			return
		}
		if time.Since(last) > time.Second {
			seen <- "late"
		}
		seen <- what
		last = time.Now()
	}
	client := kubernetes.NewForConfigOrDie(cfg).CoreV1().ConfigMaps("default")
	cm, err := client.Get(ctx, "shop", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if cm.Data != nil {
		return idle(ctx, cfg)
	}
	watch, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: cm.ResourceVersion, TimeoutSeconds: new(int64(3600))})
	if err != nil {
		return err
	}
	defer watch.Stop()
	cm.Data = map[string]string{"a": "1"}
	if _, err := client.Update(ctx, cm, metav1.UpdateOptions{}); err != nil {
		see("error")
	} else {
		see("written")
	}
	for event := range watch.ResultChan() {
		if event.Type == "MODIFIED" {
			see("event")
		}
	}
	see("end")
	return idle(ctx, cfg)
}

func TestAControllerThatPollsForEverSettles(t *testing.T) {
	heartbeat := func(r *settletest.Run) {
		accounts := newAccounts(r)
		create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
			p.RecheckAfter(time.Minute)
			p.Event(corev1.EventTypeNormal, "Polled", "at %v", time.Now())
			app.Status.Seen = metav1.Now()
			return accounts.reconcile(ctx, p, app)
		})
	}
	settletest.Check(t, heartbeat, appCRD, settletest.Ignore("App", "status.seen"), settletest.Faults(settletest.Crash))
	_, err := settletest.TryCheck(t, heartbeat, appCRD)
	wantFailure(t, err, "It does not settle", "status.seen", "settletest.Ignore")
}

func TestSettleAfterCoversALongWait(t *testing.T) {
	for quiet, want := range map[time.Duration]bool{15 * time.Minute: false, 2 * time.Hour: true} {
		settletest.Play(t, func(r *settletest.Run) {
			create(r, func(_ context.Context, p *settle.Pass, app *App) error {
				p.RecheckAfter(time.Hour)
				app.Status.Done = time.Since(app.CreationTimestamp.Time) > 30*time.Minute
				return nil
			})
			if done := settletest.Get[*App](r, shopKey).Status.Done; done != want {
				r.Fatalf("after %v of quiet, done is %t", quiet, done)
			}
		}, appCRD, settletest.SettleAfter(quiet))
	}
}

func TestSecretValuesStayOutOfFailures(t *testing.T) {
	const prefix = "hunter2"
	for name, scenario := range map[string]func(*settletest.Run){
		"in a change": func(r *settletest.Run) {
			create(r, func(ctx context.Context, p *settle.Pass, _ *App) error {
				return p.Ensure(ctx, secret(prefix+rand.Text()))
			}, &corev1.Secret{})
		},
		"in a copy, of this run and of the clean one": func(r *settletest.Run) {
			create(r, func(ctx context.Context, p *settle.Pass, app *App) error {
				if app.Status.Done {
					return nil
				}
				password, err := ensurePassword(ctx, p, prefix+rand.Text())
				app.Status.Hosts, app.Status.Done = append(app.Status.Hosts, "postgres://shop:"+password), err == nil
				return err
			}, &corev1.Secret{})
		},
		"in the scenario's own words": func(r *settletest.Run) {
			r.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: shop}, stringData: {password: ` + prefix + `}}`)
			r.Fatalf("got %s", settletest.Get[*corev1.Secret](r, shopKey).Data)
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := settletest.TryCheck(t, scenario, appCRD)
			wantFailure(t, err, "[redacted]")
			if text := err.Error(); strings.Contains(text, prefix) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(prefix[:6]))) {
				t.Error("the failure shows the password")
			}
		})
	}
}

func TestStoriesSpareKindsAndNamesThatASecretHas(t *testing.T) {
	_, err := settletest.TryCheck(t, func(r *settletest.Run) {
		r.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {type: config, user: postgres, password: hunter2}}`)
		r.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: postgres-tuning}}`)
		r.Fatalf("hunter2 cannot patch configmaps postgres-tuning")
	})
	wantFailure(t, err, "[redacted] cannot patch configmaps postgres-tuning")
}

func TestRunawaysEndInAFailure(t *testing.T) {
	configMaps := func(loop func(context.Context, *kubernetes.Clientset)) func(*settletest.Run) {
		return func(r *settletest.Run) {
			r.Start(func(ctx context.Context, cfg *rest.Config) error {
				for client := kubernetes.NewForConfigOrDie(cfg); ctx.Err() == nil; {
					loop(ctx, client)
				}
				return nil
			})
		}
	}
	for says, scenario := range map[string]func(*settletest.Run){
		`hot loop: it asked "get configmaps default/shop"`: configMaps(func(ctx context.Context, client *kubernetes.Clientset) {
			_, _ = client.CoreV1().ConfigMaps("default").Get(ctx, "shop", metav1.GetOptions{})
		}),
		`hot loop: it asked "delete configmaps default/shop"`: configMaps(func(ctx context.Context, client *kubernetes.Clientset) {
			_ = client.CoreV1().ConfigMaps("default").Delete(ctx, "shop", metav1.DeleteOptions{})
		}),
		"It does not settle": configMaps(func(ctx context.Context, client *kubernetes.Clientset) {
			cm := &corev1.ConfigMap{ObjectMeta: named(strings.ToLower(rand.Text()))}
			_, _ = client.CoreV1().ConfigMaps("default").Create(ctx, cm, metav1.CreateOptions{})
		}),
		"still runs 10m0s after its context ended": func(r *settletest.Run) {
			r.Start(func(context.Context, *rest.Config) error { select {} })
		},
		"The controller returned before its context ended": func(r *settletest.Run) {
			r.Start(func(context.Context, *rest.Config) error { return nil })
		},
		"The controller panicked: oh no": func(r *settletest.Run) {
			r.Start(func(context.Context, *rest.Config) error { panic("oh no") })
		},
		"waits for something that never happens": func(*settletest.Run) { select {} },
	} {
		t.Run(says, func(t *testing.T) {
			_, err := settletest.TryCheck(t, scenario)
			wantFailure(t, err, says)
		})
	}
	t.Run("a loop that never waits", func(t *testing.T) {
		var stop atomic.Bool
		defer stop.Store(true)
		_, err := settletest.TryCheck(t, func(r *settletest.Run) {
			r.Start(func(context.Context, *rest.Config) error {
				for !stop.Load() {
					runtime.Gosched()
				}
				return nil
			})
		}, settletest.Stall(time.Second))
		wantFailure(t, err, "The run is stuck")
	})
}

func TestLeakedGoroutinesAreReportedAndTolerated(t *testing.T) {
	report, err := settletest.TryCheck(t, func(r *settletest.Run) {
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			go func() {
				for range time.Tick(time.Minute) {
				}
			}()
			return idle(ctx, cfg)
		})
	})
	if err != nil || report.Leaky != report.Runs {
		t.Errorf("got %d leaky runs of %d, and %v; want all, and no failure", report.Leaky, report.Runs, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	type Unknown struct{ metav1.ObjectMeta }
	for says, step := range map[string]func(*settletest.Run){
		"Start was given a nil function": func(r *settletest.Run) { r.Start(nil) },
		"Apply was given no object":      func(r *settletest.Run) { r.Apply("") },
		"Apply failed: the manifest":     func(r *settletest.Run) { r.Apply(shopApp) },
		"Install its CRD":                func(r *settletest.Run) { settletest.List[*Unknown](r) },
		"Delete failed":                  func(r *settletest.Run) { settletest.Delete[*corev1.Pod](r, shopKey) },
		"has no namespace":               func(r *settletest.Run) { settletest.Get[*corev1.Pod](r, types.NamespacedName{Name: "shop"}) },
		"is in no namespace":             func(r *settletest.Run) { settletest.Get[*corev1.Node](r, shopKey) },
		"Edit failed":                    func(r *settletest.Run) { settletest.Edit(r, shopKey, func(*corev1.Pod) {}) },
		`"creat pods") had no effect`:    func(r *settletest.Run) { r.Inject(settletest.Crash, "creat pods") },
		`the fault "flood"`:              func(r *settletest.Run) { r.Inject("flood", "") },
		"Create was given a nil":         func(r *settletest.Run) { settletest.Create[*corev1.Pod](r, nil) },
		"Create failed":                  func(r *settletest.Run) { settletest.Create(r, &corev1.Pod{}) },
		"encoding/json can encode":       func(r *settletest.Run) { r.Outside("cloud", func() any { return idle }) },
		"The scenario panicked":          func(r *settletest.Run) { _ = settletest.Get[*corev1.Pod](r, shopKey).Name },
		"An invariant panicked":          func(r *settletest.Run) { r.Invariant("nil", nil) },
	} {
		t.Run(says, func(t *testing.T) {
			_, err := settletest.TryPlay(t, func(r *settletest.Run) {
				r.Start(idle)
				step(r)
			})
			wantFailure(t, err, says)
		})
	}
	for says, opt := range map[string]settletest.Option{
		`Faults was given "flood"`:    settletest.Faults("flood"),
		"Faults is for Check":         settletest.Faults(),
		"Ignore needs a kind":         settletest.Ignore(""),
		"SettleAfter was given 0s":    settletest.SettleAfter(0),
		"both a namespace and a name": settletest.ServiceAccount("", "apps"),
		"missing.yaml":                settletest.Manifests("missing.yaml"),
		"Bare needs RealCluster":      settletest.Bare(),
	} {
		t.Run(says, func(t *testing.T) {
			_, err := settletest.TryPlay(t, func(*settletest.Run) {}, opt)
			wantFailure(t, err, says)
		})
	}
	_, err := settletest.TryCheck(t, func(*settletest.Run) {}, nil)
	wantFailure(t, err, "starts no controller")
	synctest.Test(t, func(t *testing.T) {
		_, err := settletest.TryPlay(t, copying)
		wantFailure(t, err, "do not start from within one")
	})
}

func TestATypesPackageChoosesAmongGroups(t *testing.T) {
	crd, err := os.ReadFile("testdata/apps.yaml")
	if err != nil {
		t.Fatal(err)
	}
	inGroup := func(group string) settletest.Option {
		return manifests(strings.ReplaceAll(string(crd), "example.com", group))
	}
	scenario := func(r *settletest.Run) {
		r.Start(idle)
		r.Apply(shopApp)
		if apps := settletest.List[*App](r); len(apps) > 0 {
			r.Fatalf("got the Apps of example.com")
		}
	}
	settletest.Play(t, scenario, appCRD, inGroup("settle.example.com")) // which is a directory of this package
	_, err = settletest.TryPlay(t, scenario, appCRD, inGroup("other.example.com"))
	wantFailure(t, err, "could be the kind in")
}
