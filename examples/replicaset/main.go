// Command replicaset is a ReplicaSet controller, to run in place of upstream's.
package main

import (
	"flag"
	"log/slog"
	"os"

	"github.com/settle-k8s/settle"
)

func main() {
	var opts settle.Options
	opts.BindFlags(flag.CommandLine)
	flag.Parse()
	if err := run(opts); err != nil {
		slog.Error("the controller failed", "error", err)
		os.Exit(1)
	}
}

func run(opts settle.Options) error {
	cfg, err := opts.LoadConfig()
	if err != nil {
		return err
	}
	mgr, err := newManager(cfg, opts)
	if err != nil {
		return err
	}
	return mgr.Run(settle.SignalContext())
}
