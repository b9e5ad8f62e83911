// Package render loads a chart, and turns it and its values into manifests with Helm's own
// engine. It does no I/O once a chart is loaded, and bounds the time and memory of a render.
package render

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"
)

const capabilities = "Capabilities"

// A Chart never changes, and is safe for concurrent use.
type Chart struct {
	// Source is the chart as Helm loaded it.
	Source *chart.Chart
	// Digest identifies the content of all of its files.
	Digest string
	// UsesCapabilities says whether a render can depend on what the server serves.
	UsesCapabilities bool

	guarded *chart.Chart    // Source, with its templates instrumented
	own     map[string]bool // the files and default values that hold template actions
}

// Load reads a chart from a directory or an archive.
func Load(path string) (*Chart, error) {
	return load(path, func() (*chart.Chart, error) { return loader.Load(path) })
}

// LoadFS is Load for a path in fsys.
func LoadFS(fsys fs.FS, path string) (*Chart, error) {
	return load(path, func() (*chart.Chart, error) { return readFS(fsys, path) })
}

func load(path string, read func() (*chart.Chart, error)) (c *Chart, err error) {
	source, err := read()
	if err == nil {
		c, err = newChart(source)
	}
	if err != nil {
		return nil, fmt.Errorf("loading the chart %s: %w", path, err)
	}
	return c, nil
}

func readFS(fsys fs.FS, path string) (*chart.Chart, error) {
	if data, err := fs.ReadFile(fsys, path); err == nil {
		return loader.LoadArchive(bytes.NewReader(data))
	}
	dir, err := fs.Sub(fsys, path)
	if err != nil {
		return nil, err
	}
	patterns, _ := fs.ReadFile(dir, ignore.HelmIgnore) // it is optional
	rules, err := ignore.Parse(bytes.NewReader(patterns))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	var files []*archive.BufferedFile
	err = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		switch ignored := rules.Ignore(name, info); {
		case ignored && entry.IsDir():
			return fs.SkipDir
		case ignored, entry.IsDir():
			return nil
		}
		data, err := fs.ReadFile(dir, name)
		files = append(files, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\uFEFF"))})
		return err
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}

func newChart(source *chart.Chart) (*Chart, error) {
	switch metadata := source.Metadata; {
	case metadata.Type == "library":
		return nil, errors.New("it is a library chart, which cannot be installed; use a chart that depends on it")
	case metadata.APIVersion != chart.APIVersionV1 && metadata.APIVersion != chart.APIVersionV2:
		return nil, fmt.Errorf("its apiVersion is %q; use v1 or v2", metadata.APIVersion)
	}
	for _, want := range source.Metadata.Dependencies {
		if !slices.ContainsFunc(source.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == want.Name }) {
			return nil, fmt.Errorf(`its dependency %s is not in charts/; run "helm dependency build"`, want.Name)
		}
	}
	c := &Chart{Source: source, Digest: digestOf(source.Raw), guarded: clone(source), own: map[string]bool{}}
	return c, c.prepare(c.guarded)
}

func digestOf(files []*common.File) string {
	sum := sha256.New()
	files = slices.DeleteFunc(slices.Clone(files), func(f *common.File) bool { return f == nil })
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) }) {
		fmt.Fprintf(sum, "%q %d %s", f.Name, len(f.Data), f.Data)
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// Resembles reports whether stored, from a record that Helm wrote, is this chart as far as
// that can show. A record has no subcharts, and its default values have theirs mixed in.
func (c *Chart) Resembles(stored *chart.Chart) bool {
	return stored.Name() == c.Source.Name() && stored.Metadata.Version == c.Source.Metadata.Version &&
		stored.AppVersion() == c.Source.AppVersion() && digestOf(slices.Concat(stored.Templates, stored.Files)) == digestOf(slices.Concat(c.Source.Templates, c.Source.Files))
}

// prepare instruments part and its subcharts, and notes what they hold.
func (c *Chart) prepare(part *chart.Chart) error {
	if err := checkSchema(part.Schema); err != nil {
		return fmt.Errorf("in values.schema.json of %s: %w", part.Name(), err)
	}
	c.noteText(part.Values)
	for _, f := range part.Files {
		c.noteText(string(f.Data))
	}
	part.Templates = slices.Clone(part.Templates)
	for i, f := range part.Templates {
		c.UsesCapabilities = c.UsesCapabilities || bytes.Contains(f.Data, []byte(capabilities))
		if text, err := instrument(string(f.Data), inFile); err == nil { // or else Helm says what is wrong, if the template is used
			part.Templates[i] = &common.File{Name: f.Name, Data: []byte(text)}
		}
	}
	for _, sub := range part.Dependencies() {
		if err := c.prepare(sub); err != nil {
			return err
		}
	}
	return nil
}

func (c *Chart) noteText(value any) {
	switch value := value.(type) {
	case string:
		if strings.Contains(value, "{{") {
			c.own[value] = true
			c.UsesCapabilities = c.UsesCapabilities || strings.Contains(value, capabilities)
		}
	case []any:
		for _, item := range value {
			c.noteText(item)
		}
	case map[string]any:
		for _, item := range value {
			c.noteText(item)
		}
	}
}

// clone copies what Helm changes when it works out which subcharts are enabled.
func clone(c *chart.Chart) *chart.Chart {
	out, metadata := *c, *c.Metadata
	out.Metadata, metadata.Dependencies = &metadata, slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	out.SetDependencies()
	for _, sub := range c.Dependencies() {
		out.AddDependency(clone(sub))
	}
	return &out
}

// checkSchema refuses a schema for which Helm would read a file or fetch a URL at each render.
func checkSchema(text []byte) error {
	if text == nil {
		return nil
	}
	const location = "file:///values.schema.json"
	schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(location, schema); err != nil {
		return err
	}
	_, err = compiler.Compile(location)
	return err
}

type noLoader struct{}

func (noLoader) Load(url string) (any, error) {
	if strings.HasPrefix(url, "urn:") { // which Helm takes to allow anything
		return true, nil
	}
	return nil, errors.New(`an operator fetches no schema; copy it into "$defs"`)
}
