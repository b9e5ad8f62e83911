package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/settle-k8s/settle/internal/cli/scaffold"
)

const (
	// user is by number, so that a kubelet can tell that it is not root.
	user        = "65532"
	programPath = "operator"
	ociPrefix   = "org.opencontainers.image."
)

// ImageOptions say what image to build, and where it goes.
type ImageOptions struct {
	Platforms []string          // such as linux/amd64
	Base      string            // a reference or the directory of a layout; if empty, none
	Labels    map[string]string // added to the OCI labels, or in their place
	Output    string            // if set, the directory to write a layout to
	Push      bool
	Progress  io.Writer
	// Settle finds the source of the program for a project with no Go in it.
	Settle func() (scaffold.Origin, error)
}

// BuildImage builds the operator's image, and returns its name with the digest.
func (r *Release) BuildImage(ctx context.Context, opts ImageOptions) (string, error) {
	target, err := r.image.pushable()
	if opts.Push && err != nil {
		return "", err
	}
	built, err := r.imageOrIndex(ctx, opts)
	if err != nil {
		return "", err
	}
	if opts.Push {
		fmt.Fprintf(opts.Progress, "Pushing %s.\n", r.image)
		if _, err := push(ctx, target, built); err != nil {
			return "", err
		}
	}
	if opts.Output != "" {
		if err := replace(opts.Output, func(dir string) error { return writeLayout(dir, cmp.Or(r.image.tag, "latest"), built) }); err != nil {
			return "", err
		}
	}
	digest, err := built.Digest()
	return reference{r.image.repository, r.image.tag, digest.String()}.String(), err
}

func writeLayout(dir, tag string, a artifact) error {
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	named := layout.WithAnnotations(map[string]string{ociPrefix + "ref.name": tag})
	if index, ok := a.(v1.ImageIndex); ok {
		return path.AppendIndex(index, named)
	}
	return path.AppendImage(a.(v1.Image), named)
}

// A variant is the image for one platform, before it is built.
type variant struct {
	platform v1.Platform
	base     v1.Image // nil if there is none
	config   v1.ConfigFile
}

// variants checks all that can be checked before the first compilation.
func (r *Release) variants(ctx context.Context, opts ImageOptions) (all []variant, err error) {
	for _, text := range slices.Sorted(slices.Values(opts.Platforms)) {
		platform, err := parsePlatform(text)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(all, func(v variant) bool { return runsOn(v.platform, platform) }) {
			all = append(all, variant{platform: platform})
		}
	}
	if len(all) == 0 {
		return nil, refuse("name at least one platform, such as linux/amd64")
	}
	if opts.Base == "" {
		return all, r.checkPrograms(nil, nil)
	}
	bases, err := openBase(ctx, opts.Base)
	if err != nil {
		return nil, err
	}
	for i := range all {
		base, config, err := baseFor(bases, all[i].platform)
		if err != nil {
			return nil, err
		}
		if err := r.checkPrograms(base, config.Config.Env); err != nil {
			return nil, err
		}
		all[i].base, all[i].config.Config = base, v1.Config{Env: config.Config.Env, Labels: config.Config.Labels}
	}
	return all, nil
}

func (r *Release) imageOrIndex(ctx context.Context, opts ImageOptions) (artifact, error) {
	created, err := creationTime()
	if err != nil {
		return nil, err
	}
	variants, err := r.variants(ctx, opts)
	if err != nil {
		return nil, err
	}
	labels := r.labels(ctx, created)
	maps.Copy(labels, opts.Labels)
	var index v1.ImageIndex = empty.Index
	for _, v := range variants {
		fmt.Fprintf(opts.Progress, "Building for %s.\n", v.platform)
		v.config.Created = v1.Time{Time: created}
		program, err := r.program(ctx, v.platform, opts.Settle)
		if err != nil {
			return nil, err
		}
		image, err := r.imageFor(v, program, maps.Clone(labels))
		if err != nil || len(variants) == 1 {
			return image, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v.platform}})
	}
	return mutate.Annotations(index, labels).(v1.ImageIndex), nil
}

func (r *Release) imageFor(v variant, program []byte, labels map[string]string) (v1.Image, error) {
	trees, workingDir := []tree{{programPath: {program, 0o755}}}, "/"
	if !r.project.HasGo() {
		content, err := r.content()
		if err != nil {
			return nil, err
		}
		trees, workingDir = append(trees, content), projectDir
	}
	if v.base == nil {
		trees = slices.Insert(trees, 0, system())
	} else {
		digest, err := v.base.Digest()
		if err != nil {
			return nil, err
		}
		labels[ociPrefix+"base.digest"] = digest.String()
	}
	annotations := maps.Clone(labels)
	for key, value := range v.config.Config.Labels {
		if _, own := labels[key]; !own && !strings.HasPrefix(key, ociPrefix) { // those describe the base
			labels[key] = value
		}
	}
	config := v.config
	config.OS, config.Architecture, config.Variant = v.platform.OS, v.platform.Architecture, v.platform.Variant
	config.Config.User, config.Config.Entrypoint, config.Config.WorkingDir, config.Config.Labels = user+":"+user, []string{"/" + programPath}, workingDir, labels
	image, err := assemble(v.base, config, trees...)
	if err != nil {
		return nil, err
	}
	return mutate.Annotations(image, annotations).(v1.Image), nil
}

// system is what a program expects of an image that has no base. The roots are Mozilla's, as settle was
// built with them, and so do not depend on the machine. A PEM file cannot say that one is only partly trusted.
func system() tree {
	var roots bytes.Buffer
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}))
		}
	}
	return tree{
		"etc/ssl/certs/ca-certificates.crt": {text: roots.Bytes()},
		"etc/passwd":                        {text: []byte("nonroot:x:" + user + ":" + user + "::/tmp:/sbin/nologin\n")},
		"etc/group":                         {text: []byte("nonroot:x:" + user + ":\n")},
		"tmp/":                              {mode: 0o1777},
	}
}

// creationTime is never the clock's, which would give each build another digest.
func creationTime() (time.Time, error) {
	text := os.Getenv("SOURCE_DATE_EPOCH")
	seconds, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 36)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH is %q, and must be seconds since 1970", text)
	}
	return time.Unix(int64(seconds), 0).UTC(), nil
}

func (r *Release) labels(ctx context.Context, created time.Time) map[string]string {
	describe := exec.CommandContext(ctx, "git", "describe", "--always", "--abbrev=64", "--exclude=*", "--dirty")
	describe.Dir = r.project.Dir
	revision, _ := describe.Output() // a project need not be in git
	labels := map[string]string{
		ociPrefix + "title": r.project.Name, ociPrefix + "description": r.description(), ociPrefix + "vendor": r.project.Domain,
		ociPrefix + "version": cmp.Or(r.version, r.image.tag), ociPrefix + "revision": strings.TrimSpace(string(revision)),
		ociPrefix + "created": created.Format(time.RFC3339),
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}
