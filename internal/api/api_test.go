package api

import (
	"bytes"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

var update = flag.Bool("update", false, "record compatible changes to the API")

const module = "github.com/settle-k8s/settle"

func TestTheAPIIsAsRecorded(t *testing.T) {
	mode := packages.NeedName | packages.NeedTypes | packages.NeedImports
	public, err := packages.Load(&packages.Config{Context: t.Context(), Mode: mode}, module, module+"/webhook", module+"/settletest", module+"/ctrlcache", module+"/helm", module+"/ctrlclient")
	if err != nil || packages.PrintErrors(public) > 0 {
		t.Fatalf("loading the packages: %v", err)
	}
	known := importer{}
	for _, pkg := range public {
		known.add(pkg.Types)
	}
	for _, pkg := range public {
		file := filepath.Join("record", pkg.Name+".go.txt")
		recorded, readErr := os.ReadFile(file)
		current, err := stubOf(pkg.Types)
		if err != nil {
			t.Fatal(err)
		}
		if bytes.Contains(current, []byte(module+"/internal/")) {
			t.Errorf("%s shows an internal type:\n%s", pkg.Name, current)
		}
		if readErr == nil {
			if broken := known.breaks(t, recorded, current); broken != "" {
				t.Errorf("this breaks programs that use %s:\n%s", pkg.Name, broken)
				continue
			}
		}
		if *update {
			err = os.WriteFile(file, current, 0o644)
		} else if !bytes.Equal(recorded, current) {
			err = fmt.Errorf(`the API of %s has changed, compatibly; if that is meant, run "go test ./internal/api -update"`, pkg.Name)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func TestBreaksAreFound(t *testing.T) {
	const before = "package p; type R interface{ sealed() }; type C struct{ A int }; func (C) sealed(); func F(R)"
	for after, want := range map[string]string{
		strings.Replace(before, "A int", "A, B int", 1):      "",
		strings.Replace(before, "A int", "B int", 1):         "C.A: removed",
		strings.Replace(before, "F(R)", "F(R, int)", 1):      "F: changed",
		strings.Replace(before, "(C) sealed", "(C) open", 1): "no longer implements R",
	} {
		if got := (importer{}).breaks(t, []byte(before), []byte(after)); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", after, got, want)
		}
	}
}

// An importer holds packages by path.
type importer map[string]*types.Package

func (i importer) add(pkg *types.Package) {
	if i[pkg.Path()] == nil {
		i[pkg.Path()] = pkg
		for _, imported := range pkg.Imports() {
			i.add(imported)
		}
	}
}

func (i importer) Import(path string) (*types.Package, error) {
	if i[path] == nil {
		return nil, fmt.Errorf("the API no longer uses %s", path)
	}
	i[path].MarkComplete() // it has all that the API refers to
	return i[path], nil
}

// breaks returns apidiff's incompatible changes between two stubs.
func (i importer) breaks(t *testing.T, before, after []byte) string {
	t.Helper()
	check := func(source []byte) *types.Package {
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, "stub.go", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		pkg, err := (&types.Config{Importer: i, IgnoreFuncBodies: true}).Check("stub", positions, []*ast.File{file}, nil)
		if err != nil {
			t.Fatalf("%v in:\n%s", err, source)
		}
		return pkg
	}
	var text strings.Builder
	if err := apidiff.Changes(check(before), check(after)).TextIncompatible(&text, false); err != nil {
		t.Fatal(err)
	}
	return text.String()
}
