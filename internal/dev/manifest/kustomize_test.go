package manifest

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWhatIsForKustomizeIsLeftOutOfADirectory(t *testing.T) {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"config/crd/kustomization.yaml":              "resources: [bases/widgets.yaml]\n#patches:\n#- path: patches/webhook_in_widgets.yaml\n",
		"config/crd/kustomizeconfig.yaml":            "nameReference:\n- kind: Service\n",
		"config/crd/bases/widgets.yaml":              "crd",
		"config/crd/patches/webhook_in_widgets.yaml": "partial",
		"config/default/kustomization.yaml":          "resources: [os_patch.yaml]\npatches: [{path: ./limits.yaml}]\nconfigurations: [names.yaml]\n",
		"config/default/limits.yaml":                 "partial",
		"config/default/names.yaml":                  "namespace: []\n",
		"config/default/manager_metrics_patch.yaml":  "- {op: add, path: /spec, value: 1}\n",
		"config/default/os_patch.yaml":               "listed",
		"config/default/service.yaml":                "unlisted",
		"config/samples/patches/os_patch.yaml":       "plain",
	} {
		if !strings.Contains(text, "\n") {
			text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + text + "}}"
		}
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	for path, want := range map[string][]string{
		"config/crd":                 {"crd"},
		".":                          {"crd", "listed", "unlisted", "plain"},
		"config/default/limits.yaml": {"partial"},
	} {
		objects, err := ReadFS(files, path)
		var got []string
		for _, o := range objects {
			got = append(got, o.GetName())
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q and %v, want %q", path, got, err, want)
		}
	}
}
