package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/helm/render"
)

// WatchesOptions describe a new project with no Go in it. Each but Dir and Domain may be empty.
type WatchesOptions struct {
	Dir          string // absolute
	Name, Domain string
	Selector
}

// A watchesData is what the templates of such a project are about.
type watchesData struct {
	kindData
	Format string
	// Key and Path are the entry's last line, such as "chart: helm-charts/shop".
	Key, Path string
}

// Top is the first part of the path, where further entries are likely to have theirs.
func (d watchesData) Top() string {
	top, _, _ := strings.Cut(d.Path, "/")
	return top
}

// InitChart plans a project whose kind is a release of the chart at source. It copies the chart, unless that is in the project.
func InitChart(opts WatchesOptions, source string) (*Plan, error) {
	chart, err := render.Load(source)
	if err != nil {
		return nil, err
	}
	words := regexp.MustCompile(`[a-zA-Z0-9]+`).FindAllString(chart.Source.Name(), -1)
	opts.Name, opts.Group = cmp.Or(opts.Name, strings.ToLower(strings.Join(append(words, "operator"), "-"))), cmp.Or(opts.Group, "charts")
	if opts.Kind == "" {
		for _, word := range words {
			opts.Kind += strings.ToUpper(word[:1]) + word[1:]
		}
	}
	absolute, err := filepath.Abs(source)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Rel(opts.Dir, absolute)
	outside := err != nil || !filepath.IsLocal(dir)
	if dir = filepath.ToSlash(dir); dir == "." {
		return nil, refuse("the project's files would become part of the chart; start it in another directory")
	} else if outside {
		dir = path.Join("helm-charts", chart.Source.Name())
	}
	p, err := initWatches(opts, "chart", dir)
	if err != nil {
		return nil, err
	}
	for _, f := range chart.Source.Raw {
		if name := path.Join(dir, f.Name); outside && p.err == nil && p.exists(name) {
			p.err = fmt.Errorf("%s exists, so nothing was written; move it away, or name that chart", name)
		} else if outside {
			p.files = append(p.files, &file{name: name, text: f.Data})
		}
	}
	return p.done()
}

// initWatches plans what each project with no Go in it has.
func initWatches(opts WatchesOptions, key, content string) (*Plan, error) {
	p := &Plan{Project: project.New(opts.Dir, opts.Name, opts.Domain)}
	p.Project.Watches = "watches.yaml"
	if setting, err := p.Project.Check(); setting == "name" {
		return nil, refuse("%w; choose one with --name", err)
	} else if err != nil {
		return nil, InputError{err}
	}
	api := API{Selector: opts.Selector}
	api.Version = cmp.Or(api.Version, "v1alpha1")
	if err := api.Check(p.Project); err != nil {
		return nil, err
	}
	kind := schema.GroupVersionKind{Group: api.fullGroup(p.Project), Version: api.Version, Kind: api.Kind}
	data := watchesData{kindData{GroupVersionKind: kind, Plural: api.plural(), Namespaced: true, Stored: true, Project: p.Project}, project.Format, key, content}
	p.create(project.File, "watches_settle.yaml", data)
	p.create(p.Project.Watches, "watches.yaml", data)
	p.create(data.SampleFile(), "watches_sample.yaml", data)
	if p.err == nil && p.exists(project.Base) {
		p.err = fmt.Errorf("%s exists, so nothing was written; move it away, since settle generates that directory", project.Base)
	}
	p.createOrKeep("watches_", data)
	return p, nil
}
