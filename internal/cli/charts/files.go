package charts

import (
	"os"
	"path"
	"path/filepath"

	"github.com/settle-k8s/settle/internal/helm/render"
)

// files returns the archive, or those files of the directory that Helm loads, which leaves out what .helmignore names.
func (e *entry) files(c *render.Chart) map[string]string {
	if info, err := os.Stat(e.path); err == nil && !info.IsDir() {
		return map[string]string{e.name: e.path}
	}
	files := map[string]string{}
	for _, f := range c.Source.Raw {
		files[path.Join(e.name, f.Name)] = filepath.Join(e.path, filepath.FromSlash(f.Name))
	}
	return files
}
