// Command external keeps a record in an HTTP service for each Record.
package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/examples/external/records"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=config/crd

func main() {
	var opts settle.Options
	opts.BindFlags(flag.CommandLine)
	service := flag.String("service", "", "the `URL` of the record service")
	poll := flag.Duration("poll", 30*time.Second, "how often to look for drift")
	flag.Parse()
	if err := run(opts, *service, *poll); err != nil {
		slog.Error("the controller failed", "error", err)
		os.Exit(1)
	}
}

func run(opts settle.Options, serviceURL string, poll time.Duration) error {
	if poll <= 0 {
		return fmt.Errorf("--poll is %v; give a positive duration, such as 30s", poll)
	}
	service, err := records.NewClient(serviceURL)
	if err != nil {
		return fmt.Errorf("--service: %w", err)
	}
	cfg, err := opts.LoadConfig()
	if err != nil {
		return err
	}
	mgr, err := newManager(cfg, opts, controller{service, poll})
	if err != nil {
		return err
	}
	return mgr.Run(settle.SignalContext())
}
