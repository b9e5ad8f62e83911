// Package controlplane runs upstream's etcd, kube-apiserver and
// kube-controller-manager as child processes on loopback.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
)

// Options says what to run. The zero value is a temporary cluster with all of
// upstream's default controllers.
type Options struct {
	// Bare leaves out the controller manager.
	Bare bool
	// WithoutControllers turns off controllers, named as in the controller
	// manager's --controllers flag.
	WithoutControllers []string
	// Dir is where the cluster is saved and reopened from. If it is empty,
	// nothing is kept.
	Dir string
	// Progress is told about the one-time build of the binaries. Nil means standard error.
	Progress io.Writer
	// BeforeControllers, if set, is called when the API server is ready and the
	// controller manager is yet to start.
	BeforeControllers func(ctx context.Context, admin *rest.Config) error
}

// A ControlPlane is a running control plane. It is safe for concurrent use.
type ControlPlane struct {
	binaries map[string]string
	dir      *directory
	keys     *keys
	failure  chan error

	mu                sync.Mutex // serializes starting and stopping
	stopped           bool
	etcd              *server
	apiServer         *server
	controllerManager *server // nil if bare
}

// Start returns a control plane that is ready for use. ctx bounds only the
// start: the processes run until Stop, or until this program ends in any way.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	if opts.Bare && len(opts.WithoutControllers) > 0 {
		return nil, errors.New("a bare cluster has no controllers to leave out; drop one of the two options")
	}
	if opts.Progress == nil {
		opts.Progress = os.Stderr
	}
	dir, err := openDirectory(opts.Dir)
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{dir: dir, failure: make(chan error, 1)}
	if err := c.start(ctx, opts); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, opts Options) (err error) {
	programs := []string{etcd, apiServer}
	if !opts.Bare {
		programs = append(programs, controllerManager)
	}
	if c.binaries, err = findBinaries(ctx, opts.Progress, programs...); err != nil {
		return err
	}
	if c.keys, err = loadKeys(c.dir); err != nil {
		return fmt.Errorf("making the cluster's keys: %w", err)
	}

	c.etcd = c.newEtcd()
	if c.apiServer, err = c.newAPIServer(opts); err != nil {
		return err
	}
	if err := c.startServers(ctx); err != nil {
		return err
	}
	c.dir.Port = c.apiServer.port
	if err := c.dir.saveRecord(); err != nil {
		return err
	}
	if opts.BeforeControllers != nil {
		if err := opts.BeforeControllers(ctx, c.Config()); err != nil {
			return err
		}
	}
	if opts.Bare {
		return nil
	}

	if c.controllerManager, err = c.newControllerManager(opts); err != nil {
		return err
	}
	if err := c.controllerManager.start(ctx); err != nil {
		return err
	}
	if !opts.makesServiceAccounts() {
		return nil
	}
	// Pods are refused until their ServiceAccount exists.
	return c.apiServer.waitUntil(ctx, c.controllerManager.process, allServed("/api/v1/namespaces/default/serviceaccounts/default"))
}

// Dir returns the absolute path of the directory that holds the cluster's data, keys and logs.
func (c *ControlPlane) Dir() string { return c.dir.root }

// Failed delivers an error, with the end of its log, when a process exits by itself.
func (c *ControlPlane) Failed() <-chan error { return c.failure }

func (c *ControlPlane) reportFailure(err error) {
	select {
	case c.failure <- err:
	default: // the first failure is the cause of the rest
	}
}

// Stop ends the processes, waits until they are gone, and removes a temporary
// cluster's files. Later calls do nothing.
func (c *ControlPlane) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil
	}
	c.stopped = true
	c.stopServers()
	return c.dir.close()
}

// servers lists the servers made so far, each after the one that it needs.
func (c *ControlPlane) servers() []*server {
	return slices.DeleteFunc([]*server{c.etcd, c.apiServer, c.controllerManager}, func(s *server) bool { return s == nil })
}

func (c *ControlPlane) startServers(ctx context.Context) error {
	for _, s := range c.servers() {
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *ControlPlane) stopServers() {
	for _, s := range slices.Backward(c.servers()) {
		s.stop()
	}
}
