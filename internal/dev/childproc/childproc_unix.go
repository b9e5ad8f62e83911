//go:build unix

package childproc

import (
	"fmt"
	"os/exec"
	"sync"
	"syscall"
)

// ExeSuffix ends the file name of a program.
const ExeSuffix = ""

// Start starts cmd in a process group that is killed when kill is called
// or this program ends, however it ends.
//
// The group's leader is a shell that waits for the end of a pipe which only
// this program holds open. Unlike Linux's parent-death signal, that works on
// macOS too, and reaches grandchildren such as the compilers under "go build".
func Start(cmd *exec.Cmd) (kill func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "read -r line; kill -s KILL 0")
	guard.Env = []string{}
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil { // guard keeps it open until Wait
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, fmt.Errorf("starting the shell that cleans up after it: %w", err)
	}
	group := guard.Process.Pid
	kill = sync.OnceFunc(func() {
		// The group's id cannot be reused before Wait, and both calls can only
		// report that the processes are dead.
		_ = syscall.Kill(-group, syscall.SIGKILL)
		_ = guard.Wait()
	})

	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}
