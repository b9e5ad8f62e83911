package controlplane

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// What a cluster's directory holds.
const (
	recordFile = "settle-cluster.json"
	lockFile   = "settle-cluster.lock"
	etcdDir    = "etcd"
	keyDir     = "keys"
	runDir     = "run" // logs, snapshots and the like; emptied at each start
)

const (
	// directoryFormat changes when an older settle could not use the directory.
	directoryFormat = 1
	temporaryPrefix = "settle-cluster-"
)

// A record marks a directory as a cluster's.
type record struct {
	Format    int  `json:"format"`
	Temporary bool `json:"temporary,omitempty"`
	// Port is the API server's last port. Reusing it keeps clients' configuration valid.
	Port int `json:"port,omitempty"`
}

// A directory holds one cluster's files, and is locked while the cluster runs.
type directory struct {
	record
	root string
	lock *flock.Flock
}

// openDirectory opens or creates the saved cluster at path. With no path it
// makes a temporary one, which close removes.
func openDirectory(path string) (*directory, error) {
	temporary := path == ""
	var err error
	if temporary {
		removeAbandoned()
		path, err = os.MkdirTemp("", temporaryPrefix)
	} else {
		err = os.MkdirAll(path, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("making the cluster's directory: %w", err)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := refuseForeign(path); err != nil {
		return nil, err
	}

	d := &directory{root: path, lock: flock.New(filepath.Join(path, lockFile))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	} else if !locked {
		return nil, fmt.Errorf("the cluster in %s is already running; stop it, or choose another directory", path)
	}
	if err := d.prepare(temporary); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// refuseForeign keeps a cluster from being written over someone's files.
func refuseForeign(path string) error {
	if _, err := os.Stat(filepath.Join(path, recordFile)); err == nil {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// A first start that was killed may have left the lock and half a record.
		if name := entry.Name(); name != lockFile && !strings.HasPrefix(name, recordFile) {
			return fmt.Errorf("%s holds %s and is not a saved cluster; choose a new or empty directory", path, name)
		}
	}
	return nil
}

func (d *directory) prepare(temporary bool) error {
	saved, err := readRecord(d.root)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("%w; restore that file, or choose another directory", err)
	case saved.Format != directoryFormat:
		return fmt.Errorf("the cluster in %s is saved in format %d, and this settle reads format %d; use the settle that wrote it, or choose another directory",
			d.root, saved.Format, directoryFormat)
	}
	d.record = record{Format: directoryFormat, Temporary: temporary, Port: saved.Port}
	if err := d.saveRecord(); err != nil {
		return err
	}
	if err := os.RemoveAll(d.path(runDir)); err != nil {
		return err
	}
	for _, name := range []string{etcdDir, keyDir, runDir} {
		if err := os.MkdirAll(d.path(name), 0o700); err != nil {
			return err
		}
		if err := os.Chmod(d.path(name), 0o700); err != nil { // a copy may have lost its modes
			return err
		}
	}
	return nil
}

func (d *directory) path(elem ...string) string {
	return filepath.Join(d.root, filepath.Join(elem...))
}

func (d *directory) saveRecord() error {
	data, err := json.Marshal(d.record)
	if err != nil {
		return err
	}
	next := d.path(recordFile + ".new")
	if err := os.WriteFile(next, append(data, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(next, d.path(recordFile))
}

func readRecord(root string) (record, error) {
	path := filepath.Join(root, recordFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return record{}, err
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return record{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return r, nil
}

func (d *directory) close() error {
	if !d.Temporary {
		return d.lock.Close()
	}
	// The record goes first, so that removeAbandoned does not join in once the
	// lock is free. Windows cannot remove a locked file.
	return errors.Join(os.Remove(d.path(recordFile)), d.lock.Close(), os.RemoveAll(d.root))
}

// Running reports whether a cluster is running from the directory dir.
func Running(dir string) bool {
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	locked, err := lock.TryRLock()
	return err == nil && !locked
}

// removeAbandoned removes the temporary directories of clusters whose owner was
// killed. A record is written under the lock, so a cluster that is starting is safe.
func removeAbandoned() {
	entries, _ := os.ReadDir(os.TempDir()) // tidying up is no reason to fail a start
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), temporaryPrefix) {
			continue
		}
		dir := filepath.Join(os.TempDir(), entry.Name())
		if r, err := readRecord(dir); err == nil && r.Temporary && !Running(dir) {
			_ = os.RemoveAll(dir)
		}
	}
}
