package build

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/roles"
	"github.com/settle-k8s/settle/internal/cli/scaffold"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/test/harness"
)

// charted is a project with no Go in it, whose charts are a directory and an archive. Its options name a settle that is quick to compile.
func charted(t *testing.T) (*Release, ImageOptions) {
	dir, checkout := t.TempDir(), t.TempDir()
	writeFile(t, checkout, "go.mod", "module "+scaffold.Module+"\n\ngo 1.26.0\n")
	writeFile(t, checkout, "cmd/settle/main.go", "package main\n\nfunc main() { println(\"a tiny settle\") }\n")
	for name, text := range map[string]string{
		"operator/watches.yaml":             `[{group: example.com, version: v1, kind: Shop, chart: ../charts/shop}, {group: example.com, version: v1, kind: Stall, chart: shop-1.0.0.tgz}]`,
		"charts/shop/Chart.yaml":            "{apiVersion: v2, name: shop, version: 1.0.0}",
		"charts/shop/.helmignore":           "private.txt",
		"charts/shop/private.txt":           "not for the image",
		"charts/shop/templates/config.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}",
		"settle.kubeconfig":                 "not for the image",
	} {
		writeFile(t, dir, name, text)
	}
	run(t, "helm", "package", filepath.Join(dir, "charts/shop"), "--destination", filepath.Join(dir, "operator"))
	p := project.New(dir, "shop", "example.com")
	p.Watches = "operator/watches.yaml"
	return releaseOf(t, p, exampleImage), ImageOptions{Output: t.TempDir(), Settle: func() (scaffold.Origin, error) { return scaffold.Origin{Dir: checkout}, nil }}
}

func TestAnImageOfChartsHoldsSettleAndWhatItRuns(t *testing.T) {
	t.Parallel()
	r, opts := charted(t)
	must(buildImage(t, r, opts))(t)
	image := must(openBase(t.Context(), opts.Output))(t)[0]
	files, root := contents(t, image), t.TempDir()
	if !strings.Contains(files[programPath], "a tiny settle") {
		t.Error("the program is not settle")
	}
	for name, text := range files {
		if text == "not for the image" {
			t.Errorf("it holds %s", name)
		} else if text != "" {
			writeFile(t, root, name, text)
		}
	}
	harness.Must(t, os.RemoveAll(r.project.Dir))
	harness.Must(t, harness.Equal("the Deployment's first arguments", strings.Join(r.unscopedArgs()[:3], " "), "run --name=shop --watches-file=operator/watches.yaml"))
	entries := must(watches.Read(filepath.Join(root, must(image.ConfigFile())(t).Config.WorkingDir, r.project.Watches), generate.WatchTypes(roles.DefaultOptions())...))(t)
	harness.Must(t, harness.Equal("entries", len(entries), 2))

	if !slices.ContainsFunc(render(t, chartOf(t, r), "blue", "ops", ""), func(o manifest.Object) bool { return o.GetName() == "shops.example.com" }) {
		t.Error("the chart lacks a CRD")
	}
	must(r.Bundle(BundleOptions{Channels: []string{"stable"}}))(t)
}

func TestContentThatRunsAProgramNeedsABaseThatHasIt(t *testing.T) {
	t.Parallel()
	r, opts := charted(t)
	r.parts.Contents[0].Programs = []string{"ansible-playbook"}
	on := func(base v1.Image) error {
		opts.Base = t.TempDir()
		harness.Must(t, writeLayout(opts.Base, "1", base))
		_, err := buildImage(t, r, opts)
		return err
	}
	_, err := buildImage(t, r, opts)
	harness.Fails(t, err, "ansible-playbook", "--base")
	harness.Fails(t, on(baseImage(t, tree{"opt/ansible-playbook": {}})), "ansible-playbook", "not on the base's PATH")
	harness.Must(t, on(baseImage(t, tree{"usr/bin/ansible-playbook": {}})))
}
