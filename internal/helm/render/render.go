package render

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	values "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxManifest bounds what a render gives to be parsed. Far less fits in a release's record.
const maxManifest = 16 << 20

// Input is all that a render depends on, beside the chart.
type Input struct {
	Name, Namespace string
	Revision        int
	Install         bool
	Values          map[string]any // decoded JSON, which the render leaves as it is
	KubeVersion     string
	APIVersions     []string
	// Lookup returns an object, a list, or an empty map.
	Lookup func(Query) (map[string]any, error)
	Replay Draws
}

// A Query is the arguments of a template's lookup. Without a name it is for a list.
type Query struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
}

// Output is a rendered chart.
type Output struct {
	Manifest string // in the order of installation
	Hooks    []*release.Hook
	Notes    string
	Draws    Draws
	// Chart has only the metadata and the default values.
	Chart *chart.Chart
}

// enabled returns a copy of the chart with the subcharts that given enables, and a copy of given.
func (c *Chart) enabled(given map[string]any) (*chart.Chart, map[string]any, error) {
	copied := clone(c.guarded)
	if given = runtime.DeepCopyJSON(given); given == nil {
		given = map[string]any{}
	}
	return copied, given, chartutil.ProcessDependencies(copied, given)
}

// CRDs returns the objects in the crds directories of the chart, and of the subcharts that given enables.
// It fails if given does not meet their schemas.
func (c *Chart) CRDs(given map[string]any) (crds []*unstructured.Unstructured, err error) {
	enabled, given, err := c.enabled(given)
	if err != nil || len(enabled.CRDObjects()) == 0 {
		return nil, err
	}
	if _, err := values.ToRenderValues(enabled, given, common.ReleaseOptions{}, nil); err != nil {
		return nil, tidy(err)
	}
	for _, file := range enabled.CRDObjects() {
		objects, err := Objects(string(file.File.Data))
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", file.Filename, err)
		}
		crds = append(crds, objects...)
	}
	return crds, nil
}

// Render does what "helm template" does.
func (c *Chart) Render(ctx context.Context, in Input) (*Output, error) {
	enabled, given, err := c.enabled(in.Values)
	if err != nil {
		return nil, err
	}
	version, err := common.ParseKubeVersion(in.KubeVersion)
	if err != nil {
		return nil, fmt.Errorf("reading the version of Kubernetes: %w", err)
	}
	if want := enabled.Metadata.KubeVersion; want != "" && !chartutil.IsCompatibleRange(want, version.String()) {
		return nil, fmt.Errorf("the chart requires kubeVersion %s, and the cluster has %s", want, version.Version)
	}
	served := &common.Capabilities{KubeVersion: *version, APIVersions: in.APIVersions, HelmVersion: common.DefaultCapabilities.HelmVersion}
	options := common.ReleaseOptions{Name: in.Name, Namespace: in.Namespace, Revision: in.Revision, IsInstall: in.Install, IsUpgrade: !in.Install}
	top, err := values.ToRenderValues(enabled, given, options, served)
	if err != nil {
		return nil, tidy(err)
	}

	out := &Output{Draws: Draws{}, Chart: &chart.Chart{Metadata: enabled.Metadata, Values: enabled.Values}}
	g := &guard{ctx: ctx, chart: c, deadline: time.Now().Add(maxTime)}
	files, err := engine.Engine{CustomTemplateFuncs: funcs(g, in, out.Draws)}.RenderWithContext(ctx, enabled, top)
	switch {
	case err != nil && g.err != nil:
		return nil, fmt.Errorf("at %s: %w", location.FindString(tidy(err).Error()), g.err)
	case err != nil:
		return nil, tidy(err)
	}
	return out, out.sort(files)
}

// sort divides rendered files into notes, hooks and the manifest.
func (out *Output) sort(files map[string]string) error {
	const notes = "NOTES.txt"
	out.Notes = files[path.Join(out.Chart.Name(), "templates", notes)]
	size := 0
	for name, text := range files {
		if size += len(text); strings.HasSuffix(name, notes) {
			delete(files, name)
		}
	}
	if size > maxManifest {
		return fmt.Errorf("%w: it gives more than %d MiB of manifests", ErrTooLarge, maxManifest>>20)
	}
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return err
	}
	var manifest strings.Builder
	for _, d := range documents {
		fmt.Fprintf(&manifest, "---\n# Source: %s\n%s\n", d.Name, d.Content)
	}
	out.Manifest, out.Hooks = manifest.String(), hooks
	return nil
}

var (
	location = regexp.MustCompile(`[^\s(]+:\d+`)
	// What instrumenting adds to an error, and the columns that it makes wrong.
	guardCalls = regexp.MustCompile(` \| ` + callMade + `|` + callText + ` `)
	column     = regexp.MustCompile(`((?:/templates/\S+|gotpl):\d+):\d+`)
)

// tidy puts an error of Helm's on one line, in terms of the templates as they were written.
func tidy(err error) error {
	text := column.ReplaceAllString(guardCalls.ReplaceAllString(err.Error(), ""), "$1")
	return errors.New(strings.Join(strings.Fields(text), " "))
}
