package api

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// A stub is Go source that declares what a package exports, and nothing else.
type stub struct {
	pkg     *types.Package
	sealing map[string]bool   // the unexported methods of its exported interfaces
	imports map[string]string // paths by name
	body    strings.Builder
}

func stubOf(pkg *types.Package) ([]byte, error) {
	s := &stub{pkg: pkg, sealing: map[string]bool{}, imports: map[string]string{}}
	var exported []types.Object
	for _, name := range pkg.Scope().Names() {
		obj := pkg.Scope().Lookup(name)
		if !obj.Exported() {
			continue
		}
		exported = append(exported, obj)
		if methods, ok := obj.Type().Underlying().(*types.Interface); ok {
			for method := range methods.Methods() {
				s.sealing[method.Name()] = !method.Exported()
			}
		}
	}
	for _, obj := range exported {
		s.declare(obj)
	}
	text := "package " + pkg.Name() + "\n\nimport (\n"
	for _, name := range slices.Sorted(maps.Keys(s.imports)) {
		text += fmt.Sprintf("%s %q\n", name, s.imports[name])
	}
	return format.Source([]byte(text + ")\n" + s.body.String()))
}

func (s *stub) line(format string, args ...any) { fmt.Fprintf(&s.body, format+"\n", args...) }

func (s *stub) text(t types.Type) string {
	return types.TypeString(t, func(other *types.Package) string {
		if other == s.pkg {
			return ""
		}
		name := other.Name()
		for dirs := strings.Split(other.Path(), "/"); name == "v1" || s.imports[name] != "" && s.imports[name] != other.Path(); {
			dirs = dirs[:len(dirs)-1]
			name = dirs[len(dirs)-1] + name
		}
		s.imports[name] = other.Path()
		return name
	})
}

func (s *stub) signature(f *types.Func) string {
	if !f.Exported() {
		return f.Name() + "()"
	}
	return f.Name() + strings.TrimPrefix(s.text(f.Signature()), "func")
}

func (s *stub) declare(obj types.Object) {
	s.line("")
	switch obj := obj.(type) {
	case *types.Const:
		s.line("const %s %s = %s", obj.Name(), s.text(obj.Type()), obj.Val().ExactString())
	case *types.Var:
		s.line("var %s %s", obj.Name(), s.text(obj.Type()))
	case *types.Func:
		s.line("func %s {}", s.signature(obj))
	case *types.TypeName:
		named, ok := obj.Type().(*types.Named)
		if !ok {
			s.line("type %s = %s", obj.Name(), s.text(types.Unalias(obj.Type())))
			return
		}
		s.declareType(named)
		methods := slices.SortedFunc(named.Methods(), func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) })
		for _, method := range methods {
			if receiver := s.text(method.Signature().Recv().Type()); method.Exported() {
				s.line("func (%s) %s {}", receiver, s.signature(method))
			} else if s.sealing[method.Name()] { // apidiff does not ask what pointers implement
				s.line("func (%s) %s {}", strings.TrimPrefix(receiver, "*"), s.signature(method))
			}
		}
	}
}

func (s *stub) declareType(named *types.Named) {
	switch t := named.Underlying().(type) {
	case *types.Struct:
		s.line("type %s struct {", s.text(named))
		for field := range t.Fields() {
			if field.Exported() {
				s.line("%s %s", field.Name(), s.text(field.Type()))
			}
		}
		if !types.Comparable(t) {
			s.line("_ func() // it cannot be compared")
		}
		s.line("}")
	case *types.Interface:
		s.line("type %s interface {", s.text(named))
		for embedded := range t.EmbeddedTypes() {
			s.line("%s", s.text(embedded))
		}
		for method := range t.ExplicitMethods() {
			s.line("%s", s.signature(method))
		}
		s.line("}")
	default:
		s.line("type %s %s", s.text(named), s.text(t))
	}
}
