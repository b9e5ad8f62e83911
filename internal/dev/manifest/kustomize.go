package manifest

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// A kustomization says what the files in and below its directory are for.
type kustomization struct {
	Resources []string `json:"resources"`

	Patches               []patchFile `json:"patches"`
	PatchesJSON6902       []patchFile `json:"patchesJson6902"`
	Replacements          []patchFile `json:"replacements"`
	PatchesStrategicMerge []string    `json:"patchesStrategicMerge"`
	Configurations        []string    `json:"configurations"`
	Transformers          []string    `json:"transformers"`
	Generators            []string    `json:"generators"`
}

type patchFile struct {
	Path string `json:"path"`
}

// kustomizations holds those that a walk has met, by directory.
type kustomizations map[string]kustomization

// enter notes the kustomization of a directory, if it has one.
func (all kustomizations) enter(fsys fs.FS, dir string) {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if data, err := fs.ReadFile(fsys, path.Join(dir, name)); err == nil {
			var k kustomization
			_ = yaml.Unmarshal(data, &k) // it is never applied, so its mistakes are for kustomize to report
			all[dir] = k
		}
	}
}

// instructs reports whether a file is for kustomize to read, and so holds no whole objects.
// Kubebuilder leaves the lines that name such files commented out, so its names for them count too.
func (all kustomizations) instructs(file string) (instructs bool) {
	for dir, k := range all {
		is := func(name string) bool { return path.Join(dir, name) == file }
		if slices.ContainsFunc(k.Resources, is) {
			return false
		}
		relative, isBelow := strings.CutPrefix(file, dir+"/")
		stem := strings.TrimSuffix(relative, path.Ext(relative))
		instructs = instructs ||
			slices.ContainsFunc(slices.Concat(k.PatchesStrategicMerge, k.Configurations, k.Transformers, k.Generators), is) ||
			slices.ContainsFunc(slices.Concat(k.Patches, k.PatchesJSON6902, k.Replacements), func(p patchFile) bool { return is(p.Path) }) ||
			(isBelow || dir == ".") && (strings.HasPrefix(stem, "patches/") || strings.HasSuffix(stem, "_patch"))
	}
	return instructs
}
