//go:build unix

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"sync"
)

// A process is one run of a replica, and what it has printed.
type process struct {
	cmd   *exec.Cmd
	ended chan struct{}
	err   error // once it has ended

	mu     sync.Mutex
	writes []write
	usage  []footprint
}

func startProcess(kubeconfig string, log *os.File) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(self), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), replicaVariable+"="+kubeconfig), log
	if _, err := p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		for notes := json.NewDecoder(out); ; {
			var n note
			if notes.Decode(&n) != nil {
				break
			}
			p.take(n)
		}
		p.err = p.cmd.Wait()
	}()
	return p, nil
}

func (p *process) take(n note) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n.Write != nil {
		n.Write.Process = p.cmd.Process.Pid
		p.writes = append(p.writes, *n.Write)
	}
	if n.Usage != nil {
		p.usage = append(p.usage, *n.Usage)
	}
}

func (p *process) notes() ([]write, []footprint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.writes, p.usage
}

// end sends a signal that ends the process, and returns how it did.
func (p *process) end(signal os.Signal) error {
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	<-p.ended
	return p.err
}
