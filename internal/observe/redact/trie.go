package redact

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// longest is how much of a value is kept, so that a walk over many Secrets does not
	// hold them all. A longer value is known by its start and its length.
	longest = 256
	// telling is how much of a value's start gives it away, though the rest was cut off.
	telling = 16
)

// A trie is a set of values. Unlike an Aho-Corasick automaton, it takes a new one without being rebuilt.
type trie struct {
	root node
	size int
}

type node struct {
	label    string
	children []*node // sorted by the first byte of their labels, which differ
	length   int     // of the longest value that is known by the path to here; zero if none is
}

func (n *node) child(first byte) (at int, found bool) {
	return slices.BinarySearchFunc(n.children, first, func(c *node, first byte) int { return cmp.Compare(c.label[0], first) })
}

func (t *trie) insert(value string) {
	if len(value) < shortest || slices.Contains([]string{"true", "false", "null"}, value) {
		return
	}
	n := &t.root
	for rest := value[:min(len(value), longest)]; rest != ""; rest = rest[len(n.label):] {
		at, found := n.child(rest[0])
		if !found {
			n.children = slices.Insert(n.children, at, &node{label: strings.Clone(rest)})
			t.size += overhead + len(rest)
		}
		n = n.children[at]
		if same := commonPrefix(n.label, rest); same < len(n.label) {
			*n = node{label: n.label[:same], children: []*node{{n.label[same:], n.children, n.length}}}
			t.size += overhead
		}
	}
	n.length = max(n.length, len(value))
}

// match returns how much of the start of text is a value, or a telling start of one.
func (t *trie) match(text string) (length int) {
	depth := 0
	for n := &t.root; depth < len(text); {
		at, found := n.child(text[depth])
		if !found {
			break
		}
		n = n.children[at]
		same := commonPrefix(n.label, text[depth:])
		if depth += same; same < len(n.label) {
			break
		}
		length = max(length, n.length)
	}
	if depth >= telling {
		length = max(length, depth)
	}
	return min(length, len(text))
}

func commonPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
