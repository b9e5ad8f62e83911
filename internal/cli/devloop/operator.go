package devloop

import (
	"os"
	"os/exec"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle/internal/dev/childproc"
)

// stopGrace is how long an operator has to finish its passes and release its Lease.
const stopGrace = 5 * time.Second

// An operator is a process. A nil one does nothing, for ever.
type operator struct {
	cmd    *exec.Cmd
	kill   func()
	exited chan struct{}
}

func start(program, kubeconfig string, first []string, l *Loop) (*operator, error) {
	cmd := exec.Command(program, slices.Concat(first, []string{"--kubeconfig", kubeconfig}, l.Args)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = l.Project.Dir, l.Stdout, l.Stderr, time.Second
	cmd.Env = append(os.Environ(), clientcmd.RecommendedConfigPathEnvVar+"="+kubeconfig) // for any other client that it makes
	kill, err := childproc.Start(cmd)
	if err != nil {
		return nil, err
	}
	o := &operator{cmd: cmd, kill: kill, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // cmd.ProcessState has the result
		kill()
		close(o.exited)
	}()
	return o, nil
}

func (o *operator) done() <-chan struct{} {
	if o == nil {
		return nil
	}
	return o.exited
}

func (o *operator) ended() bool {
	select {
	case <-o.done():
		return true
	default:
		return false
	}
}

func (o *operator) stop() {
	if o == nil {
		return
	}
	if o.cmd.Process.Signal(os.Interrupt) == nil { // which Windows cannot do
		select {
		case <-o.exited:
		case <-time.After(stopGrace):
		}
	}
	o.kill()
	<-o.exited
}
