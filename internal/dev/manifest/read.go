package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// ErrEmpty is in the error for a path that has no objects.
var ErrEmpty = errors.New("holds no objects")

// Read returns the objects in files and directories, in order. A directory
// stands for the .yaml, .yml and .json files in and below it, in lexical order,
// less hidden ones, kustomizations, and their patches and configurations.
// A path with no objects is an error.
func Read(paths ...string) ([]Object, error) {
	return readEach(paths, func(name string) ([]Object, error) {
		info, err := os.Stat(name)
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			return readTree(os.DirFS(name), ".", name)
		}
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		return Parse(name, data)
	})
}

// ReadFS is like Read for paths in fsys, where "." is all of it.
func ReadFS(fsys fs.FS, paths ...string) ([]Object, error) {
	return readEach(paths, func(name string) ([]Object, error) { return readTree(fsys, name, "") })
}

func readEach(paths []string, read func(name string) ([]Object, error)) ([]Object, error) {
	var all []Object
	for _, name := range paths {
		objects, err := read(name)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 {
			return nil, fmt.Errorf("%s %w; name a YAML or JSON manifest, or a directory of .yaml, .yml or .json files", name, ErrEmpty)
		}
		all = append(all, objects...)
	}
	return all, nil
}

// readTree reads the file or directory root. Errors name files as if fsys were at base.
func readTree(fsys fs.FS, root, base string) ([]Object, error) {
	var all []Object
	kustomized := kustomizations{}
	err := fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
		shown := filepath.Join(base, name)
		if err != nil {
			return fmt.Errorf("reading %s: %w", shown, err)
		}
		hidden := name != root && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if entry.IsDir() {
			kustomized.enter(fsys, name)
			return nil
		}
		if hidden || name != root && (!isManifest(entry.Name()) || kustomized.instructs(name)) {
			return nil
		}
		data, err := fs.ReadFile(fsys, name)
		if err != nil {
			return fmt.Errorf("reading %s: %w", shown, err)
		}
		objects, err := Parse(shown, data)
		all = append(all, objects...)
		return err
	})
	return all, err
}

func isManifest(name string) bool {
	name = strings.ToLower(name)
	switch ext := path.Ext(name); ext {
	case ".yaml", ".yml", ".json":
		return name != "kustomization"+ext && name != "kustomizeconfig"+ext
	}
	return false
}
