// Package demo takes the example operator through one Database's life, and
// tells what it sees. It needs only a *rest.Config, so any cluster will do.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/examples/database/operator"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// Manifests returns what a cluster must have installed before Run.
func Manifests() ([]manifest.Object, error) {
	return manifest.ReadFS(config.CRDs, ".")
}

// Options says where the demo writes, and how it ends.
type Options struct {
	// Story receives the story, and Warnings the operator's warnings and errors.
	Story, Warnings io.Writer
	// Simulated says that the cluster is the simulator, which calls no webhook.
	Simulated bool
	// DebugAddress is where the operator serves its page, if anywhere.
	DebugAddress string
	// Keep, if set, is called after the story with the name of a Ready Database
	// to play with. The operator runs until it returns, and if the operator
	// fails, its context ends.
	Keep func(ctx context.Context, database string) error
}

// Run runs the operator and tells the story. It fails if a step does not have
// the effect that it should. The operator has stopped by the time it returns.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	log := slog.New(slog.NewTextHandler(opts.Warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	s, err := newStory(cfg, opts.Story, log)
	if err != nil {
		return err
	}
	operatorOpts := settle.Options{Logger: log, DebugAddress: opts.DebugAddress}
	if opts.Simulated {
		operatorOpts.WebhookAddress = "0"
	}
	mgr, err := operator.New(cfg, operatorOpts)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- mgr.Run(ctx)
	}()
	fmt.Fprintln(opts.Story, "The Database operator from examples/database is running.")
	err = s.tell(ctx, opts.Keep != nil)
	if err == nil && opts.Keep != nil {
		err = opts.Keep(ctx, s.sample.Name)
	}
	stop()
	return errors.Join(<-stopped, err)
}
