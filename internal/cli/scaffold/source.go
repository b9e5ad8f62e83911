package scaffold

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/tools/go/ast/astutil"
)

// A slot is a comment in a user's file above which lines are added. The names are stored in projects.
type slot struct{ name, place string }

func partsSlot() slot   { return slot{"parts", "in the list of parts that main passes to run"} }
func schemesSlot() slot { return slot{"schemes", "after the last call of an AddToScheme"} }
func kindsSlot() slot   { return slot{"kinds", "before the end of AddToScheme"} }

// insert adds a line to a Go file, which keeps its line ends. The line may be
// there already, left from a file that was removed in order to get a new one.
func (p *Plan) insert(name string, at slot, line string) {
	p.change(name, func(text []byte) ([]byte, error) {
		if regexp.MustCompile(`(?m)^[ \t]*` + regexp.QuoteMeta(line)).Match(text) {
			return text, nil
		}
		found := regexp.MustCompile(`(?m)^([ \t]*)// *\+settle:insert:` + at.name + `[ \t]*(\r?\n)`).FindSubmatchIndex(text)
		if found == nil {
			return nil, fmt.Errorf(`it lacks the line "// +settle:insert:%s"; put that back, %s`, at.name, at.place)
		}
		return slices.Concat(text[:found[3]], []byte(line), text[found[4]:found[5]], text[found[0]:]), nil
	})
}

// addImport makes a Go file import a package, and returns the name that it has there.
func (p *Plan) addImport(name, alias, importPath string) string {
	p.change(name, func(text []byte) ([]byte, error) {
		positions := token.NewFileSet()
		parsed, err := parser.ParseFile(positions, name, text, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		taken := map[string]bool{}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
			as := path.Base(imported)
			if spec.Name != nil {
				as = spec.Name.Name
			}
			if taken[as] = true; imported == importPath {
				alias = as
				return text, nil
			}
		}
		for taken[alias] {
			alias = "my" + alias
		}
		astutil.AddNamedImport(positions, parsed, alias, importPath)
		var out bytes.Buffer
		err = format.Node(&out, positions, parsed)
		if bytes.Contains(text, []byte("\r\n")) {
			return bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte("\r\n")), err
		}
		return out.Bytes(), err
	})
	return alias
}

// checkDeclarations refuses a new Go file that declares a name which its package has already.
func (p *Plan) checkDeclarations(name string, text []byte) error {
	dir, others := path.Dir(name), map[string][]byte{}
	entries, _ := os.ReadDir(p.Project.Path(dir)) // it may be new
	for _, entry := range entries {
		if other := path.Join(dir, entry.Name()); path.Ext(other) == ".go" {
			others[other], _ = os.ReadFile(p.Project.Path(other)) // the compiler reports one that cannot be read
		}
	}
	for _, f := range p.files {
		if path.Dir(f.name) == dir && path.Ext(f.name) == ".go" {
			others[f.name] = f.text
		}
	}
	wanted := declarations(text)
	for other, text := range others {
		for _, declared := range declarations(text) {
			if slices.Contains(wanted, declared) {
				return fmt.Errorf("%s already declares %s, so nothing was written; rename it, or choose another kind", other, declared)
			}
		}
	}
	return nil
}

func declarations(text []byte) (names []string) {
	parsed, _ := parser.ParseFile(token.NewFileSet(), "", string(text), parser.SkipObjectResolution) // as much as parses
	for _, declaration := range parsed.Decls {
		switch declaration := declaration.(type) {
		case *ast.FuncDecl:
			if declaration.Recv == nil {
				names = append(names, declaration.Name.Name)
			}
		case *ast.GenDecl:
			for _, spec := range declaration.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					names = append(names, spec.Name.Name)
				case *ast.ValueSpec:
					for _, name := range spec.Names {
						names = append(names, name.Name)
					}
				}
			}
		}
	}
	return names
}
