package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/settle-k8s/settle/internal/dev/childproc"
)

// The programs of a control plane, by the names of their binaries.
const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
)

// assetsVariable names a directory of ready-made binaries, as it does for envtest.
const assetsVariable = "KUBEBUILDER_ASSETS"

// findBinaries returns the absolute path of each program: the one in
// $KUBEBUILDER_ASSETS if it is there, and otherwise the one built from source.
func findBinaries(ctx context.Context, progress io.Writer, programs ...string) (map[string]string, error) {
	paths := map[string]string{}
	for _, program := range programs {
		path, err := findAsset(program)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; point it at a directory of control plane binaries, or unset it", assetsVariable, err)
		}
		if path == "" {
			dir, err := Assets(ctx, progress)
			if err != nil {
				return nil, fmt.Errorf("building %s: %w", program, err)
			}
			path = binaryIn(dir, program)
		}
		paths[program] = path
	}
	return paths, nil
}

// findAsset returns "" if the program is not among the assets.
func findAsset(program string) (string, error) {
	dir := os.Getenv(assetsVariable)
	if dir == "" {
		return "", nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	// A mistyped directory should not quietly test another version of Kubernetes.
	if _, err := os.ReadDir(dir); err != nil {
		return "", err
	}
	path := binaryIn(dir, program)
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return path, err
}

func binaryIn(dir, program string) string {
	return filepath.Join(dir, program+childproc.ExeSuffix)
}
