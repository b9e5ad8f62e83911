package redact

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// maxNamesSize is the size at which a set takes no more names from objects, so that a
	// walk over many stays in bounded memory. What it then does not know to be public, it masks.
	maxNamesSize    = 1 << 20
	maxPendingNames = 256
)

// names holds what is public, by its words: the parts between dots and slashes.
type names struct {
	pending []string
	kinds   []schema.GroupVersionKind // those from index spelled on are not in words yet
	spelled int
	words   map[string]struct{}
	size    int
}

// PublicKind spares a kind, its plural and its group from masking.
func (v *Values) PublicKind(kind schema.GroupVersionKind) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !slices.Contains(v.public.kinds, kind) {
		v.public.kinds = append(v.public.kinds, kind)
	}
}

// PublicNames spares names of objects from masking. What could not be one is ignored.
func (v *Values) PublicNames(names ...string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, name := range names {
		if name == strings.ToLower(name) {
			v.public.add(name)
		}
	}
}

// Public spares the name and labels of an object that the server holds.
func (v *Values) Public(obj metav1.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.public.size >= maxNamesSize {
		return
	}
	v.public.add(obj.GetNamespace())
	v.public.add(obj.GetName())
	for key, value := range obj.GetLabels() {
		v.public.add(key)
		v.public.add(value)
	}
}

func (n *names) add(name string) {
	if name == "" {
		return
	}
	n.size += overhead
	if n.pending = append(n.pending, name); len(n.pending) == maxPendingNames {
		n.index()
	}
}

func (n *names) index() {
	n.size -= len(n.pending) * overhead
	for _, kind := range n.kinds[n.spelled:] {
		plural, singular := meta.UnsafeGuessKindToResource(kind)
		n.pending = append(n.pending, kind.Group, kind.Kind, plural.Resource, singular.Resource)
	}
	if n.words == nil {
		n.words = map[string]struct{}{}
	}
	for _, name := range n.pending {
		if _, known := n.words[name]; known || !all(name, isInName) {
			continue
		}
		for run := range runs(name, isWord) {
			if word := name[run.start:run.end]; !n.has(word) {
				n.words[word] = struct{}{}
				n.size += overhead + len(word)
			}
		}
	}
	n.pending, n.spelled = n.pending[:0], len(n.kinds)
}

func (n *names) has(word string) bool {
	_, found := n.words[word]
	return found
}

func isInName(c byte) bool { return isWord(c) || c == '.' || c == '/' }

// isPublic reports whether s lies wholly in public words of text. To mask a value there would only give it away.
func (u union) isPublic(text string, s span) bool {
	const most = validation.DNS1123SubdomainMaxLength
	if s.end-s.start > most || !all(text[s.start:s.end], isInName) {
		return false
	}
	if strings.HasSuffix(text[:s.start], ":") && strings.HasPrefix(text[s.end:], "@") { // there it is a password, whatever else it is
		return false
	}
	for limit := max(0, s.start-most); s.start > limit && isWord(text[s.start-1]); {
		s.start--
	}
	for limit := min(len(text), s.end+most); s.end < limit && isWord(text[s.end]); {
		s.end++
	}
	around, public := text[s.start:s.end], false
	for run := range runs(around, isWord) {
		if public = slices.ContainsFunc(u, func(v *Values) bool { return v.hasName(around[run.start:run.end]) }); !public {
			break
		}
	}
	return public
}

func (v *Values) hasName(word string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.public.index()
	return v.public.has(word)
}
