//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/usage"
	"github.com/settle-k8s/settle/internal/engine/lease"
)

const (
	replicaVariable = "SETTLE_SOAK_KUBECONFIG"
	namespace       = "soak"
	shards          = 12
	leaseDuration   = 6 * time.Second
	// thinking is the time between a pass's reads and its writes, in which a pause can land.
	thinking = 50 * time.Millisecond

	// An object is a ConfigMap whose label holds a round. It should have one child,
	// a ServiceAccount with a generated name and the same label, and say so in its annotation.
	roundLabel     = "round"
	doneAnnotation = "done"
)

// A note is one line that a replica prints.
type note struct {
	Write *write     `json:",omitempty"`
	Usage *footprint `json:",omitempty"`
}

// A reconciler is as careless as it can be: it ignores its context, so only the Lease's deadline stops its writes.
type reconciler struct {
	mu  sync.Mutex
	out *json.Encoder
}

func (r *reconciler) print(n note) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.out.Encode(n) // if the parent has gone, so does this process
}

func runReplica(kubeconfig string) error {
	opts := settle.Options{
		Name: "soak", Kubeconfig: kubeconfig, Namespaces: []string{namespace}, LogLevel: "info",
		Shards: shards, LeaseNamespace: namespace, LeaseDuration: leaseDuration,
	}
	cfg, err := opts.LoadConfig()
	if err != nil {
		return err
	}
	mgr, err := settle.NewManager(cfg, opts)
	if err != nil {
		return err
	}
	go func() { // the parent holds the other end
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	r := &reconciler{out: json.NewEncoder(os.Stdout)}
	if err := errors.Join(
		mgr.Go("usage", func(ctx context.Context) error { return r.reportUsage(ctx, mgr) }),
		settle.Register(mgr, settle.Controller[*corev1.ConfigMap]{Name: "rounds", Owns: []settle.Object{&corev1.ServiceAccount{}}, Reconcile: r.reconcile}),
	); err != nil {
		return err
	}
	return mgr.Run(settle.SignalContext())
}

func (r *reconciler) reconcile(ctx context.Context, p *settle.Pass, obj *corev1.ConfigMap) error {
	began, round := time.Now(), obj.Labels[roundLabel]
	children, err := settle.List[*corev1.ServiceAccount](ctx, p, settle.OwnedBy(obj))
	if err != nil || len(children) == 1 && children[0].Labels[roundLabel] == round && obj.Annotations[doneAnnotation] == round {
		return err
	}
	time.Sleep(thinking)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()

	var errs []error
	send := func(call func() error) {
		w := write{Key: obj.Name, PassBegan: began, Began: time.Now()}
		err := call()
		w.Ended, w.Fenced = time.Now(), errors.Is(err, lease.ErrLost)
		r.print(note{Write: &w})
		errs = append(errs, err)
	}
	found := false
	for _, child := range children {
		if found || child.Labels[roundLabel] != round {
			send(func() error { return p.Delete(ctx, child) })
		} else {
			found = true
		}
	}
	if !found {
		child := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{GenerateName: obj.Name + "-", Labels: map[string]string{roundLabel: round}}}
		errs = append(errs, p.Own(child))
		send(func() error { return p.Create(ctx, child) })
	}
	if obj.Annotations[doneAnnotation] != round {
		send(func() error {
			return p.Edit(ctx, obj, func() error { obj.Annotations = map[string]string{doneAnnotation: round}; return nil })
		})
	}
	return errors.Join(errs...)
}

func (r *reconciler) reportUsage(ctx context.Context, mgr *settle.Manager) error {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		hot := usage.Gauge(mgr.Metrics(), "settle_hot_set_bytes")
		r.print(note{Usage: &footprint{Goroutines: runtime.NumGoroutine(), Heap: uint64(usage.LiveHeap() - hot)}})
	}
}
