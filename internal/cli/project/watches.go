package project

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
)

// Samples is the directory of a project's example objects.
const Samples = "config/samples"

// HasGo reports whether the operator is built from source. If not, it is settle itself, with a watches file.
func (p *Project) HasGo() bool { return p.Watches == "" }

// Args returns the first arguments of the operator's program, which runs in the project's directory or a copy of it.
func (p *Project) Args() []string {
	if p.HasGo() {
		return p.ScopeArgs()
	}
	return slices.Concat([]string{"run", "--name=" + p.Name, "--watches-file=" + p.Watches}, p.ScopeArgs())
}

func (p *Project) checkWatches() error {
	if !p.HasGo() && (!fs.ValidPath(p.Watches) || strings.ContainsAny(p.Watches, `$\`)) {
		return fmt.Errorf(`watches is %q, and must be a plain path within the project, such as "watches.yaml"`, p.Watches)
	}
	return nil
}

// Files returns the absolute paths of what a project with no Go in it is made of, but for what is generated.
func (p *Project) Files() (paths []string, err error) {
	err = filepath.WalkDir(p.Dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch path = filepath.Clean(path); {
		case err != nil:
			return err
		case entry.IsDir() && path != p.Dir && (strings.HasPrefix(entry.Name(), ".") || path == p.Path(Base)):
			return fs.SkipDir
		case !entry.IsDir() && filepath.Dir(path) != p.Dir, path == p.Path(p.Watches), filepath.Ext(path) == ".tgz":
			paths = append(paths, path)
		}
		return nil
	})
	return paths, err
}

// Plural returns the name of a kind's resource, by the rules of English.
func Plural(kind string) string {
	plural := flect.Pluralize(strings.ToLower(kind))
	if plural != strings.ToLower(plural) { // flect repeats an acronym that it is not given in capitals, as in "dnsDNSes"
		plural = strings.ToLower(flect.Pluralize(strings.ToUpper(kind)))
	}
	return plural
}
