package controlplane

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/settle-k8s/settle/internal/dev/childproc"
)

const (
	// startTimeout is long because a loaded machine is slow, not broken. A
	// process that exits is noticed at once.
	startTimeout = 5 * time.Minute
	pollInterval = 100 * time.Millisecond

	tailLines = 15
	tailBytes = 8 << 10
)

// A process is a child that cannot outlive this program, and nor can its own children.
type process struct {
	name string
	log  string // the file that holds its output

	killGroup func()
	exited    chan struct{}
	exitErr   error // set before exited is closed
}

// startProcess starts cmd with its output in the file log, which it replaces.
// A cmd.Stdout that is already set is kept.
func startProcess(name string, cmd *exec.Cmd, log string) (*process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stderr = out
	if cmd.Stdout == nil {
		cmd.Stdout = out
	}
	killGroup, err := childproc.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p := &process{name: name, log: log, killGroup: killGroup, exited: make(chan struct{})}
	go func() {
		p.exitErr = cmd.Wait()
		killGroup()
		close(p.exited)
	}()
	return p, nil
}

// kill ends the process and waits until it is gone. Nothing here needs a
// graceful stop: etcd logs a write before it acknowledges it, and the other
// programs keep no state.
func (p *process) kill() {
	p.killGroup()
	<-p.exited
}

// waitUntil polls ready until it returns nil, and fails if the process exits first.
func (p *process) waitUntil(ctx context.Context, ready func(context.Context) error) error {
	deadline, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	go func() {
		select {
		case <-p.exited:
			cancel()
		case <-deadline.Done():
		}
	}()
	var notReady error
	for deadline.Err() == nil {
		if notReady = ready(deadline); notReady == nil {
			return nil
		}
		select {
		case <-deadline.Done():
		case <-time.After(pollInterval):
		}
	}
	select {
	case <-p.exited:
		return p.exitError()
	default:
	}
	if ctx.Err() != nil {
		return fmt.Errorf("waiting for %s: %w", p.name, context.Cause(ctx))
	}
	return fmt.Errorf("%s was not ready after %v: %w; its log ends:\n%s", p.name, startTimeout, notReady, p.logTail())
}

// exitError describes the end of a process that has exited.
func (p *process) exitError() error {
	status := "exit status 0"
	if p.exitErr != nil {
		status = p.exitErr.Error()
	}
	return fmt.Errorf("%s stopped (%s); its log ends:\n%s", p.name, status, p.logTail())
}

// lostPort reports whether the process failed because its port was taken.
func (p *process) lostPort() bool {
	tail := p.logTail()
	return strings.Contains(tail, "address already in use") ||
		strings.Contains(tail, "Only one usage of each socket address") // Windows
}

// logTail returns the last lines of the log, indented.
func (p *process) logTail() string {
	data, err := readEnd(p.log, tailBytes)
	if err != nil {
		return "\t" + err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return "\t" + strings.Join(lines[max(0, len(lines)-tailLines):], "\n\t")
}

func readEnd(path string, size int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-size), size))
}
