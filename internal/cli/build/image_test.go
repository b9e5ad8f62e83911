package build

import (
	"archive/tar"
	"crypto/x509"
	"debug/elf"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/settle-k8s/settle/test/harness"
)

const (
	thisPlatform = "linux/" + runtime.GOARCH
	credentials  = "builder:example"
)

// startRegistry returns the address of one that wants credentials, and a function that logs in to it.
func startRegistry(t *testing.T) (address string, login func()) {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != credentials {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	address, dir := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	writeFile(t, dir, "config.json", "{}")
	return address, func() {
		writeFile(t, dir, "config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte(credentials))))
	}
}

func buildImage(t *testing.T, r *Release, opts ImageOptions) (name string, err error) {
	if opts.Progress = io.Discard; opts.Platforms == nil {
		opts.Platforms = []string{thisPlatform}
	}
	return r.BuildImage(t.Context(), opts)
}

func contents(t *testing.T, image v1.Image) map[string]string {
	flat := mutate.Extract(image)
	defer flat.Close()
	all := map[string]string{}
	for archive := tar.NewReader(flat); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return all
		}
		harness.Must(t, err)
		all[header.Name] = string(must(io.ReadAll(archive))(t))
	}
}

func TestAPushedImageReadsBack(t *testing.T) {
	address, login := startRegistry(t)
	r := tiny(t, address+"/team/tiny:v1.2.0")
	_, err := buildImage(t, r, ImageOptions{Push: true})
	harness.Fails(t, err, "log in to "+address)

	login()
	opts := ImageOptions{Platforms: []string{"linux/arm64", "linux/amd64"}, Push: true, Labels: map[string]string{ociPrefix + "licenses": "MIT"}}
	pushed := must(buildImage(t, r, opts))(t)
	_, digest, _ := strings.Cut(pushed, "@")
	source, copied := "docker://"+r.image.String(), t.TempDir()
	harness.Must(t, harness.Says(run(t, "skopeo", "inspect", "--tls-verify=false", "--creds", credentials, "--override-os=linux", "--override-arch=arm64", source),
		digest, `"Architecture": "arm64"`, `image.title": "tiny"`, `image.version": "1.2.0"`, `image.licenses": "MIT"`))
	run(t, "skopeo", "--insecure-policy", "copy", "--all", "--src-tls-verify=false", "--src-creds", credentials, source, "oci:"+copied+":copy")

	images := must(openBase(t.Context(), copied))(t)
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		image, config, err := baseFor(images, v1.Platform{OS: "linux", Architecture: architecture})
		harness.Must(t, err)
		files := contents(t, image)
		program := must(elf.NewFile(strings.NewReader(files[strings.TrimPrefix(config.Config.Entrypoint[0], "/")])))(t)
		if program.Machine != machine || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("the program for %s is for %s, or is not static", architecture, program.Machine)
		}
		if roots := files["etc/ssl/certs/ca-certificates.crt"]; strings.Count(roots, "BEGIN") < 50 || !x509.NewCertPool().AppendCertsFromPEM([]byte(roots)) {
			t.Error("the image lacks CA roots")
		}
		harness.Must(t, harness.Equal("the user", config.Config.User, "65532:65532"))
	}

	// Another checkout, at another time, with the platforms in another order.
	slices.Reverse(opts.Platforms)
	opts.Push, opts.Output = false, t.TempDir()
	harness.Must(t, harness.Equal("the second build", must(buildImage(t, tiny(t, r.image.String()), opts))(t), pushed))
	harness.Must(t, harness.Says(run(t, "skopeo", "inspect", "--override-os=linux", "oci:"+opts.Output+":v1.2.0"), digest))

	bundle := must(r.Bundle(BundleOptions{Channels: []string{"stable"}}))(t)
	harness.Must(t, harness.Says(must(bundle.Push(t.Context()))(t), "/team/tiny-bundle:v1.2.0@sha256:"))
	harness.Must(t, harness.Says(run(t, "skopeo", "inspect", "--tls-verify=false", "--creds", credentials, "docker://"+address+"/team/tiny-bundle:v1.2.0"), "registry+v1"))
}

// baseImage has what a base may have and an operator's image must not keep.
func baseImage(t *testing.T, content tree) v1.Image {
	return must(assemble(nil, v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{
		User: "root", Cmd: []string{"sh"}, Env: []string{"PATH=/usr/bin"}, Labels: map[string]string{"team": "base", ociPrefix + "source": "base"},
	}}, content))(t)
}

func TestABaseIsALayoutOrAReference(t *testing.T) {
	address, login := startRegistry(t)
	login()
	base, dir := baseImage(t, tree{"usr/bin/tool": {text: []byte("tool")}}), t.TempDir()
	harness.Must(t, writeLayout(dir, "1", base))
	run(t, "skopeo", "--insecure-policy", "copy", "--format=v2s2", "--dest-tls-verify=false", "--dest-creds", credentials, "oci:"+dir, "docker://"+address+"/base:1")

	r := tiny(t, address+"/tiny:1")
	for _, base := range []string{dir, address + "/base:1"} {
		must(buildImage(t, r, ImageOptions{Base: base, Push: true}))(t)
		image := must(remote.Image(must(r.image.pushable())(t), remoteOptions(t.Context())...))(t)
		if files := contents(t, image); files["usr/bin/tool"] != "tool" || files[programPath] == "" {
			t.Errorf("on %s, it lacks the base's file or the program", base)
		}
		c := must(image.ConfigFile())(t).Config
		if c.User != "65532:65532" || c.Cmd != nil || !slices.Contains(c.Env, "PATH=/usr/bin") || c.Labels["team"] != "base" || c.Labels[ociPrefix+"source"] != "" {
			t.Errorf("on %s, the configuration is %+v", base, c)
		}
		harness.Must(t, harness.Equal("the base layer's type", must(image.Manifest())(t).Layers[0].MediaType, types.OCILayer))
		_, err := buildImage(t, r, ImageOptions{Base: base, Platforms: []string{"linux/s390x"}, Push: true})
		harness.Fails(t, err, "no image for linux/s390x", thisPlatform)
	}
}

func TestMistakesInABuildAreNamed(t *testing.T) {
	t.Parallel()
	r, output := tiny(t, ""), filepath.Join(t.TempDir(), "image")
	for want, opts := range map[string]ImageOptions{
		`"darwin/arm64" must be Linux`: {Platforms: []string{"darwin/arm64"}},
		"at least one platform":        {Platforms: []string{}},
		"not the directory of an OCI":  {Base: t.TempDir()},
	} {
		opts.Output = output
		_, err := buildImage(t, r, opts)
		harness.Fails(t, err, want)
	}
	if _, err := os.Stat(output); err == nil {
		t.Error("something was written")
	}
	harness.Fails(t, r.WriteChart(output), "--version")
	for _, bare := range []string{"tiny:latest", "team/tiny", "./base", "../bases/debian", "/bases/debian", "dist/base"} {
		if _, ok := remoteReference(bare); ok {
			t.Errorf("%s is taken to name a registry", bare)
		}
	}
	for _, opts := range []Options{{Image: "Team/Tiny"}, {Image: "https://example.com/tiny"}, {Image: "tiny:"}, {Version: "1.2"}, {Version: "1.2.3+4"}} {
		_, err := New(r.project, r.parts, opts)
		harness.Fails(t, err, "must look like")
	}
}
