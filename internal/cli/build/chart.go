package build

import (
	"bytes"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cli/generate"
)

// chartFiles are those of a chart that no object of the base gives rise to. They are templates with [[ and ]] for delimiters.
//
//go:embed all:chart
var chartFiles embed.FS

const releaseNamespace = inline(`"{{ $.Release.Namespace }}"`)

// A chart is being made of a release.
type chart struct {
	*Release
	templates map[string][]document // by name within the templates directory
	err       error
}

// WriteChart writes a Helm chart to dir. The CRDs lose descriptions if Helm could not store a release otherwise.
func (r *Release) WriteChart(dir string) error {
	if err := r.needVersion(); err != nil {
		return err
	}
	for {
		out, err := (&chart{Release: r, templates: map[string][]document{}}).files()
		switch {
		case err != nil:
			return err
		case fitsInHelm(out):
			return out.write(dir)
		case !generate.Shorten(r.parts.CRDs...):
			return errors.New("even without descriptions, the CRDs are too large for the Secret in which Helm stores a release; ship the installer, or " + generate.ShrinkAdvice)
		}
	}
}

// fitsInHelm estimates a release's record, which holds each file in base64 and again as it is rendered.
// All that is compressed, and stored in base64 in a Secret.
func fitsInHelm(chart files) bool {
	const maxFile, maxRecord = 5 << 20, corev1.MaxSecretSize - 64<<10 // less room for values
	var record []byte
	for _, name := range slices.Sorted(maps.Keys(chart)) {
		if len(chart[name]) > maxFile {
			return false
		}
		record = strconv.AppendQuote(base64.StdEncoding.AppendEncode(record, chart[name]), string(chart[name]))
	}
	return base64.StdEncoding.EncodedLen(compressedSize(record)) <= maxRecord
}

func (c *chart) files() (files, error) {
	c.addCRDs()
	c.addPermissions()
	c.addDeployment()
	c.addWebhooks()
	c.addMonitoring()
	out, err := c.fixedFiles()
	for name, documents := range c.templates {
		out[path.Join("templates", name)] = writeTemplate(documents)
	}
	return out, errors.Join(c.err, err)
}

func (c *chart) fixedFiles() (files, error) {
	pod := c.parts.Deployment.Spec.Template.Spec
	data := struct {
		Name, Description, Version, Repository, Tag, Digest string
		Namespaces                                          []string
		Webhooks, Monitoring                                bool
		Replicas                                            *int32
		Pod                                                 corev1.PodSpec
		Container                                           corev1.Container
	}{
		c.project.Name, c.description(), c.version, c.image.repository, c.image.tag, c.image.digest,
		append([]string{}, c.project.Namespaces...), c.parts.WebhookService != nil, c.project.Monitoring,
		c.parts.Deployment.Spec.Replicas, pod, pod.Containers[0],
	}
	functions := template.FuncMap{
		"quote": func(text string) string { return `"` + escape(text) + `"` },
		"json": func(value any) (string, error) {
			text, err := json.Marshal(value)
			return string(text), err
		},
		"nested": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return strings.ReplaceAll("\n"+strings.TrimSpace(string(text)), "\n", "\n  "), err
		},
	}
	out := files{}
	return out, fs.WalkDir(chartFiles, "chart", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		t, err := template.New(entry.Name()).Delims("[[", "]]").Funcs(functions).ParseFS(chartFiles, name)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		if err = t.Execute(&text, data); len(bytes.TrimSpace(text.Bytes())) > 0 {
			out[strings.TrimPrefix(name, "chart/")] = text.Bytes()
		}
		return err
	})
}

// include returns a call of one of the chart's helpers.
func (c *chart) include(helper string) string {
	return fmt.Sprintf(`include "%s.%s" $`, c.project.Name, helper)
}

// rename returns what a release calls the object that has this name in the base.
func (c *chart) rename(name string) inline {
	suffix, ok := strings.CutPrefix(name, c.project.Name)
	if !ok || suffix != "" && suffix[0] != '-' {
		suffix = "-" + name
	}
	return inline(`"{{ ` + c.include("fullname") + ` }}` + escape(suffix) + `"`)
}

// add puts an object in a template under the release's name, namespace and labels, and returns its fields for further changes.
func (c *chart) add(file, control string, obj runtime.Object) fields {
	f, err := generate.Fields(obj)
	if c.err = errors.Join(c.err, err); err != nil {
		return fields{}
	}
	metadata := at(f, "metadata")
	if name, ok := metadata["name"].(string); ok {
		metadata["name"] = c.rename(name)
	}
	if metadata["namespace"] == c.project.Namespace {
		metadata["namespace"] = releaseNamespace
	}
	metadata["labels"] = block(c.include("labels"))
	c.templates[file] = append(c.templates[file], document{f, control})
	return f
}

// addLabels gives an object the labels in one of the chart's values too.
func (c *chart) addLabels(metadata fields, value string) {
	metadata["labels"] = block(fmt.Sprintf("merge (%s | fromYaml) %s | toYaml", c.include("labels"), value))
}

// addCRDs makes templates of them, since Helm never upgrades what is in a chart's crds directory.
func (c *chart) addCRDs() {
	for _, crd := range c.parts.CRDs {
		f := c.add(generate.CRDFile(crd.Spec.Group, crd.Spec.Names.Plural), "if $.Values.crds.enabled", crd)
		metadata := at(f, "metadata")
		metadata["name"] = crd.Name
		if len(crd.Labels) > 0 {
			own, _ := json.Marshal(crd.Labels) // strings cannot fail
			c.addLabels(metadata, fmt.Sprintf(`(fromJson "%s")`, escape(string(own))))
		}
		at(metadata, "annotations")["helm.sh/resource-policy"] = optional{"$.Values.crds.keep", "keep"}
		if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
			c.direct(f, at(f, "spec", "conversion", "webhook"))
		}
	}
}

func (c *chart) addMonitoring() {
	const file = "monitoring.yaml"
	m := c.parts.Monitoring
	service := c.add(file, "if $.Values.metrics.enabled", m.Service)
	at(service, "spec")["selector"] = block(c.include("selectorLabels"))
	c.add(file, "if and $.Values.metrics.enabled $.Values.metrics.secure", m.Reader)

	monitor := c.add(file, "if and $.Values.metrics.enabled $.Values.serviceMonitor.enabled", m.ServiceMonitor)
	c.addLabels(at(monitor, "metadata"), "$.Values.serviceMonitor.labels")
	at(monitor, "spec", "selector")["matchLabels"] = block(c.include("selectorLabels"))
	for _, endpoint := range itemsOf(at(monitor, "spec"), "endpoints") {
		for _, key := range []string{"scheme", "bearerTokenFile", "tlsConfig"} {
			endpoint[key] = optional{"$.Values.metrics.secure", endpoint[key]}
		}
	}
	c.addLabels(at(c.add(file, "if $.Values.alerts.enabled", m.Alerts), "metadata"), "$.Values.alerts.labels")
	c.addLabels(at(c.add(file, "if $.Values.dashboard.enabled", m.Dashboard), "metadata"), "$.Values.dashboard.labels")
}
