package generate

import (
	"go/ast"
	"slices"
	"strconv"
)

const settlePath = "github.com/settle-k8s/settle"

// usesTargets reports whether file names settle.Target, as a program must that calls Pass.In.
func usesTargets(file *ast.File) (uses bool) {
	at := slices.IndexFunc(file.Imports, func(i *ast.ImportSpec) bool { return i.Path.Value == strconv.Quote(settlePath) })
	if at < 0 {
		return false
	}
	name := "settle"
	if alias := file.Imports[at].Name; alias != nil {
		name = alias.Name
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			from, _ := node.X.(*ast.Ident)
			uses = uses || from != nil && from.Name == name && node.Sel.Name == "Target"
		case *ast.Ident:
			uses = uses || name == "." && node.Name == "Target"
		}
	}
	return uses
}

// grantForTargets adds the witness's rule for children that no marker shows, since they are made with a
// target's rights. The witness is beside the owner, or if that has no namespace, beside the kubeconfig.
func (g grants) grantForTargets() {
	for _, r := range g.roles {
		if g.hasNamespacedOwner(r) || g.allows(target{namespace: r.Namespace, resource: "secrets"}, "get") {
			g.grantWitness(r)
		}
	}
}
