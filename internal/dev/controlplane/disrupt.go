package controlplane

import (
	"context"
	"errors"
	"os"
)

// StopAPIServer kills the API server, as a crash would. Connections to it are
// refused until RestartAPIServer.
func (c *ControlPlane) StopAPIServer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer.stop()
}

// RestartAPIServer kills the API server if it is running, starts it on the same
// port, and waits until it is ready.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	return c.whileRunning(func() error {
		c.apiServer.stop()
		return c.apiServer.start(ctx)
	})
}

// A Snapshot is a copy of etcd's data. It lasts until its control plane stops.
type Snapshot struct{ dir string }

// Snapshot copies etcd's data. It restarts the control plane to do so.
func (c *ControlPlane) Snapshot(ctx context.Context) (Snapshot, error) {
	var snapshot Snapshot
	err := c.whileRunning(func() (err error) {
		if snapshot.dir, err = os.MkdirTemp(c.dir.path(runDir), "snapshot-"); err != nil {
			return err
		}
		c.stopServers()
		return errors.Join(os.CopyFS(snapshot.dir, os.DirFS(c.dir.path(etcdDir))), c.startServers(ctx))
	})
	return snapshot, err
}

// Restore restarts the control plane from a snapshot, on the same port. Later
// writes are forgotten, and their resourceVersions are given out again.
func (c *ControlPlane) Restore(ctx context.Context, snapshot Snapshot) error {
	return c.whileRunning(func() error {
		// Copy first, so that a failure loses nothing.
		restored, err := os.MkdirTemp(c.dir.path(runDir), "restored-")
		if err != nil {
			return err
		}
		if err := os.CopyFS(restored, os.DirFS(snapshot.dir)); err != nil {
			return err
		}
		c.stopServers()
		if err := os.RemoveAll(c.dir.path(etcdDir)); err != nil {
			return err
		}
		if err := os.Rename(restored, c.dir.path(etcdDir)); err != nil {
			return err
		}
		return c.startServers(ctx)
	})
}

func (c *ControlPlane) whileRunning(change func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return errors.New("the control plane has been stopped")
	}
	return change()
}
