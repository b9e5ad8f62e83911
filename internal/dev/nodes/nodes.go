// Package nodes simulates the part of a cluster that needs a container runtime:
// a scheduler, a kubelet for each node, a volume provisioner and, in place of
// upstream's, a node controller. Nothing runs, and nothing is dialled but the
// API server. It uses only settle's public API.
package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
)

const (
	// Count is how many nodes Start registers.
	Count = 3
	// SimulatedLabel, set to "true", gives a Node a simulated kubelet.
	SimulatedLabel = "settle-k8s.github.io/simulated"
	// StoppedAnnotation, set to "true", stops a Node's kubelet, as a power cut would.
	StoppedAnnotation = "settle-k8s.github.io/stopped"

	defaultHeartbeat = 10 * time.Second
	// maxBackoff is short, so that work resumes soon after an outage.
	maxBackoff = 2 * time.Second
)

// Options says what to simulate. The zero value suits a cluster that runs all of upstream's controllers.
type Options struct {
	// Monitor marks and taints the simulated nodes whose heartbeat has stopped.
	// Set it only if upstream's node-lifecycle-controller is off.
	Monitor bool
	// Evict deletes the Pods that do not tolerate a simulated node's NoExecute
	// taints. Set it only if upstream's taint-eviction-controller is off.
	Evict bool
	// Heartbeat is how often a kubelet renews its Lease. If zero, it is 10 s.
	Heartbeat time.Duration
	// Logger receives the log. If nil, it is slog.Default().
	Logger *slog.Logger
}

// A Simulation is a running set of nodes.
type Simulation struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// Start registers the nodes that the cluster lacks, and returns once they take
// Pods. ctx bounds only the start.
func Start(ctx context.Context, cfg *rest.Config, opts Options) (*Simulation, error) {
	opts.Heartbeat = cmp.Or(opts.Heartbeat, defaultHeartbeat)
	m, err := newManager(cfg, opts)
	if err != nil {
		return nil, err
	}
	if err := register(ctx, cfg, m.Client()); err != nil {
		return nil, err
	}

	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Simulation{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		// Once it has connected, Run fails only to name the passes that Stop cut short.
		abandon(m.Run(running))
	}()
	if err := awaitNodes(ctx, m.Client()); err != nil {
		s.Stop()
		return nil, fmt.Errorf("waiting for the nodes to be ready: %w", cmp.Or(context.Cause(ctx), err))
	}
	return s, nil
}

// Stop ends the simulation and waits for it. Nodes and Pods stay as they are, for a later Start.
func (s *Simulation) Stop() {
	s.cancel()
	<-s.done
}

func newManager(cfg *rest.Config, opts Options) (*settle.Manager, error) {
	m, err := settle.NewManager(cfg, settle.Options{
		Name:          "simulated-nodes",
		Logger:        opts.Logger,
		ShutdownGrace: time.Millisecond, // no pass has anything to finish
	})
	if err != nil {
		return nil, err
	}
	errs := []error{
		settle.RegisterIndex(m, podIndex()),
		settle.RegisterTask(m, scheduler()),
		settle.Register(m, heartbeat(opts.Heartbeat)),
		settle.Register(m, podRunner()),
		settle.Register(m, podReaper()),
		settle.Register(m, provisioner()),
		settle.Register(m, reclaimer()),
	}
	if opts.Monitor {
		errs = append(errs, settle.Register(m, monitor(opts.Heartbeat)))
	}
	if opts.Evict {
		errs = append(errs, settle.Register(m, evictor()))
	}
	return m, errors.Join(errs...)
}
