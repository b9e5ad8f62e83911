// Package charts is the type of entry in a watches file that runs a Helm chart.
package charts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/settle-k8s/settle/helm"
	"github.com/settle-k8s/settle/internal/cli/watches"
)

// Type is for entries with the key "chart".
func Type() watches.Type {
	return watches.Type{Markers: []string{"chart"}, Keys: []string{"overrideValues", "watchDependentResources", "dryRunOption"}, Open: open}
}

// An entry is a chart, and the values that no spec can change.
type entry struct {
	name, path string // as the entry gives it, and where that leads
	chart      *helm.Chart
	overrides  map[string]any
}

func open(w *watches.Watch) (_ watches.Content, err error) {
	e, watchChildren, dryRun := &entry{}, true, "server"
	switch err := cmp.Or(w.Decode("chart", &e.path, "a path"), w.Decode("watchDependentResources", &watchChildren, "true or false"), w.Decode("dryRunOption", &dryRun, "text")); {
	case err != nil:
		return nil, err
	case !watchChildren:
		return nil, w.Errorf("watchDependentResources", "watchDependentResources cannot be false, since Ready comes from the release's objects; remove it")
	case dryRun != "server":
		return nil, w.Errorf("dryRunOption", "dryRunOption can only be server, since lookup always reads the cluster; remove it")
	case strings.Contains(e.path, "://"):
		return nil, w.Errorf("chart", `chart must be a directory or an archive; download it with "helm pull"`)
	}
	if e.overrides, err = readOverrides(w); err != nil {
		return nil, err
	}
	e.name, e.path = filepath.ToSlash(e.path), w.Path(e.path)
	if e.chart, err = helm.Load(e.path); err != nil {
		return nil, w.Errorf("chart", "%w", err)
	}
	return e, nil
}

// readOverrides expands the environment in each value, runs it as a template, and parses it as --set-string does.
func readOverrides(w *watches.Watch) (map[string]any, error) {
	const key = "overrideValues"
	var written map[string]any
	if err := w.Decode(key, &written, `a map of lines such as "image.tag: v1"`); err != nil {
		return nil, err
	}
	overrides := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		at := key + "." + name
		switch value := written[name].(type) {
		case string, bool:
		case json.Number:
			if _, err := value.Int64(); err != nil {
				return nil, w.Errorf(at, "put the value of %s in quotes, so that its digits stay as they are", name)
			}
		default:
			return nil, w.Errorf(at, `%s must be one value; name a nested one with dots, as in "image.tag: v1"`, name)
		}
		var text strings.Builder
		t, err := template.New(name).Funcs(sprig.TxtFuncMap()).Parse(os.ExpandEnv(fmt.Sprint(written[name])))
		if err == nil {
			err = t.Execute(&text, nil)
		}
		if err != nil {
			return nil, w.Errorf(at, "in %s: %w", key, err)
		}
		if strvals.ParseIntoString(name+"="+text.String(), overrides) != nil { // its error quotes the value, which may be a secret
			return nil, w.Errorf(at, `%s and its value must be as for "helm --set-string"; write a comma as "\,"`, name)
		}
	}
	return overrides, nil
}

// overlay returns base with over on top. It changes neither.
func overlay(base, over map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, base)
	for key, value := range over {
		if inner, ok := value.(map[string]any); ok {
			below, _ := result[key].(map[string]any)
			value = overlay(below, inner)
		}
		result[key] = value
	}
	return result
}
