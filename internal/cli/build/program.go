package build

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/scaffold"
)

var platformName = regexp.MustCompile(`^linux/(amd64(/v[1-4])?|arm64(/v8)?|arm(/v[5-7])?|386|loong64|ppc64le|riscv64|s390x)$`)

func parsePlatform(text string) (v1.Platform, error) {
	if !platformName.MatchString(text) {
		return v1.Platform{}, refuse("the platform %q must be Linux on an architecture of Go's, such as linux/amd64, linux/arm64, linux/arm/v7 or linux/s390x", text)
	}
	architecture, variant, _ := strings.Cut(strings.TrimPrefix(text, "linux/"), "/")
	p := v1.Platform{OS: "linux", Architecture: architecture, Variant: variant}
	if architecture == "arm" { // which has no variant that every runtime assumes
		p.Variant = variantOf(p)
	}
	return p, nil
}

// program returns the project's own, or settle itself if it has no Go in it. The settle that is
// running would not do: it is for one platform, and as a rule needs that machine's C library.
func (r *Release) program(ctx context.Context, platform v1.Platform, settle func() (scaffold.Origin, error)) ([]byte, error) {
	if r.project.HasGo() {
		return compile(ctx, r.project, platform, ".")
	}
	origin, err := settle()
	switch {
	case err != nil:
		return nil, err
	case origin.Dir != "" && !scaffold.IsCheckout(origin.Dir):
		return nil, refuse("%s is not a checkout of settle; name the directory whose go.mod says \"module %s\"", origin.Dir, scaffold.Module)
	case origin.Dir != "":
		return compile(ctx, &project.Project{Dir: origin.Dir}, platform, "./cmd/settle")
	}
	dir, err := os.MkdirTemp("", "settle-module-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), fmt.Appendf(nil, "module operator\n\nrequire %s %s\n", scaffold.Module, origin.Version), 0o600); err != nil {
		return nil, err
	}
	return compile(ctx, &project.Project{Dir: dir}, platform, "-mod=mod", scaffold.Module+"/cmd/settle")
}

// compile returns a static program that depends only on the source, the version of Go and GOFLAGS.
func compile(ctx context.Context, in *project.Project, platform v1.Platform, args ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "settle-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	flags, err := in.Go(ctx, "env", "GOFLAGS")
	if err != nil {
		return nil, err
	}
	tags := "timetzdata" // the image has no time zones of its own
	for flag := range strings.FieldsSeq(flags) {
		if own, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			tags = "timetzdata," + own
		}
	}
	env := []string{
		"CGO_ENABLED=0", "GOOS=" + platform.OS, "GOARCH=" + platform.Architecture,
		"GOFLAGS=-ldflags=-s -gcflags=all=-dwarf=false " + flags, // the user's own come later, and so count
	}
	switch variant := variantOf(platform); platform.Architecture {
	case "amd64":
		env = append(env, "GOAMD64="+variant)
	case "arm64":
		env = append(env, "GOARM64="+variant+".0")
	case "arm":
		env = append(env, "GOARM="+strings.TrimPrefix(variant, "v"))
	}
	program := filepath.Join(dir, "operator")
	// Stamping the state of the checkout would make the last build's output an input of the next.
	command := append([]string{"build", "-trimpath", "-buildvcs=false", "-race=false", "-tags=" + tags, "-o", program}, args...)
	if _, err := in.GoWith(ctx, env, command...); err != nil {
		return nil, fmt.Errorf("compiling for %s: %w", platform, err)
	}
	return os.ReadFile(program)
}
