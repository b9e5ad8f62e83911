// Package project finds an operator's project, and reads its settings.
package project

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// These are stored in users' projects.
const (
	// File marks a project's directory, which holds its main package.
	File = "settle.yaml"
	// Format is the version of File and of the layout that goes with it.
	Format = "1"
	// Base is the directory of the generated manifests.
	Base = "config/base"
)

// maxName leaves room for the suffixes of the objects that are named after the operator.
const maxName = 50

// ErrNone means that a directory is in no project.
var ErrNone = errors.New("there is no " + File + ` here or in a directory above; go to a project, or start one with "settle init"`)

// A Project is an operator's source code.
type Project struct {
	Dir       string // absolute
	Name      string // of the operator, its Deployment and its ServiceAccount
	Domain    string // ends its API groups
	Namespace string
	Image     string
	// Namespaces are the only ones that the operator sees and has Roles in. If nil, it has a ClusterRole.
	Namespaces []string
	// Watches is the path of the watches file within a project that has no Go in it.
	Watches string
	// Description is for its image, its chart and its bundle.
	Description string
	// Monitoring adds a ServiceMonitor, alerts and a dashboard to its manifests.
	Monitoring bool
}

// New returns a project whose other settings have their defaults.
func New(dir, name, domain string) *Project {
	return &Project{Dir: dir, Name: name, Domain: domain, Namespace: name + "-system", Image: name + ":latest"}
}

// Find returns the project that the working directory is in.
func Find() (*Project, error) {
	dir, err := os.Getwd()
	for err == nil {
		var p *Project
		if p, err = Open(dir); !errors.Is(err, fs.ErrNotExist) {
			return p, err
		}
		if parent := filepath.Dir(dir); parent != dir {
			dir, err = parent, nil
		} else {
			err = ErrNone
		}
	}
	return nil, err
}

// Open reads the project in dir.
func Open(dir string) (*Project, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, File)
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	settings, err := manifest.ParseSettings(file, data)
	if err != nil {
		return nil, err
	}
	if format := settings.Get("format"); format != Format {
		return nil, settings.ErrorAt("format", fmt.Errorf(`format is %q, and this settle knows "format: %s"; if a later settle made the project, use that one`, format, Format))
	}
	if err := settings.Only("format", "name", "domain", "namespace", "namespaces[]", "image", "description", "monitoring", "watches"); err != nil {
		return nil, err
	}
	p := New(dir, settings.Get("name"), settings.Get("domain"))
	p.Namespace, p.Image = cmp.Or(settings.Get("namespace"), p.Namespace), cmp.Or(settings.Get("image"), p.Image)
	p.Watches = settings.Get("watches")
	if p.Namespaces, err = settings.List("namespaces"); err != nil {
		return nil, err
	}
	p.Description = strings.TrimSpace(settings.Get("description"))
	if p.Monitoring, err = settings.Bool("monitoring"); err != nil {
		return nil, err
	}
	if setting, err := p.Check(); err != nil {
		return nil, settings.ErrorAt(setting, err)
	}
	return p, nil
}

var imageReference = regexp.MustCompile(`^\w[\w.:/@-]*$`)

// Check returns the first setting that cannot work, and why.
func (p *Project) Check() (setting string, err error) {
	switch {
	case len(validation.IsDNS1035Label(p.Name)) > 0 || len(p.Name) > maxName:
		return "name", fmt.Errorf(`the name %q must be at most %d lower-case letters, digits and dashes, and start with a letter, such as "widget-operator"`, p.Name, maxName)
	case slices.Contains([]string{"admin", "cluster-admin", "edit", "view"}, p.Name):
		return "name", fmt.Errorf("the name %q is that of a ClusterRole in every cluster, which the operator's own would replace", p.Name)
	case len(validation.IsDNS1123Subdomain(p.Domain)) > 0 || !strings.Contains(p.Domain, "."):
		return "domain", fmt.Errorf(`the domain %q must be a DNS name of yours in lower case, such as "example.com"`, p.Domain)
	case strings.HasSuffix("."+p.Domain, ".k8s.io") || strings.HasSuffix("."+p.Domain, ".kubernetes.io"):
		return "domain", fmt.Errorf("the domain %q is reserved for Kubernetes; use one of yours", p.Domain)
	case len(validation.IsDNS1123Label(p.Namespace)) > 0:
		return "namespace", fmt.Errorf("the namespace %q must be at most 63 lower-case letters, digits and dashes", p.Namespace)
	case p.checkWatches() != nil:
		return "watches", p.checkWatches()
	case !imageReference.MatchString(p.Image):
		return "image", fmt.Errorf(`the image %q must look like "team/operator:1.2"`, p.Image)
	}
	for i, namespace := range p.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 || slices.Contains(p.Namespaces[:i], namespace) {
			return "namespaces", fmt.Errorf("%q in namespaces must be at most 63 lower-case letters, digits and dashes, and be listed once", namespace)
		}
	}
	return "", nil
}

// ScopeArgs returns the operator's arguments that keep it within its Roles.
func (p *Project) ScopeArgs() []string {
	if len(p.Namespaces) == 0 {
		return nil
	}
	return []string{"--namespaces=" + strings.Join(p.Namespaces, ",")}
}

// Path returns the absolute path of a file that is named with slashes, relative to the project.
func (p *Project) Path(name string) string { return filepath.Join(p.Dir, filepath.FromSlash(name)) }

// GoIgnores reports whether "./..." leaves out a directory of this name.
func GoIgnores(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") || name == "vendor" || name == "testdata"
}

// Go runs the go command in the project, and returns what it prints.
func (p *Project) Go(ctx context.Context, args ...string) (string, error) {
	return p.GoWith(ctx, nil, args...)
}

// GoWith is Go with further variables in its environment.
func (p *Project) GoWith(ctx context.Context, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = p.Dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(stdout)), nil
}
