package roles

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// files returns what an image must hold for the entry, as [watches.ImageNeeds] has it.
func (e *entry) files() (map[string]string, error) {
	files := map[string]string{}
	var errs []error
	// Not all of the project's directory, which may hold a kubeconfig: only what Ansible looks for there.
	for _, pattern := range []string{"ansible.cfg", "*.yml", "roles", "collections", "library", "module_utils", "*_plugins", "*_vars", "vars", "tasks", "templates", "files"} {
		names, _ := fs.Glob(os.DirFS(e.dir), pattern) // it fails only for a bad pattern
		for _, name := range names {
			errs = append(errs, addFiles(files, name, filepath.Join(e.dir, name)))
		}
	}
	for _, p := range []play{e.main, e.finalizer.play} {
		switch {
		case p.inImage == "": // there is none, or it is a collection's
		case p.Role != "":
			errs = append(errs, addFiles(files, p.inImage, p.Role))
		case strings.HasPrefix(e.dir+"/", filepath.Dir(p.Playbook)+"/"):
			errs = append(errs, addFiles(files, p.inImage, p.Playbook))
		default:
			errs = append(errs, addFiles(files, path.Dir(p.inImage), filepath.Dir(p.Playbook)))
		}
	}
	return files, errors.Join(errs...)
}

// addFiles follows links, and leaves out tests and what is hidden.
func addFiles(files map[string]string, name, source string) error {
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		files[name] = source
		return err
	}
	entries, err := os.ReadDir(source)
	for _, entry := range entries {
		if base := entry.Name(); err == nil && !strings.HasPrefix(base, ".") && !slices.Contains([]string{"molecule", "tests"}, base) {
			err = addFiles(files, path.Join(name, base), filepath.Join(source, base))
		}
	}
	return err
}
