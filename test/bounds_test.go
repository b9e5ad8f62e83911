package test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

func mistyped(name string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: name + ".example.com", Version: "v1", Kind: "Mistyped"}
}

// busyController uses all that a manager keeps for a key, a kind, a namespace or a retry.
func busyController(finalized *atomic.Int64) settle.Controller[*corev1.ConfigMap] {
	return settle.Controller[*corev1.ConfigMap]{
		Name: "busy", OwnsAny: true, Filter: settle.LabelsChanged[*corev1.ConfigMap],
		Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
			named := &unstructured.Unstructured{}
			named.SetGroupVersionKind(mistyped("owned-" + cm.Name))
			return errors.Join( // it never succeeds, and so is retried
				p.Ensure(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: cm.Name}, StringData: map[string]string{"password": "of " + cm.Name}}),
				p.Ensure(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: cm.Name}}),
				p.Own(named),
				second(settle.List[*corev1.Pod](ctx, p, settle.InNamespace(cm.Namespace), settle.OwnedBy(cm))),
				second(settle.Get[*unstructured.Unstructured](ctx, p, settle.KeyOf(cm), settle.OfKind(mistyped(cm.Name)))),
			)
		},
		Finalize: func(context.Context, *settle.Pass, *corev1.ConfigMap) error { finalized.Add(1); return nil },
		Gone:     func(context.Context, settle.Key) error { return nil },
		Watches: []settle.Watcher{settle.Watch[*corev1.ConfigMap]{
			Map: func(context.Context, settle.Reader, *corev1.ConfigMap) ([]settle.Key, error) {
				return nil, errors.New("never")
			},
		}},
	}
}

// atRest is what a manager costs with nothing to do.
type atRest struct{ goroutines, heap, requests int }

// afterRounds runs objects through a manager, each round in a namespace of its own and each
// object naming kinds of its own. It returns the manager's cost before and after.
func afterRounds(t *testing.T, rounds int, listed bool) (before, after atRest) {
	const objects = 20
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		opts := settle.Options{Name: "operator", Logger: slog.New(slog.DiscardHandler)}
		for i := 0; listed && i < 10; i++ {
			opts.Namespaces = append(opts.Namespaces, "default", fmt.Sprint("round-", i))
		}
		var finalized atomic.Int64
		requests := faults.New()
		m, err := settle.NewManager(requests.Wrap(cfg), opts)
		e.OK(errors.Join(err, settle.Register(m, busyController(&finalized))))
		ctx, stop := context.WithCancel(e.Context())
		stopped := make(chan error)
		go func(m *settle.Manager) { stopped <- m.Run(ctx) }(m)
		measure := func() (cost atRest) {
			time.Sleep(10 * time.Minute)
			requests.ClearLog()
			time.Sleep(10 * time.Minute)
			synctest.Wait()
			cost = atRest{goroutines: goroutinesInBubble(), requests: len(requests.Requests(faults.Match{}))}
			requests.ClearLog()
			return cost
		}

		before = measure()
		for round := range rounds {
			namespace := harness.Create(e, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("round-", round)}})
			for i := range objects {
				harness.Create(e, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: fmt.Sprint("c", round*objects+i)}})
			}
			time.Sleep(2 * time.Second)
			e.Delete(namespace)
			time.Sleep(time.Minute)
			harness.AwaitGone[*corev1.Namespace](e, settle.KeyOf(namespace))
		}
		after = measure()
		e.OK(atMost("objects that were not finalized", rounds*objects-int(finalized.Load()), 0))

		// The server is in this process too, so the manager's heap is what goes with it.
		running := liveHeap()
		runtime.KeepAlive(m)
		stop()
		e.OK(<-stopped)
		time.Sleep(time.Minute)
		after.heap = running - liveHeap()
	})
	return before, after
}

func TestManagerComesBackToWhereItBegan(t *testing.T) {
	for name, listed := range map[string]bool{"all namespaces": false, "listed namespaces": true} {
		t.Run(name, func(t *testing.T) {
			_, once := afterRounds(t, 1, listed)
			before, after := afterRounds(t, 10, listed)
			t.Logf("before: %+v; after one round: %+v; after ten: %+v", before, once, after)
			harness.Must(t, errors.Join(
				atMost("goroutines", after.goroutines, before.goroutines),
				atMost("requests in ten minutes", after.requests, before.requests*5/4),            // watches are renewed at random times
				atMost("bytes of heap that nine more rounds left", after.heap-once.heap, 128<<10), // a sample for a dictionary, and maps' spare room
				harness.Equal("the manager's heap was measured", once.heap > 16<<10, true),
			))
		})
	}
}

func TestKindThatIsNotInstalledIsDownOnlyToItsOwnController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg).widgets(settle.Controller[*Widget]{}).task(func(ctx context.Context, p *settle.Pass) error {
			_, _ = settle.List[*unstructured.Unstructured](ctx, p, settle.OfKind(mistyped("optional")))
			return nil
		}).start()
		time.Sleep(time.Minute)
		e.OK(errors.Join(o.Reports("settle_watch_up", 1, "Mistyped"), o.Reports("settle_watch_up", 0, "Widget")))
	})
}

// mapping starts a controller of ServiceAccounts, which has the one named "a". A
// ConfigMap wakes that one, unless its value is "bad" and bad is called in its place.
func (e *env) mapping(cfg *rest.Config, bad func() error) *operator {
	o := e.operatorAs(cfg)
	e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ServiceAccount]{
		Name: "mapped",
		Reconcile: func(_ context.Context, _ *settle.Pass, a *corev1.ServiceAccount) error {
			o.passes.Add(a.Name)
			return nil
		},
		Watches: []settle.Watcher{settle.Watch[*corev1.ConfigMap]{Map: func(_ context.Context, _ settle.Reader, cm *corev1.ConfigMap) ([]settle.Key, error) {
			if strings.HasPrefix(cm.Data["value"], "bad") {
				o.passes.Add("bad")
				return nil, bad()
			}
			return []settle.Key{e.Key("a")}, nil
		}}},
	}))
	harness.Create(e, &corev1.ServiceAccount{ObjectMeta: e.Meta("a")})
	o.start()
	synctest.Wait()
	return o
}

func TestMapIsNotRetriedForAVersionThatHasGone(t *testing.T) {
	for name, mend := range map[string]func(*env, *corev1.ConfigMap){
		"deleted": func(e *env, cm *corev1.ConfigMap) { e.Delete(cm) },
		"mended":  func(e *env, cm *corev1.ConfigMap) { e.Patch(cm, `{"data":{"value":"good"}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			atBothSizes(t, 3, func(e *env, cfg *rest.Config, size int) {
				o := e.mapping(cfg, func() error { return errors.New("it is bad") })
				var objects []*corev1.ConfigMap
				for i := range size {
					objects = append(objects, e.configMap(fmt.Sprint("c", i), "bad"))
				}
				time.Sleep(5 * time.Minute)
				calls := o.passes.Of("bad")
				time.Sleep(time.Minute)
				e.OK(harness.Equal("it is retried while it lasts", o.passes.Of("bad") > calls, true))
				e.OK(harness.Equal("passes meanwhile", o.passes.Of("a"), 1))

				for _, cm := range objects {
					mend(e, cm)
				}
				time.Sleep(time.Minute)
				calls = o.passes.Of("bad")
				time.Sleep(10 * time.Minute)
				e.OK(harness.Equal("calls after a minute", o.passes.Of("bad")-calls, 0))
				e.OK(harness.Equal("the key that it may have meant has run", o.passes.Of("a") > 1, true))
			})
		})
	}
}

func TestHungMapHoldsUpNoOtherObjectAndIsNotCalledAgain(t *testing.T) {
	atBothSizes(t, 3, func(e *env, cfg *rest.Config, size int) {
		release := make(chan struct{})
		defer close(release)
		o := e.mapping(cfg, func() error { <-release; return nil })
		var hung *corev1.ConfigMap
		for i := range size {
			hung = e.configMap(fmt.Sprint("c", i), "bad")
		}
		e.configMap("good", "good")
		time.Sleep(5 * time.Second)
		e.OK(harness.Equal("passes for the good one", o.passes.Of("a"), 2))

		time.Sleep(30 * time.Minute)
		passes := o.passes.Of("a")
		e.Patch(hung, `{"data":{"value":"bad again"}}`)
		time.Sleep(30 * time.Minute)
		e.OK(harness.Equal("calls that hang", o.passes.Of("bad"), size))
		e.OK(harness.Equal("passes for a change that could not be mapped", o.passes.Of("a"), passes+1))
	})
}

func TestLiveReadOutsideTheCacheIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		cm := harness.Create(e, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-public", Name: "far"}})
		var value atomic.Value
		e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			read, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: "kube-public", Name: "far"}, settle.Live())
			if err == nil {
				value.Store(read.Data["value"])
			}
			return err
		}).start()
		synctest.Wait()
		e.Patch(cm, `{"data":{"value":"2"}}`)
		time.Sleep(time.Minute)
		e.OK(harness.Equal[any]("the value that the pass read", value.Load(), "2"))
	})
}
