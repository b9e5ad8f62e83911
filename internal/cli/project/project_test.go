package project

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func open(t *testing.T, settings string) (*Project, error) {
	t.Helper()
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(dir, File), []byte(settings), 0o600), os.Mkdir(filepath.Join(dir, "api"), 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Join(dir, "api"))
	return Find()
}

func TestSettingsAreReadAsTheyAreWritten(t *testing.T) {
	for settings, want := range map[string]Project{
		"format: 1\nname: shop\ndomain: a.b\n":                                  {Name: "shop", Domain: "a.b", Namespace: "shop-system", Image: "shop:latest"},
		"\ufeff---\r\nformat: '1'\r\nname: no\r\ndomain: a.b\r\nnamespace: 010": {Name: "no", Domain: "a.b", Namespace: "010", Image: "no:latest"},
		`{"format": 1, "name": "s", "domain": "a.b", "image": "t/s:1.10"}`:      {Name: "s", Domain: "a.b", Namespace: "s-system", Image: "t/s:1.10"},
		"format: 1\nname: &n s\ndomain: a.b\nnamespace: *n\nimage:\n":           {Name: "s", Domain: "a.b", Namespace: "s", Image: "s:latest"},
		"format: 1\nname: s\ndomain: a.b\nnamespaces: [no, 010]\n":              {Name: "s", Domain: "a.b", Namespace: "s-system", Image: "s:latest", Namespaces: []string{"no", "010"}},
	} {
		got, err := open(t, settings)
		if err != nil {
			t.Errorf("%q: %v", settings, err)
		} else if want.Dir = got.Dir; !reflect.DeepEqual(*got, want) {
			t.Errorf("%q: got %+v, want %+v", settings, got, want)
		}
	}
}

func TestMistakesAreNamedByLine(t *testing.T) {
	const good = "format: 1\nname: shop\ndomain: a.b\n"
	for settings, want := range map[string]string{
		"":                                   "must be one document",
		good + "---\n" + good:                "must be one document",
		"format: 2\nnewer: [x]\n":            `settle.yaml:1: format is "2"`,
		good + "imgae: x\n":                  `settle.yaml:4: there is no setting "imgae"`,
		good + "name: other\n":               `settle.yaml:4: "name" is set twice`,
		good + "image: [x]\n":                "settle.yaml:4: image must be one value",
		good + "monitoring: maybe\n":         "settle.yaml:4: monitoring must be true or false",
		good + "image: a b\n":                `settle.yaml:4: the image "a b"`,
		good + "namespace: A\n":              `settle.yaml:4: the namespace "A"`,
		good + "namespaces: a,b\n":           "settle.yaml:4: namespaces must be a list",
		good + "namespaces: []\n":            "settle.yaml:4: namespaces must be a list",
		good + "namespaces: [a, a]\n":        `settle.yaml:4: "a" in namespaces`,
		good + "namespaces: ['a,b']\n":       `settle.yaml:4: "a,b" in namespaces`,
		"format: 1\nname: shop\n":            `the domain ""`,
		"format: 1\ndomain: a.b\nname: Shop": `settle.yaml:3: the name "Shop"`,
	} {
		if _, err := open(t, settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", settings, err, want)
		}
	}
}
