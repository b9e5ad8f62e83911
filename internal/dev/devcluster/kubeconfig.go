package devcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle/internal/dev/atomicfile"
	"github.com/settle-k8s/settle/internal/dev/controlplane"
)

// markName names the kubeconfig extension that marks a file as ours. Unlike a
// comment, it survives "kubectl config set-context".
const markName = "settle-local-cluster"

type mark struct {
	Dir string `json:"dir"` // of the cluster
}

// ClearKubeconfig makes way for WriteKubeconfig: it removes the kubeconfig of a
// local cluster that has stopped, and refuses any other file. Call it before
// Start, so that the file's appearance means that the cluster is ready.
func ClearKubeconfig(path string) error {
	if isDefaultKubeconfig(path) {
		return fmt.Errorf("%s is your own kubeconfig, which settle never writes; choose another file", path)
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	dir, ours := markedDir(path)
	if !ours {
		return fmt.Errorf("%s exists and is not a kubeconfig as settle wrote it; choose another file, or remove it", path)
	}
	if controlplane.Running(dir) {
		return fmt.Errorf("%s belongs to a local cluster that is still running; stop that one, or choose another file", path)
	}
	return os.Remove(path)
}

// WriteKubeconfig writes the administrator's kubeconfig, whole or not at all,
// and readable only by this user. It refuses what ClearKubeconfig refuses.
func (c *Cluster) WriteKubeconfig(path string) error {
	if err := ClearKubeconfig(path); err != nil {
		return err
	}
	rawMark, err := json.Marshal(mark{Dir: c.Dir()})
	if err != nil {
		return err
	}
	kubeconfig := controlplane.Kubeconfig(c.Config())
	kubeconfig.Extensions[markName] = &runtime.Unknown{Raw: rawMark}
	data, err := clientcmd.Write(*kubeconfig)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(path, data, 0o600); err != nil {
		return fmt.Errorf("writing the kubeconfig %s: %w", path, err)
	}
	return nil
}

// RemoveKubeconfig removes the file if it is still this cluster's kubeconfig.
func (c *Cluster) RemoveKubeconfig(path string) error {
	if dir, ours := markedDir(path); !ours || dir != c.Dir() {
		return nil
	}
	return os.Remove(path)
}

// markedDir returns the directory of the cluster that wrote the kubeconfig at
// path. A file that has since gained other entries is no longer ours.
func markedDir(path string) (dir string, ours bool) {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	kubeconfig, err := clientcmd.LoadFromFile(path)
	if err != nil || len(kubeconfig.Clusters) != 1 || len(kubeconfig.AuthInfos) != 1 || len(kubeconfig.Contexts) != 1 {
		return "", false
	}
	raw, ok := kubeconfig.Extensions[markName].(*runtime.Unknown)
	var m mark
	if !ok || json.Unmarshal(raw.Raw, &m) != nil {
		return "", false
	}
	return m.Dir, true
}

// isDefaultKubeconfig reports whether kubectl would read path without being told to.
func isDefaultKubeconfig(path string) bool {
	home, err := os.UserHomeDir()
	if err != nil {
		return false
	}
	return resolve(path) == resolve(filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName))
}

// resolve makes path absolute, and follows links in as much of it as exists.
func resolve(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
