package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

// TestUpstream shows that the scenarios describe upstream's controller.
func TestUpstream(t *testing.T) {
	runScenarios(t, settletest.Cluster(t))
}

func TestOurs(t *testing.T) {
	cfg := settletest.Cluster(t, settletest.WithoutControllers("replicaset-controller"))
	t.Run("scenarios", func(t *testing.T) {
		newWorld(t, cfg).startController()
		runScenarios(t, cfg)
	})
	t.Run("orphans stay orphans while the watch is late", func(t *testing.T) { testLateOrphaning(newWorld(t, cfg)) })
	t.Run("never one Pod too many", func(t *testing.T) { testLateWatches(newWorld(t, cfg)) })
}

// A healthyLog fails the test at a diagnosis: however busy this controller is, it should raise none.
type healthyLog struct{ *testing.T }

func (l healthyLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Diagnosis")) {
		l.Fail()
	}
	return l.Output().Write(line)
}

// startController runs the controller until the test ends. Without namespaces it sees them all.
func (w world) startController(namespaces ...string) *harness.Operator {
	w.Helper()
	return w.NewOperator(newManager, w.Config, func(o *settle.Options) {
		o.Namespaces, o.Logger = namespaces, slog.New(slog.NewTextHandler(healthyLog{w.T}, nil))
	}).Launch()
}

func testLateWatches(w world) {
	const replicas = 500
	f := w.startController(w.NS)
	w.create(replicaSet(0))
	w.awaitStatus(healthy(0))
	late := f.Always(faults.Match{}, faults.DelayEvents(2*time.Second))

	pokes := 0
	for _, n := range []int32{replicas, 0} {
		w.scale(int(n))
		w.Eventually(func() error {
			pokes++ // so that passes run while the Pods' events are on their way
			w.patch(`{"metadata":{"annotations":{"poke":"%d"}}}`, pokes)
			return w.checkStatus(healthy(n))
		})
		w.awaitPods(int(n))
	}

	// Every Pod that ever existed was one of these requests.
	for _, verb := range []string{"create", "delete"} {
		if got := len(f.Requests(faults.Match{Verb: verb, Resource: "pods"})); got != replicas {
			w.Errorf("got %d requests to %s a Pod, want %d", got, verb, replicas)
		}
	}
	if late.Hits() < replicas {
		w.Errorf("only %d events were late", late.Hits())
	}
}

// If the controller took the Pods back for their dead owner, the garbage collector would delete them.
func testLateOrphaning(w world) {
	f := w.startController(w.NS)
	w.create(replicaSet(2))
	w.awaitStatus(healthy(2))
	pods := w.awaitPods(2)

	f.Always(faults.Match{Resource: "replicasets"}, faults.HoldEvents())
	heldPods := f.Always(faults.Match{Resource: "pods"}, faults.HoldEvents())
	w.deleteLeavingPods()
	f.ClearLog()
	heldPods.Lift()

	w.Eventually(func() error {
		requests := f.Requests(faults.Match{})
		if !slices.ContainsFunc(requests, func(r faults.Request) bool { return r.Resource == "replicasets" && r.Code == http.StatusNotFound }) {
			return fmt.Errorf("the controller has not noticed the deletion: %v", requests)
		}
		return nil
	})
	if writes := f.Requests(faults.Match{Verb: faults.Write, Resource: "pods"}); len(writes) > 0 {
		w.Fatalf("got %v, want no write to a Pod", writes)
	}
	w.awaitPods(0, pods...)
}
