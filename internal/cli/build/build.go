// Package build packages a project's operator: as an image, a Helm chart, an OLM bundle or one YAML file.
// All are made from what package generate derives, and none needs Docker.
package build

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/mod/semver"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
)

// A Release is one version of an operator, ready to be packaged.
type Release struct {
	project *project.Project
	parts   generate.Parts
	image   reference
	version string // semantic and without a "v", or empty
}

// Options say which release to make of a project.
type Options struct {
	Image   string // if empty, the project's
	Version string // if empty, the image's tag, provided that is a semantic version
}

// An InputError is a mistake in the options, as opposed to one in the project.
type InputError struct{ error }

func refuse(format string, args ...any) error { return InputError{fmt.Errorf(format, args...)} }

// New returns a release of what was generated from p. It takes parts over.
func New(p *project.Project, parts generate.Parts, opts Options) (*Release, error) {
	image, err := parseReference(cmp.Or(opts.Image, p.Image))
	if err != nil {
		return nil, err
	}
	r := &Release{project: p, parts: parts, image: image, version: semantic(cmp.Or(opts.Version, image.tag))}
	if opts.Version != "" && r.version == "" {
		return nil, refuse(`the version %q must look like "1.2.0" or "1.2.0-rc.1"`, opts.Version)
	}
	parts.Deployment.Spec.Template.Spec.Containers[0].Image = image.String()
	return r, nil
}

// semantic returns a version without its "v", or "" if it is not three numbers and perhaps a pre-release.
func semantic(version string) string {
	if version = strings.TrimPrefix(version, "v"); semver.Canonical("v"+version) != "v"+version {
		return ""
	}
	return version
}

func (r *Release) needVersion() error {
	if r.version == "" {
		return refuse("the image %s is not tagged with a version such as 1.2.0; pass an --image that is, or --version", r.image)
	}
	return nil
}

func (r *Release) description() string {
	return cmp.Or(r.project.Description, "The Kubernetes operator "+r.project.Name)
}

// Installer returns the objects of the base, in an order in which they can be applied.
func (r *Release) Installer() ([]byte, error) { return generate.Encode(r.parts.Base) }

// A reference names an image as the user wrote it, so no registry is assumed.
type reference struct{ repository, tag, digest string }

func parseReference(text string) (r reference, err error) {
	r.repository, r.digest, _ = strings.Cut(text, "@")
	if colon := strings.LastIndex(r.repository, ":"); colon > strings.LastIndex(r.repository, "/") {
		r.repository, r.tag = r.repository[:colon], r.repository[colon+1:]
	}
	if _, err := name.ParseReference(text); err != nil || r.String() != text || strings.Contains(text, "//") {
		return r, refuse(`the image %q must look like "registry.example.com/team/operator:1.2.0", with its name in lower case`, text)
	}
	return r, nil
}

func (r reference) String() string {
	text := r.repository
	if r.tag != "" {
		text += ":" + r.tag
	}
	if r.digest != "" {
		text += "@" + r.digest
	}
	return text
}

// files are the contents of a directory, by paths with slashes.
type files map[string][]byte

func (f files) addYAML(name string, value any) (err error) {
	if f[name], err = yaml.Marshal(value); err != nil {
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return nil
}

func compressedSize(text []byte) int {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write(text) // a buffer cannot fail
	_ = w.Close()
	return compressed.Len()
}
