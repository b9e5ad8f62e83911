package api

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTheirAdaptersLinkControllerRuntimeAndHelm(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.ImportPath}} {{join .Deps \" \"}}", module+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	adapters := map[string][]string{"sigs.k8s.io/controller-runtime": {"ctrlcache", "ctrlclient"}, "helm.sh/": {"helm"}}
	found := 0
	for line := range strings.Lines(string(out)) {
		pkg, deps, _ := strings.Cut(line, " ")
		if pkg != module && (path.Dir(pkg) != module || path.Base(pkg) == "bench") { // an operator can import only these
			continue
		}
		for library, allowed := range adapters {
			switch links := strings.Contains(" "+deps, " "+library); {
			case links && slices.Contains(allowed, path.Base(pkg)):
				found++
			case links:
				t.Errorf("%s links %s, which only %v may", pkg, library, allowed)
			}
		}
	}
	if found < 2 {
		t.Errorf("the adapters' own imports were not found in:\n%s", out)
	}
}
