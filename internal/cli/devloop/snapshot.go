package devloop

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/settle-k8s/settle/internal/cli/project"
)

// A snapshot is the state of the files that an operator is built from. Polling them
// works with every editor and file system, and a project has few.
type snapshot map[string]stamp

type stamp struct{ size, modified int64 }

func look(dir string, embedded []string) snapshot {
	s := snapshot{}
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil { // it has just gone, or the build will name it
			return nil
		}
		name := entry.Name()
		ignored := project.GoIgnores(name)
		switch {
		case entry.IsDir() && ignored && filepath.Clean(path) != dir:
			return fs.SkipDir
		case ignored, strings.HasSuffix(name, "_test.go"), strings.HasPrefix(name, "zz_generated."):
		case filepath.Ext(name) == ".go", slices.Contains([]string{"go.mod", "go.sum", project.File}, name):
			s.add(path)
		}
		return nil
	})
	return s.with(embedded)
}

// with adds the files that s does not have yet.
func (s snapshot) with(paths []string) snapshot {
	for _, path := range paths {
		if _, has := s[path]; !has {
			s.add(path)
		}
	}
	return s
}

func (s snapshot) add(path string) {
	if info, err := os.Stat(path); err == nil {
		s[path] = stamp{info.Size(), info.ModTime().UnixNano()}
	}
}

func (s snapshot) equal(other snapshot) bool { return maps.Equal(s, other) }

// embeddedFiles leaves out the base, which each build writes.
func embeddedFiles(ctx context.Context, p *project.Project) (paths []string, err error) {
	list, err := p.Go(ctx, "list", "-e", "-f", `{{range .EmbedFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, "./...")
	for line := range strings.Lines(list) {
		if path := filepath.Clean(strings.TrimSuffix(line, "\n")); !strings.HasPrefix(path, p.Path(project.Base)) {
			paths = append(paths, path)
		}
	}
	return paths, err
}
