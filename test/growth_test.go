package test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// These tests count what work costs at two sizes. Some look at the whole heap, so none is parallel.

// atBothSizes runs test in memory, at a size and at ten times it.
func atBothSizes(t *testing.T, size int, test func(e *env, cfg *rest.Config, size int)) {
	for _, size := range []int{size, 10 * size} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e, cfg := simulatedEnv(t)
				test(e, cfg, size)
			})
		})
	}
}

func atMost(what string, got, limit int) error {
	if got > limit {
		return fmt.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
	return nil
}

func liveHeap() int {
	synctest.Wait()
	runtime.GC()
	runtime.GC() // pools give up their content in the second cycle
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// goroutinesInBubble is exact. runtime.NumGoroutine counts other tests' too, and dead ones while the collector frees their stacks.
func goroutinesInBubble() int {
	synctest.Wait()
	stacks := make([]byte, 16<<20)
	return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("synctest bubble"))
}

// allocatedBy returns the bytes that work allocates, with all that it sets off.
func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	synctest.Wait()
	runtime.ReadMemStats(&before)
	work()
	synctest.Wait()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// incompressible returns about size bytes of text.
func incompressible(seed, size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data) // it never fails
	return base64.StdEncoding.EncodeToString(data)
}

// task registers a task of the name "task", and counts its passes under that name.
func (o *operator) task(run func(context.Context, *settle.Pass) error) *operator {
	o.env.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "task", Timeout: time.Hour, Run: func(ctx context.Context, p *settle.Pass) error {
		o.passes.Add("task")
		return run(ctx, p)
	}}))
	return o
}

func (e *env) secrets(count int) {
	for i := range count {
		harness.Create(e, &corev1.Secret{ObjectMeta: e.Meta(fmt.Sprint("s", i)), Data: map[string][]byte{"value": []byte(incompressible(i, 100))}})
	}
}

func listSecrets(ctx context.Context, p *settle.Pass) error {
	return second(settle.List[*corev1.Secret](ctx, p))
}

func walkSecrets(ctx context.Context, p *settle.Pass) (failure error) {
	for _, err := range settle.All[*corev1.Secret](ctx, p) {
		failure = errors.Join(failure, err)
	}
	return failure
}

func TestOneChangedSecretCostsItsListersOneRequest(t *testing.T) {
	for name, read := range map[string]func(context.Context, *settle.Pass) error{"List": listSecrets, "All": walkSecrets} {
		t.Run(name, func(t *testing.T) {
			atBothSizes(t, 260, func(e *env, cfg *rest.Config, size int) {
				e.secrets(size)
				o := e.operatorAs(cfg).task(read).start()
				time.Sleep(10 * time.Minute)
				o.ClearLog()
				e.Patch(&corev1.Secret{ObjectMeta: e.Meta("s0")}, `{"stringData":{"value":"changed"}}`)
				synctest.Wait()
				e.OK(harness.Equal("passes", o.passes.Of("task"), 2))
				e.OK(harness.Equal("bodies fetched", len(o.Requests(faults.Match{Verb: "get", Resource: "secrets"})), 1))
			})
		})
	}
}

func TestBodiesThatNoKeyNeedsAreLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		e.secrets(100)
		var all atomic.Bool
		o := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			if all.Load() {
				return listSecrets(ctx, p)
			}
			return second(settle.Get[*corev1.Secret](ctx, p, e.Key("s0")))
		}).start()
		held := func(reading bool) float64 {
			all.Store(reading)
			e.OK(o.Wake("task", settle.Key{}))
			time.Sleep(5 * time.Minute)
			return o.Metric("settle_cache_bytes", "Secret")
		}
		before, during, after := held(false), held(true), held(false)
		e.OK(errors.Join(harness.Equal("the list's bodies were held", during > before, true), harness.Equal("bytes held afterwards", after, before)))
		e.OK(harness.Equal("fetches of the one still read", len(o.Requests(faults.Match{Verb: "get", Name: "s0"})), 1))
	})
}

func TestSlowPassHoldsOneVersionOfWhatKeepsChanging(t *testing.T) {
	const bytes = 400_000
	atBothSizes(t, 20, func(e *env, cfg *rest.Config, changes int) {
		cm, slow := e.configMap("large", incompressible(0, bytes)), make(chan struct{})
		o := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			defer func() { <-slow }()
			return second(settle.Get[*corev1.ConfigMap](ctx, p, e.Key("large")))
		}).start()
		for i := range changes {
			synctest.Wait()
			cm.Data["value"] = incompressible(1+i, bytes)
			e.OK(e.User.Update(e.Context(), cm))
		}
		during := liveHeap()
		close(slow)
		e.OK(atMost("bytes that the pass held", during-liveHeap(), bytes*7/4))
		e.OK(harness.Equal("passes", o.passes.Of("task"), 2))
	})
}

func TestReadingLargeObjectsAgainHasNoCliff(t *testing.T) {
	const reads = 2000
	for _, bytes := range []int{800_000, 1_040_000} {
		t.Run(fmt.Sprint(bytes), func(t *testing.T) {
			atBothSizes(t, 1, func(e *env, cfg *rest.Config, objects int) {
				for i := range objects {
					e.configMap(fmt.Sprint("c", i), incompressible(i, bytes))
				}
				o := e.operatorAs(cfg).start()
				readAll := func() {
					for i := range reads {
						e.OK(second(settle.Get[*corev1.ConfigMap](e.Context(), o.Client(), e.Key(fmt.Sprint("c", i%objects)))))
					}
				}
				readAll()
				e.OK(atMost("bytes allocated for each read", allocatedBy(readAll)/reads, bytes/20))
			})
		})
	}
}

func TestStatusDoesNotWakeAReaderOfMetadata(t *testing.T) {
	atBothSizes(t, 50, func(e *env, cfg *rest.Config, size int) {
		pods := make([]*corev1.Pod, size)
		for i := range pods {
			pods[i] = e.pod(fmt.Sprint("p", i))
		}
		time.Sleep(time.Minute)
		o := e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			return second(settle.List[*metav1.PartialObjectMetadata](ctx, p, settle.OfKind(corev1.SchemeGroupVersion.WithKind("Pod"))))
		}).start()
		for _, pod := range pods {
			synctest.Wait()
			e.Patch(pod, `{"status":{"message":"busy"}}`, settle.Subresource(pod, "status"))
		}
		synctest.Wait()
		e.OK(harness.Equal("passes after changes of status", o.passes.Of("task"), 1))
		e.Patch(pods[0], `{"metadata":{"annotations":{"a":"b"}}}`)
		synctest.Wait()
		e.OK(harness.Equal("passes after an annotation", o.passes.Of("task"), 2))
	})
}

func TestStatusWakesAReaderOfMetadataThatSelectsByIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		pod := e.pod("p")
		time.Sleep(time.Minute)
		var failed atomic.Int64
		kind := pod.GroupVersionKind()
		e.operatorAs(cfg).task(func(ctx context.Context, p *settle.Pass) error {
			pods, err := settle.List[*metav1.PartialObjectMetadata](ctx, p,
				settle.OfKind(kind), settle.MatchingFields(fields.OneTermEqualSelector("status.phase", "Failed")))
			failed.Store(int64(len(pods)))
			return err
		}).start()
		synctest.Wait()
		e.Patch(pod, `{"status":{"phase":"Failed"}}`, settle.Subresource(pod, "status"))
		synctest.Wait()
		e.OK(harness.Equal("Pods listed", failed.Load(), 1))
	})
}

func TestLiveReadsOutsideAFieldSelectorCostTheNextListLittle(t *testing.T) {
	atBothSizes(t, 500, func(e *env, cfg *rest.Config, size int) {
		o := e.operatorAs(cfg, func(o *settle.Options) {
			o.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}, Fields: fields.OneTermEqualSelector("metadata.name", "c7")}}
		}).start()
		e.OK(second(settle.List[*corev1.ConfigMap](e.Context(), o.Client())))
		o.Always(faults.Match{Resource: "configmaps"}, faults.HoldEvents())
		for i := range size {
			cm := e.configMap(fmt.Sprint("c", i), "")
			e.OK(second(settle.Get[*corev1.ConfigMap](e.Context(), o.Client(), settle.KeyOf(cm), settle.Live())))
		}
		o.ClearLog()
		for range 2 {
			listed, err := settle.List[*corev1.ConfigMap](e.Context(), o.Client())
			e.OK(errors.Join(err, harness.Equal("objects listed", len(listed), 1)))
		}
		e.OK(atMost("requests", len(o.Requests(faults.Match{})), 2))
	})
}

func TestLiveListShowsAtOnceUnderAFieldSelector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, cfg := simulatedEnv(t)
		o := e.operatorAs(cfg, func(o *settle.Options) {
			o.Kinds = []settle.KindOptions{{Kind: &corev1.ConfigMap{}, Fields: fields.OneTermEqualSelector("metadata.name", "in")}}
		}).start()
		e.OK(harness.Absent[*corev1.ConfigMap](e, o.Client(), e.Key("in")))
		o.Always(faults.Match{Resource: "configmaps"}, faults.HoldEvents())
		e.configMap("in", "")
		e.configMap("out", "")
		e.OK(second(settle.List[*corev1.ConfigMap](e.Context(), o.Client(), settle.Live())))
		e.OK(second(settle.Get[*corev1.ConfigMap](e.Context(), o.Client(), e.Key("in"))))
		e.OK(harness.Absent[*corev1.ConfigMap](e, o.Client(), e.Key("out")))
	})
}

func TestIdlePassAllocatesInProportionToItsOwnWork(t *testing.T) {
	// idle returns what a pass allocates that proves its Deployment right anew, and prunes.
	idle := func(variables, namespaces int) (bytes int) {
		synctest.Test(t, func(t *testing.T) {
			e, cfg := simulatedEnv(t)
			o := e.operatorAs(cfg, func(o *settle.Options) {
				for i := 1; i < namespaces; i++ {
					o.Namespaces = append(o.Namespaces, fmt.Sprint("other-", i))
				}
			})
			e.OK(settle.Register(o.Manager, settle.Controller[*corev1.ConfigMap]{
				Name: "deployer", Owns: []settle.Object{&appsv1.Deployment{}},
				Reconcile: func(ctx context.Context, p *settle.Pass, _ *corev1.ConfigMap) error {
					d := deployment("d")
					for i := range variables {
						main := &d.Spec.Template.Spec.Containers[0]
						main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprint("V", i), Value: "value"})
					}
					// Another option makes it another intent to the runtime's memory, but not to the child.
					exact := fmt.Sprint("spec.template.metadata.annotations.pass", o.passes.Add("owner"))
					return errors.Join(p.Ensure(ctx, d, settle.Exactly(exact)), p.Prune(ctx))
				},
			}))
			e.configMap("owner", "")
			o.start()
			time.Sleep(10 * time.Second)
			harness.Get[*appsv1.Deployment](e, e.Key("d"))
			o.ClearLog()
			bytes = allocatedBy(func() { e.OK(o.Wake("deployer", e.Key("owner"))) })
			e.OK(harness.Equal("requests", len(o.Requests(faults.Match{})), 0))
		})
		return bytes
	}
	usual := idle(200, 1)
	harness.Must(t, atMost("bytes at ten times the variables", idle(2000, 1), 12*usual))
	harness.Must(t, atMost("bytes at ten times the namespaces", idle(1, 500), 2*idle(1, 50)))
}
