package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"
)

// Nothing can stop a Go template from outside, and Helm's engine does not show what one has
// written so far. So each template is printed again with calls to a guard: at each turn of a
// loop, around each named template, and on each result. Every action stays on its line.
const (
	guardPrefix = "settle"
	callTurn    = guardPrefix + "Turn"  // takes the size of a loop's text
	callEnter   = guardPrefix + "Enter" // takes the size of a template's text, and whether it is foreign
	callLeave   = guardPrefix + "Leave"
	callMade    = guardPrefix + "Made"  // passes on the result of a function
	callShown   = guardPrefix + "Shown" // passes on a value that is about to be printed
	callText    = guardPrefix + "Text"  // instruments the text that tpl is given
)

// An origin is where the text of a template comes from.
type origin uint8

const (
	inFile      origin = iota
	ownText            // tpl was given a file or a default value of the chart
	foreignText        // tpl was given anything else, which a tenant may have written
)

type printer struct {
	strings.Builder
	source string
	origin origin
	at     parse.Pos // how much of source has been counted
	behind int       // the lines of that which have not been printed
	err    error
}

// instrument returns a template that gives the same output as source.
func instrument(source string, from origin) (string, error) {
	const root = "tpl text"
	tree, trees := parse.New(root), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(source, "", "", trees); err != nil {
		return "", err
	}
	delete(trees, root)
	defined := slices.SortedFunc(maps.Values(trees), func(a, b *parse.Tree) int { return cmp.Compare(a.Root.Pos, b.Root.Pos) })

	p := &printer{source: source, origin: from}
	if from != inFile {
		p.action(0, "%s %d %t", callEnter, textSize(tree.Root), from == foreignText)
	}
	for _, node := range tree.Root.Nodes {
		for ; len(defined) > 0 && defined[0].Root.Pos < node.Position(); defined = defined[1:] {
			p.define(defined[0])
		}
		p.node(node)
	}
	for _, t := range defined {
		p.define(t)
	}
	if from != inFile {
		p.action(0, callLeave)
	}
	return p.String(), p.err
}

func (p *printer) write(text string) {
	p.WriteString(text)
	p.behind -= strings.Count(text, "\n")
}

// action prints one on the line of pos. The line breaks that the parser trimmed go inside it.
func (p *printer) action(pos parse.Pos, format string, args ...any) {
	if pos > p.at {
		p.behind += strings.Count(p.source[p.at:pos], "\n")
		p.at = pos
	}
	open := "{{"
	if strings.HasSuffix(p.String(), "{") {
		open = " {{- "
	}
	p.write(open + strings.Repeat("\n", max(p.behind, 0)) + fmt.Sprintf(format, args...) + " }}")
}

func (p *printer) define(t *parse.Tree) {
	p.action(0, "define %q", t.Name)
	if parse.IsEmptyTree(t.Root) { // it must stay empty, or it would replace another of its name
		p.list(t.Root)
	} else {
		p.action(0, "%s %d false", callEnter, textSize(t.Root))
		p.list(t.Root)
		p.action(0, callLeave)
	}
	p.action(0, "end")
}

func (p *printer) list(list *parse.ListNode) {
	for _, node := range list.Nodes {
		p.node(node)
	}
}

func (p *printer) node(node parse.Node) {
	switch n := node.(type) {
	case *parse.TextNode:
		if strings.HasSuffix(p.String(), "{") { // a comment or a definition stood between two texts
			p.action(0, `""`)
		}
		p.write(string(n.Text))
	case *parse.ActionNode:
		if len(n.Pipe.Decl) > 0 {
			p.action(n.Pos, "%s", p.pipe(n.Pipe))
		} else {
			p.action(n.Pos, "%s | %s", p.pipe(n.Pipe), callShown)
		}
	case *parse.IfNode:
		p.branch("if", &n.BranchNode)
	case *parse.WithNode:
		p.branch("with", &n.BranchNode)
	case *parse.RangeNode:
		p.branch("range", &n.BranchNode)
	case *parse.TemplateNode:
		p.action(n.Pos, "template %q %s", n.Name, p.pipe(n.Pipe))
	case *parse.BreakNode:
		p.action(n.Pos, "break")
	case *parse.ContinueNode:
		p.action(n.Pos, "continue")
	default:
		p.err = fmt.Errorf("%s is of a kind that settle does not know", node)
	}
}

func (p *printer) branch(keyword string, n *parse.BranchNode) {
	p.action(n.Pos, "%s %s", keyword, p.pipe(n.Pipe))
	if n.NodeType == parse.NodeRange {
		p.action(0, "%s %d", callTurn, textSize(n.List))
	}
	p.list(n.List)
	if n.ElseList != nil {
		p.action(0, "else")
		p.list(n.ElseList)
	}
	p.action(0, "end")
}

func (p *printer) pipe(pipe *parse.PipeNode) string {
	if pipe == nil {
		return ""
	}
	var variables, commands []string
	for _, variable := range pipe.Decl {
		variables = append(variables, variable.String())
	}
	for _, command := range pipe.Cmds {
		var words []string
		for _, arg := range command.Args {
			words = append(words, p.operand(arg))
		}
		if words[0] == "tpl" && len(words) > 1 {
			words[1] = "(" + callText + " " + words[1] + ")"
		}
		commands = append(commands, strings.Join(words, " "))
		if command.Args[0].Type() == parse.NodeIdentifier {
			commands = append(commands, callMade)
		}
	}
	switch text := strings.Join(commands, " | "); {
	case len(variables) == 0:
		return text
	case pipe.IsAssign:
		return strings.Join(variables, ", ") + " = " + text
	default:
		return strings.Join(variables, ", ") + " := " + text
	}
}

func (p *printer) operand(node parse.Node) string {
	switch n := node.(type) {
	case *parse.PipeNode:
		return "(" + p.pipe(n) + ")"
	case *parse.ChainNode:
		return p.operand(n.Node) + "." + strings.Join(n.Field, ".")
	case *parse.IdentifierNode:
		if p.origin == foreignText && !isForAnybody(n.Ident) {
			p.err = fmt.Errorf("a template in a value may not call %s; only the chart's own may", n.Ident)
		}
	}
	return node.String()
}

// isForAnybody is false for the guard's functions, and for those that change a dict and so can make it contain itself.
func isForAnybody(function string) bool {
	return !strings.HasPrefix(function, guardPrefix) &&
		!slices.Contains([]string{"set", "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite"}, function)
}

// textSize is the most literal text that one run through list can print, the turns of its loops aside.
func textSize(list *parse.ListNode) (size int) {
	if list == nil {
		return 0
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			size += len(n.Text)
		case *parse.IfNode:
			size += max(textSize(n.List), textSize(n.ElseList))
		case *parse.WithNode:
			size += max(textSize(n.List), textSize(n.ElseList))
		case *parse.RangeNode:
			size += textSize(n.ElseList)
		}
	}
	return size
}
