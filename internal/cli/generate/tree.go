package generate

import (
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/settle-k8s/settle/internal/cli/project"
)

// A tree is what controller-gen would get wrong about a project's directories.
type tree struct {
	// patterns name the project's packages. Given "./...", controller-gen would read
	// every module below, even in a module cache or in another checkout of the project.
	patterns []string
	// orphans are deep-copy files whose package has no other, and so is not loaded.
	orphans []string
}

func readTree(p *project.Project) (t tree, err error) {
	t.patterns = []string{"pattern=./..."} // which reaches the go command as it is
	files := os.DirFS(p.Dir)
	has := func(dir, name string) bool {
		_, err := fs.Stat(files, path.Join(dir, name))
		return err == nil
	}
	err = fs.WalkDir(files, ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || dir == "." || !entry.IsDir() {
			return err
		}
		if project.GoIgnores(entry.Name()) || has(dir, project.File) {
			return fs.SkipDir
		}
		if has(dir, "go.mod") {
			t.patterns = append(t.patterns, "./"+dir+"/...")
			return fs.SkipDir
		}
		entries, err := fs.ReadDir(files, dir)
		isSource := func(e fs.DirEntry) bool { return path.Ext(e.Name()) == ".go" && e.Name() != deepCopyFile }
		if has(dir, deepCopyFile) && !slices.ContainsFunc(entries, isSource) {
			t.orphans = append(t.orphans, path.Join(dir, deepCopyFile))
		}
		return err
	})
	return t, err
}
