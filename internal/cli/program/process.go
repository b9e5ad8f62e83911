package program

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/childproc"
	"github.com/settle-k8s/settle/internal/sim/check"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

const (
	// shutdownGrace lets a program that is restarted in good order release its Lease.
	shutdownGrace = 2 * time.Second
	tailLines     = 15
	maxLine       = 64 << 10
)

var errPortInUse = errors.New("the program listens on a port that is in use; turn off its metrics and probes, or pass --parallel 1")

// run serves cfg's cluster to one process of command, until that exits or ctx ends.
func run(ctx context.Context, command []string, cfg *rest.Config, log func(string)) error {
	transport, err := rest.TransportFor(cfg)
	if err != nil {
		return err
	}
	served, stop, err := simulator.Listen(transport)
	if err != nil {
		return err
	}
	defer stop()
	dir, err := os.MkdirTemp("", "settle-check-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kubeconfig, err := check.Kubeconfig(served.Host, served.CAData, served.BearerToken)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "kubeconfig"), kubeconfig, 0o600)
	}
	if err != nil {
		return err
	}

	out := &output{log: log}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(dir), out, out
	cmd.WaitDelay = time.Second // for a child of it that still holds the output
	kill, err := childproc.Start(cmd)
	if err != nil {
		return err
	}
	defer kill()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), check.ErrKilled) || cmd.Process.Signal(syscall.SIGTERM) != nil {
			kill()
		}
		time.AfterFunc(shutdownGrace, kill)
	})()
	err = cmd.Wait()
	if ctx.Err() != nil {
		return nil
	}
	tail := strings.Join(append(out.tail, string(out.partial)), "\n  ")
	if strings.Contains(strings.ToLower(tail), "address already in use") {
		return errPortInUse
	}
	return fmt.Errorf("%w; its last output was:\n  %s", cmp.Or(err, errors.New("exit status 0")), tail)
}

// environment leads a program to the cluster of the kubeconfig in dir and to no other,
// and has what a kill leaves behind go with dir.
func environment(dir string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "KUBERNETES_") || strings.HasPrefix(variable, "HELM_KUBE")
	})
	direct := strings.TrimSuffix("127.0.0.1,"+cmp.Or(os.Getenv("NO_PROXY"), os.Getenv("no_proxy")), ",")
	return append(env, "KUBECONFIG="+filepath.Join(dir, "kubeconfig"), "KUBECACHEDIR="+dir, "TMPDIR="+dir, "NO_PROXY="+direct, "no_proxy="+direct)
}

// output passes on each line of a program's output, and keeps the last few.
type output struct {
	log     func(string)
	partial []byte
	tail    []string
}

func (o *output) Write(p []byte) (int, error) {
	o.partial = append(o.partial, p...)
	for {
		line, rest, whole := bytes.Cut(o.partial, []byte("\n"))
		if !whole && len(line) < maxLine {
			return len(p), nil
		}
		o.log(string(line))
		o.partial, o.tail = rest, append(o.tail[max(len(o.tail)+1-tailLines, 0):], string(line))
	}
}
