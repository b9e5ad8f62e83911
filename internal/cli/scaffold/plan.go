// Package scaffold starts a project, and adds kinds, controllers and webhooks to it.
// It creates files and inserts lines. It never replaces or removes anything, and
// works out all that it will write before it writes any of it.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"go/format"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/atomicfile"
)

//go:embed templates
var templates embed.FS

// An InputError is a mistake in what was asked for, whatever the project holds.
type InputError struct{ error }

func refuse(format string, args ...any) error { return InputError{fmt.Errorf(format, args...)} }

// A Plan is the files that one command writes.
type Plan struct {
	Project *project.Project
	// Notes are for the user, once it has been carried out.
	Notes []string

	files []*file
	err   error // the first; later steps do nothing
}

type file struct {
	name   string // within the project, with slashes
	text   []byte
	before []byte // nil if it is new
}

// A Written is a file that a plan has created, or else added to.
type Written struct {
	Name    string
	Created bool
}

// Write carries the plan out.
func (p *Plan) Write() (written []Written, err error) {
	for _, f := range p.files {
		if f.before != nil && bytes.Equal(f.text, f.before) {
			continue
		}
		mode := fs.FileMode(0o644)
		if info, err := os.Stat(p.Project.Path(f.name)); err == nil {
			mode = info.Mode().Perm()
		}
		if err := atomicfile.Write(p.Project.Path(f.name), f.text, mode); err != nil {
			return written, err
		}
		written = append(written, Written{f.name, f.before == nil})
	}
	return written, nil
}

func (p *Plan) done() (*Plan, error) {
	if p.err != nil {
		return nil, p.err
	}
	return p, nil
}

func (p *Plan) exists(name string) bool {
	_, err := os.Lstat(p.Project.Path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// create adds a new file from a template. Each value in data has been checked to be a plain name.
func (p *Plan) create(name, templateName string, data any) {
	if p.err != nil {
		return
	}
	var text bytes.Buffer
	t, err := template.New(templateName+".tmpl").Funcs(template.FuncMap{"yaml": yamlScalar}).ParseFS(templates, "templates/"+templateName+".tmpl")
	if err == nil {
		err = t.Execute(&text, data)
	}
	if p.err = err; err == nil {
		p.createText(name, text.Bytes())
	}
}

func (p *Plan) createText(name string, text []byte) {
	switch {
	case p.err != nil:
	case p.exists(name):
		p.err = fmt.Errorf("%s exists, so nothing was written; move it away if you want a new one", name)
	case path.Ext(name) == ".go":
		if text, p.err = format.Source(text); p.err == nil {
			p.err = p.checkDeclarations(name, text)
		}
	}
	p.files = append(p.files, &file{name: name, text: text})
}

// change has edit alter a file that exists, or that the plan has created.
func (p *Plan) change(name string, edit func(text []byte) ([]byte, error)) {
	if p.err != nil {
		return
	}
	i := slices.IndexFunc(p.files, func(f *file) bool { return f.name == name })
	if i < 0 {
		text, err := os.ReadFile(p.Project.Path(name))
		if p.err = err; err != nil {
			return
		}
		i, p.files = len(p.files), append(p.files, &file{name: name, text: text, before: text})
	}
	var err error
	if p.files[i].text, err = edit(p.files[i].text); err != nil {
		p.err = fmt.Errorf("nothing was written, because of %s: %w", name, err)
	}
}

// yamlScalar quotes a name such as No, which YAML would not read as text.
func yamlScalar(text string) (string, error) {
	scalar, err := yaml.Marshal(text)
	return strings.TrimSpace(string(scalar)), err
}
