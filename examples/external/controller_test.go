package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/external/api/v1"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

func TestController(t *testing.T) {
	cfg := settletest.Cluster(t, settletest.Bare(), settletest.Manifests("config/crd", "config/samples"))
	for title, scenario := range map[string]func(*world){
		"creates, updates and cleans up":            livesAndDies,
		"repairs drift":                             repairsDrift,
		"polls without writing":                     pollsQuietly,
		"is Stalled by a rejected value":            stalls,
		"waits out an outage":                       waitsOutOutage,
		"makes no second record after a crash":      resumesAfterCrash,
		"cleans up a record that status never knew": cleansUpAfterCrash,
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			scenario(newWorld(t, cfg))
		})
	}
}

func hello() v1.Observation { return v1.Observation{ID: "1", Value: "hello", Revision: 1} }

// settled starts a controller, and waits until a Record is Ready.
func settled(w *world) *harness.Operator {
	o := w.start()
	w.apply("hello")
	w.await("Ready", hello())
	return o
}

func livesAndDies(w *world) {
	settled(w)
	w.apply("goodbye")
	w.await("Ready", v1.Observation{ID: "1", Value: "goodbye", Revision: 2})
	w.checkOutside("goodbye")
	w.Delete(w.record(""))
	harness.AwaitGone[*v1.Record](w, w.key)
	w.checkOutside()
}

func repairsDrift(w *world) {
	settled(w)
	_, err := w.service.Update(w.Context(), "1", "tampered")
	w.OK(err)
	w.await("Ready", v1.Observation{ID: "1", Value: "hello", Revision: 3})
	w.OK(w.service.Delete(w.Context(), "1"))
	w.await("Ready", v1.Observation{ID: "2", Value: "hello", Revision: 1})
	w.checkOutside("hello")
	w.Eventually(func() error {
		events, err := settle.List[*corev1.Event](w.Context(), w.User, settle.InNamespace(w.NS))
		if err == nil && !slices.ContainsFunc(events, func(e *corev1.Event) bool { return e.Reason == "DriftRepaired" }) {
			return fmt.Errorf("no Event tells of the drift: %v", events)
		}
		return err
	})
}

func pollsQuietly(w *world) {
	o := settled(w)
	o.ClearLog()
	enough := w.polls.Load() + 5
	w.Eventually(func() error {
		if w.polls.Load() < enough {
			return errors.New("the controller has stopped polling")
		}
		return nil
	})
	if writes := o.Requests(faults.Match{Verb: faults.Write, Resource: "records"}); len(writes) > 0 {
		w.Errorf("needless writes: %v", writes)
	}
	w.await("Ready", hello())
}

func stalls(w *world) {
	settled(w)
	w.apply(strings.Repeat("long", 100))
	w.await("Stalled", hello())
	w.apply("short")
	w.await("Ready", v1.Observation{ID: "1", Value: "short", Revision: 2})
}

func waitsOutOutage(w *world) {
	settled(w)
	w.down.Store(true)
	w.await("Degraded", hello())
	w.Delete(w.record(""))
	w.await("Degraded", hello()) // deleting raised the generation, so this is the cleanup failing
	w.down.Store(false)
	harness.AwaitGone[*v1.Record](w, w.key)
	w.checkOutside()
}

// crash leaves a record in the service that the Record's status does not mention.
func crash(w *world) {
	o := w.start()
	w.crashOnCreate.Store(o.Injector)
	w.apply("hello")
	w.Eventually(func() error {
		if w.creates.Load() == 0 {
			return errors.New("the controller has not called the service")
		}
		return nil
	})
	w.OK(o.Stop())
	w.checkOutside("hello")
	if r := harness.Get[*v1.Record](w, w.key); r.Status.Observed != nil {
		w.Fatalf("status was saved in spite of the crash: %+v", r.Status)
	}
}

func resumesAfterCrash(w *world) {
	crash(w)
	w.start()
	w.await("Ready", hello())
	w.checkOutside("hello")
}

func cleansUpAfterCrash(w *world) {
	crash(w)
	w.Delete(w.record(""))
	w.start()
	harness.AwaitGone[*v1.Record](w, w.key)
	w.checkOutside()
}

func TestBadFlags(t *testing.T) {
	opts := settle.Options{Kubeconfig: t.TempDir() + "/none"}
	for _, c := range []struct {
		service string
		poll    time.Duration
		want    string
	}{
		{"", time.Second, "--service"},
		{"localhost:8053", time.Second, "--service"},
		{"http://127.0.0.1:8053", 0, "--poll"},
	} {
		if err := run(opts, c.service, c.poll); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
