package scaffold

import (
	"cmp"
	"fmt"
	"go/version"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/settle-k8s/settle/internal/cli/project"
)

const (
	// Module is settle's own.
	Module = "github.com/settle-k8s/settle"
	// goVersion is the one in settle's go.mod.
	goVersion = "1.26.0"
)

// An Origin is the settle that a new project depends on: a version that Go can fetch, or else a checkout.
type Origin struct{ Version, Dir string }

// InitOptions describe a new project.
type InitOptions struct {
	Dir            string // absolute
	Module, Domain string
	Name           string // if empty, after the module
	Origin         Origin
}

// Init plans a project that has no kinds yet.
func Init(opts InitOptions) (*Plan, error) {
	if err := module.CheckImportPath(opts.Module); err != nil || opts.Module == Module {
		return nil, refuse(`the module %q cannot be a new Go module's path; use one such as "example.com/widget-operator"`, opts.Module)
	}
	unversioned, _, _ := module.SplitPathVersion(opts.Module)
	program := path.Base(unversioned)
	name := cmp.Or(opts.Name, regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(program), "-"))
	p := &Plan{Project: project.New(opts.Dir, name, opts.Domain)}
	if setting, err := p.Project.Check(); setting == "name" {
		return nil, refuse("%w; choose one with --name", err)
	} else if err != nil {
		return nil, InputError{err}
	}
	mod, sum, err := moduleFiles(opts)
	if err != nil {
		return nil, err
	}

	data := struct {
		Project                    *project.Project
		Format, Program, GoRelease string
	}{p.Project, project.Format, program, strings.TrimPrefix(version.Lang("go"+goVersion), "go")}
	p.create(project.File, "settle.yaml", data)
	p.createText("go.mod", mod)
	p.create("main.go", "main.go", data)
	if p.err == nil && p.exists(project.Base) {
		p.err = fmt.Errorf("%s exists, so nothing was written; move it away, since settle generates that directory", project.Base)
	}
	if len(sum) > 0 && !p.exists("go.sum") {
		p.createText("go.sum", sum)
	}
	p.createOrKeep("", data)
	return p.done()
}

// createOrKeep adds the files that a repository which was just made often has, from the templates with a prefix.
func (p *Plan) createOrKeep(prefix string, data any) {
	for _, name := range []string{".gitignore", "Dockerfile", "README.md"} {
		if p.exists(name) {
			p.Notes = append(p.Notes, "Kept your "+name+".")
		} else {
			p.create(name, prefix+strings.TrimPrefix(name, "."), data)
		}
	}
	if p.exists(".gitignore") {
		p.Notes = append(p.Notes, `Add "*.kubeconfig" to .gitignore, since "settle dev" writes one here.`)
	}
}

// moduleFiles returns go.mod, and a checkout's go.sum, which saves looking its checksums up.
func moduleFiles(opts InitOptions) (mod, sum []byte, err error) {
	text := fmt.Sprintf("module %s\n\ngo %s\n\nrequire %s %s\n", opts.Module, goVersion, Module, cmp.Or(opts.Origin.Version, "v0.0.0"))
	if dir := opts.Origin.Dir; dir != "" {
		if !IsCheckout(dir) {
			return nil, nil, refuse("%s is not a checkout of settle; name the directory whose go.mod says \"module %s\"", dir, Module)
		}
		sum, _ = os.ReadFile(filepath.Join(dir, "go.sum")) // it is only a head start
		if dir = filepath.ToSlash(filepath.Clean(dir)); !modfile.IsDirectoryPath(dir) {
			dir = "./" + dir
		}
		text += fmt.Sprintf("\nreplace %s => %s\n", Module, modfile.AutoQuote(dir))
	}
	return []byte(text), sum, nil
}

// IsCheckout reports whether dir holds settle's source.
func IsCheckout(dir string) bool {
	mod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	return err == nil && modfile.ModulePath(mod) == Module
}
