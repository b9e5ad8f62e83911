package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/settle-k8s/settle/bench/internal/report"
)

// manyHandlers is how many watch the kind in the dearer rows, as that many controllers would.
const manyHandlers = 4

// ctrlcacheScenarios compare controller-runtime on settle's cache with controller-runtime on its own.
func ctrlcacheScenarios(p plan) []scenario {
	return []scenario{readScenario(p, pods()), recordedScenario("handlers", p.Objects, measureHandlers)}
}

func ctrlcacheRows(p plan) []row {
	const bytes, seconds = report.Bytes, report.Seconds
	objects, many := report.Thousands(p.Objects), report.Thousands(manyHandlers)
	return []row{
		{title: "Live heap per Pod", metric: "pods/heap", unit: bytes, target: report.TimesLess(8)},
		{title: "`List` of 10 Pods among " + objects + ", by label", metric: "pods/list by label", unit: seconds, target: report.TimesLess(10)},
		{title: "The same within their namespace", metric: "pods/list by label in namespace", unit: seconds},
		{title: "`List` of all Pods", metric: "pods/list all", unit: seconds},
		{title: "`Get` of a Pod, hot", metric: "pods/get hot", unit: seconds},
		{title: "`Get` of a Pod, cold", metric: "pods/get cold", unit: seconds},
		{title: "CPU to sync " + objects + " Pods, with no handler", metric: "pods/sync", unit: seconds},
		{title: "CPU to sync " + objects + " Pods, with a handler", metric: "handlers/sync", unit: seconds},
		{title: "CPU per watch event in a burst, with a handler", metric: "handlers/event", unit: seconds, target: report.NoMore()},
		{title: "The same with " + many + " handlers", metric: "handlers/event with many", unit: seconds, target: report.NoMore()},
	}
}

// measureHandlers adds handlers that only count their calls, so the cost is that of making the calls.
func measureHandlers(ctx context.Context, s kindReader) error {
	peer, ok := s.library.(peerLibrary)
	if !ok {
		return errors.New("only controller-runtime has event handlers")
	}
	var handlers, updates atomic.Int64
	addHandler := func() error {
		informer, err := peer.manager.GetCache().GetInformer(ctx, s.kind.newObject(), cache.BlockUntilSynced(false))
		if err != nil {
			return err
		}
		registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(any, any) { updates.Add(1) }})
		if err != nil {
			return err
		}
		handlers.Add(1)
		toolscache.WaitFor(ctx, "", registration.HasSyncedChecker())
		return ctx.Err()
	}
	burst := func() error {
		updates.Store(0)
		if err := s.cue(changeAll); err != nil {
			return err
		}
		return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
			return updates.Load() == handlers.Load()*int64(s.Objects), nil
		})
	}

	if err := s.recordCPU("sync", 1, addHandler); err != nil {
		return err
	}
	if err := s.recordCPU("event", s.Objects, burst); err != nil {
		return err
	}
	for handlers.Load() < manyHandlers {
		if err := addHandler(); err != nil {
			return err
		}
	}
	return s.recordCPU("event with many", s.Objects, burst)
}
