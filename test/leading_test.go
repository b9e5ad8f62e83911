package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/test/harness"
)

// A test that waits for a Lease to expire takes a short one. Any other takes one that a busy machine cannot lose.
const (
	shortLease = 6 * time.Second
	longLease  = 40 * time.Second
)

func (e *env) elected(duration time.Duration) func(*settle.Options) {
	return func(o *settle.Options) { o.LeaderElection, o.LeaseNamespace, o.LeaseDuration = true, e.NS, duration }
}

func (e *env) lease() *coordinationv1.Lease {
	e.Helper()
	return harness.Await[*coordinationv1.Lease](e, e.Key("operator"), nil)
}

// signs makes a pass put its replica's name in status.
func signs(replica string) settle.Controller[*Widget] {
	return settle.Controller[*Widget]{Reconcile: func(_ context.Context, _ *settle.Pass, w *Widget) error {
		w.Status.Note = replica
		return nil
	}}
}

func TestCleanShutdownDrainsAndThenHandsOver(t *testing.T) {
	e := newEnv(t)
	entered, stopping, finish := make(chan struct{}), make(chan struct{}), make(chan struct{})
	leader := e.operator(e.elected(longLease)).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
		close(entered)
		<-finish
		return ensureConfig()(ctx, p, w)
	}))
	e.OK(leader.GoAsLeader("notice", func(ctx context.Context) error { <-ctx.Done(); close(stopping); return nil }))
	leader.start()
	w := e.widget("w", WidgetSpec{Mode: "from the leader"})
	harness.Receive(e, entered)

	standby := e.operator(e.elected(longLease)).widgets(signs("standby")).start()
	standby.AwaitLog("Waiting for a Lease", "is held by")
	harness.Sees(standby, w)
	stopped := make(chan error, 1)
	go func() { stopped <- leader.Stop() }()
	harness.Receive(e, stopping)
	draining := e.lease()
	harness.Await(e, e.Key("operator"), func(l *coordinationv1.Lease) error {
		return harness.Equal("renewed while draining", l.Spec.RenewTime.After(draining.Spec.RenewTime.Time), true)
	})
	e.OK(harness.Equal("the standby's passes", standby.passes.Of("w"), 0))

	standby.ClearLog()
	close(finish)
	e.OK(harness.Receive(e, stopped))
	e.awaitData("w", "map[value:from the leader]")
	e.awaitNote("w", "standby")
	e.OK(harness.Says(leader.Log.String(), "it was released"))
	e.OK(harness.Equal("transitions", *e.lease().Spec.LeaseTransitions, 1))
	e.OK(harness.Equal("the standby's cold starts", len(standby.Requests(faults.Match{Resource: "widgets", If: isStreamingList})), 0))
}

func TestLosingTheLeaseCancelsThePassAndRefusesItsWrites(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*operator) (restore func()){
		"renewals are blocked": func(o *operator) func() { return o.Always(faults.Match{Resource: "leases"}, faults.Block()).Lift },
		"the Lease is deleted": func(o *operator) func() {
			o.env.OK(o.env.User.Delete(o.env.Context(), o.env.lease()))
			return func() {}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			var passes, terms atomic.Int32
			entered, refusal := make(chan struct{}), make(chan error, 1)
			o := e.operator(e.elected(shortLease)).widgets(settle.Controller[*Widget]{Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
				if passes.Add(1) > 1 {
					return nil
				}
				close(entered)
				<-ctx.Done()
				w.Status.Note = "too late"
				refusal <- p.Create(context.WithoutCancel(ctx), &corev1.ConfigMap{ObjectMeta: e.Meta("late")})
				return nil
			}})
			e.OK(o.GoAsLeader("count", func(ctx context.Context) error { terms.Add(1); <-ctx.Done(); return ctx.Err() }))
			o.start()
			e.widget("w", WidgetSpec{})
			harness.Receive(e, entered)
			restore := lose(o)
			harness.Fails(t, harness.Receive(e, refusal), "no longer holds the Lease")
			restore()

			e.OK(harness.Equal("note", e.awaitReady("w").Status.Note, ""))
			e.OK(harness.Absent[*corev1.ConfigMap](e, e.User, e.Key("late")))
			e.Eventually(func() error { return harness.Equal("has led again", terms.Load() >= 2, true) })
			e.OK(o.Stop())
		})
	}
}

func TestRenewalsDoNotWaitForTheRateLimit(t *testing.T) {
	e := newEnv(t)
	cfg := e.cluster.Config()
	cfg.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(5, 10)
	o := e.operatorAs(cfg, e.elected(15*time.Second))
	const writes = 2000
	var queued, done atomic.Int32
	e.OK(o.GoAsLeader("flood", func(ctx context.Context) error {
		for range writes {
			go func() {
				queued.Add(1)
				_ = o.Client().Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: e.NS, GenerateName: "flood-"}})
				done.Add(1)
			}()
		}
		<-ctx.Done()
		return nil
	}))
	o.start()
	e.Eventually(func() error { return harness.Equal("writes queued", queued.Load(), writes) })
	o.ClearLog()
	e.Eventually(func() error {
		renewals := o.Requests(faults.Match{Verb: "update", Resource: "leases", If: func(r faults.Request) bool { return r.Code == http.StatusOK }})
		return harness.Equal("has renewed for longer than its deadline", len(renewals) >= 6, true)
	})
	e.OK(harness.Equal("most writes still wait", done.Load() < writes/2, true))
	e.OK(harness.Equal("has lost the Lease", harness.Says(o.Log.String(), "Gave up the Lease") == nil, false))
}

func TestLeaseIsNotReleasedWhileAPassRuns(t *testing.T) {
	e := newEnv(t)
	entered, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	o := e.operator(e.elected(longLease), func(o *settle.Options) { o.ShutdownGrace = 100 * time.Millisecond })
	o.widgets(settle.Controller[*Widget]{Reconcile: func(context.Context, *settle.Pass, *Widget) error {
		close(entered)
		<-release
		return nil
	}}).start()
	e.widget("w", WidgetSpec{})
	harness.Receive(e, entered)
	holder := *e.lease().Spec.HolderIdentity
	harness.Fails(t, o.Stop(), "cancelled", e.NS+"/w")
	e.OK(harness.Equal("holder", *e.lease().Spec.HolderIdentity, holder))
}

func TestNewLeaderSeesAllThatTheOldOneWrote(t *testing.T) {
	e := newEnv(t)
	leader := e.operator(e.elected(longLease)).widgets(ownsConfig(keepCount)).start()
	w := e.widget("w", WidgetSpec{Size: 3})
	e.awaitReady("w")
	standby := e.operator(e.elected(longLease)).widgets(ownsConfig(keepCount)).start()
	doomed, err := settle.List[*corev1.ConfigMap](e.Context(), standby.Client(), settle.OwnedBy(w))
	e.OK(errors.Join(err, harness.Equal("children", len(doomed), 3)))
	harness.Sees(standby, e.awaitReady("w"))

	// Held for good, which is worse than any lag.
	held := standby.Always(faults.Match{}, faults.HoldEvents())
	e.OK(e.User.Delete(e.Context(), doomed[0]))
	e.Patch(w, `{"spec":{"size":5}}`)
	e.Eventually(func() error {
		return harness.Equal("the leader's creates", len(leader.Requests(faults.Match{Verb: "create", Resource: "configmaps"})), 6)
	})
	e.awaitReady("w")
	e.OK(leader.Stop())

	e.Eventually(func() error { return harness.Equal("the new leader has run", standby.passes.Of("w") > 0, true) })
	children, err := settle.List[*corev1.ConfigMap](e.Context(), e.User, settle.InNamespace(e.NS), settle.OwnedBy(w))
	e.OK(err)
	e.OK(listed[*corev1.ConfigMap](e, standby.Client(), names(children), settle.OwnedBy(w)))
	held.Lift()
	standby.rerun("w")
	e.OK(harness.Equal("its writes to children", len(standby.Requests(faults.Match{Verb: faults.Write, Resource: "configmaps"})), 0))
}

// A rival is client-go's elector, as controller-runtime runs it.
type rival struct {
	*faults.Injector
	led  chan struct{}
	stop func()
}

func (e *env) rival(lead func(context.Context)) *rival {
	r := &rival{Injector: faults.New(), led: make(chan struct{})}
	client, err := kubernetes.NewForConfig(r.Wrap(e.cluster.Config()))
	e.OK(err)
	ended := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          &resourcelock.LeaseLock{LeaseMeta: e.Meta("operator"), Client: client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: "client-go"}},
		LeaseDuration: 2 * shortLease, RenewDeadline: shortLease, RetryPeriod: 500 * time.Millisecond,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { close(r.led); lead(ctx) },
			OnStoppedLeading: func() {},
		},
	})
	e.OK(err)
	ctx, cancel := context.WithCancel(e.Context())
	go func() { elector.Run(ctx); close(ended) }()
	r.stop = func() { cancel(); <-ended }
	e.Cleanup(r.stop)
	return r
}

func TestMixedPairWithClientGoNeverHasTwoLeaders(t *testing.T) {
	e := newEnv(t)
	var leaders, ourTerms atomic.Int32
	lead := func(ctx context.Context) {
		if n := leaders.Add(1); n > 1 {
			t.Errorf("there are %d leaders", n)
		}
		<-ctx.Done()
		leaders.Add(-1)
	}
	old := e.rival(lead)
	harness.Receive(e, old.led)
	o := e.operator(e.elected(shortLease))
	e.OK(o.GoAsLeader("lead", func(ctx context.Context) error { ourTerms.Add(1); lead(ctx); return nil }))
	o.start()
	o.AwaitLog("is held by client-go")
	weLead := func(after int32) {
		e.Eventually(func() error { return harness.Equal("settle leads", ourTerms.Load() > after, true) })
	}

	old.Always(faults.Match{}, faults.Block()) // its Lease is longer than ours, and it is that one which counts
	weLead(0)
	cutOff := o.Always(faults.Match{Resource: "leases"}, faults.Block())
	second := e.rival(lead)
	harness.Receive(e, second.led)
	terms := ourTerms.Load()
	cutOff.Lift()
	second.stop()
	weLead(terms)
	third := e.rival(lead)
	e.OK(o.Stop())
	harness.Receive(e, third.led)
}

func TestTasksRunOnTheLeaderOrReadOnlyOnEveryReplica(t *testing.T) {
	e := newEnv(t)
	var runs harness.Tally
	refusals := make(chan error, 10)
	replica := func(name string) *operator {
		o := e.operator(e.elected(longLease))
		e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "leader", Run: func(context.Context, *settle.Pass) error { runs.Add(name); return nil }}))
		e.OK(settle.RegisterTask(o.Manager, settle.Task{Name: "all", EveryReplica: true, Run: func(ctx context.Context, p *settle.Pass) error {
			refusals <- p.Create(ctx, &corev1.ConfigMap{ObjectMeta: e.Meta(name)})
			return nil
		}}))
		o.start()
		harness.Fails(t, harness.Receive(e, refusals), "may not write")
		return o
	}
	first := replica("first")
	e.Eventually(func() error { return harness.Equal("the leader has run it", runs.Of("first") > 0, true) })
	replica("second").AwaitLog("Waiting for a Lease")
	e.OK(harness.Equal("the standby's runs", runs.Of("second"), 0))
	e.OK(first.Stop())
	e.Eventually(func() error { return harness.Equal("the new leader has run it", runs.Of("second") > 0, true) })
}

func (e *env) sharded(shards int) func(*settle.Options) {
	return func(o *settle.Options) { o.Shards, o.LeaseNamespace, o.LeaseDuration = shards, e.NS, longLease }
}

func TestReplicasShareTheShardsAndNoKeyRunsTwiceAtOnce(t *testing.T) {
	e := newEnv(t)
	const shards, widgets = 6, 36
	var inside [widgets]atomic.Int32
	start := func(name string) *operator {
		return e.operator(e.sharded(shards)).widgets(ownsConfig(func(ctx context.Context, p *settle.Pass, w *Widget) error {
			var i int
			_, _ = fmt.Sscanf(w.Name, "w%d", &i)
			if inside[i].Add(1) > 1 {
				t.Errorf("%s runs twice at once", w.Name)
			}
			defer inside[i].Add(-1)
			w.Status.Note = name
			p.RecheckAfter(time.Second) // so that handovers meet passes
			return keepCount(ctx, p, w)
		})).start()
	}
	shareEvenly := func(replicas map[string]*operator) {
		t.Helper()
		e.Eventually(func() error {
			all, err := settle.List[*Widget](e.Context(), e.User, settle.InNamespace(e.NS))
			signed := map[string]int{}
			for _, w := range all {
				signed[w.Status.Note]++
				err = errors.Join(err, harness.Equal(w.Name+" is signed by a live replica", replicas[w.Status.Note] != nil, true))
			}
			for name, o := range replicas {
				err = errors.Join(err, o.Reports("settle_shards_held", float64(shards/len(replicas))), o.Reports("settle_objects", float64(signed[name]), "Ready"))
			}
			return err
		})
	}
	replicas := map[string]*operator{"a": start("a")}
	for i := range widgets {
		e.widget(fmt.Sprint("w", i), WidgetSpec{Size: 1})
	}
	replicas["b"], replicas["c"] = start("b"), start("c")
	shareEvenly(replicas)
	e.OK(replicas["a"].Stop())
	gone := replicas["a"]
	delete(replicas, "a")
	shareEvenly(replicas)

	var creates int
	for _, o := range []*operator{gone, replicas["b"], replicas["c"]} {
		e.OK(o.Stop())
		creates += len(o.Requests(faults.Match{Verb: "create", Resource: "configmaps"}))
	}
	e.OK(harness.Equal("children ever created", creates, widgets))
	left, err := settle.List[*coordinationv1.Lease](e.Context(), e.User, settle.InNamespace(e.NS))
	e.OK(errors.Join(err, harness.Equal("Leases left, with no member's among them", len(left), 1+shards)))
}

func TestReplicasThatDisagreeOnShardsWaitAndSayWhy(t *testing.T) {
	e := newEnv(t)
	e.widget("w", WidgetSpec{})
	running := e.operator(e.elected(longLease)).widgets(signs("first")).start()
	e.awaitNote("w", "first")
	for _, next := range []struct {
		shards int
		why    string
	}{{4, "which does not shard"}, {2, "replicas with 4 shards, and this one has 2"}, {1, "replicas with 2 shards, and this one has 1"}} {
		waiting := e.operator(e.elected(longLease), e.sharded(next.shards)).widgets(signs(next.why)).start()
		waiting.AwaitLog(next.why)
		running.rerun("w")
		e.OK(harness.Equal("passes while it waits", waiting.passes.Of("w"), 0))
		e.OK(running.Stop())
		e.awaitNote("w", next.why)
		running = waiting
	}
}

func TestStandbyIsToldWhatHasGone(t *testing.T) {
	e := newEnv(t)
	e.operator(e.elected(longLease)).widgets(signs("leader")).start()
	e.widget("w", WidgetSpec{})
	w := e.awaitReady("w")
	var calls harness.Tally
	standby := e.operator(e.elected(longLease)).widgets(settle.Controller[*Widget]{MaxBackoff: time.Second, Gone: func(_ context.Context, key settle.Key) error {
		return harness.Equal("calls, of which the first fails", calls.Add(key.Name), 2)
	}}).start()
	harness.Sees(standby, w)
	e.OK(e.User.Delete(e.Context(), w))
	e.Eventually(func() error { return harness.Equal("calls", calls.Of("w"), 2) })
}

func TestGoneThatHangsOnAStandbyHoldsUpNoOtherKey(t *testing.T) {
	e := newEnv(t)
	e.operator(e.elected(longLease)).widgets(signs("leader")).start()
	stuck, other := e.widget("stuck", WidgetSpec{}), e.widget("other", WidgetSpec{})
	stuck, other = e.awaitReady(stuck.Name), e.awaitReady(other.Name)
	var calls harness.Tally
	release := make(chan struct{})
	defer close(release)
	standby := e.operator(e.elected(longLease)).widgets(settle.Controller[*Widget]{Workers: 1, Timeout: time.Second, Gone: func(_ context.Context, key settle.Key) error {
		if calls.Add(key.Name); key.Name == stuck.Name {
			<-release
		}
		return nil
	}}).start()
	harness.Sees(standby, stuck)
	harness.Sees(standby, other)
	for _, w := range []*Widget{stuck, other} {
		e.OK(e.User.Delete(e.Context(), w))
		e.Eventually(func() error { return harness.Equal("calls for "+w.Name, calls.Of(w.Name), 1) })
	}
	standby.AwaitLog("still running")
}

func TestCatchUpThatIsForbiddenSaysSoAndHeals(t *testing.T) {
	e := newEnv(t)
	leader := e.operator(e.elected(longLease)).widgets(signs("leader")).start()
	e.widget("w", WidgetSpec{Mode: "c"})
	e.awaitReady("w")
	standby := e.operator(e.elected(longLease)).widgets(settle.Controller[*Widget]{Reconcile: noteConfig}).start()
	harness.Sees(standby, e.configMap("c", "caught up"))
	refused := standby.Always(faults.Match{Verb: "list", Resource: "configmaps"}, faults.Fail(http.StatusForbidden))
	e.OK(leader.Stop())
	e.awaitCondition("w", "Blocked", metav1.ConditionTrue, "Forbidden", "ConfigMap to catch up")
	standby.AwaitLog("Cannot catch up")
	refused.Lift()
	e.awaitNote("w", "caught up")
}
