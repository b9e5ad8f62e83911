// Command database is an operator that runs PostgreSQL for each Database.
package main

import (
	"flag"
	"log/slog"
	"os"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/examples/database/operator"
)

func main() {
	var opts settle.Options
	opts.BindFlags(flag.CommandLine)
	flag.Parse()
	if err := run(opts); err != nil {
		slog.Error("the operator failed", "error", err)
		os.Exit(1)
	}
}

func run(opts settle.Options) error {
	cfg, err := opts.LoadConfig()
	if err != nil {
		return err
	}
	mgr, err := operator.New(cfg, opts)
	if err != nil {
		return err
	}
	return mgr.Run(settle.SignalContext())
}
