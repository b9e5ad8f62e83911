// Command fleet places manifests in other clusters, as a tenant.
package main

import (
	"flag"
	"log/slog"
	"os"

	"github.com/settle-k8s/settle"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=config/crd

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
