package roles

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/cli/watches"
)

// Needs grants the kinds that the project's tasks and templates spell out. It runs none of them.
func (e *entry) Needs(context.Context, []*unstructured.Unstructured) (watches.Needs, error) {
	needs := watches.Needs{Spec: apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}, Memory: defaultRuns * runMemory}
	grant := func(group, resource string, verbs ...string) {
		rule := rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
		if !slices.ContainsFunc(needs.Rules, func(other rbacv1.PolicyRule) bool { return reflect.DeepEqual(rule, other) }) {
			needs.Rules = append(needs.Rules, rule)
		}
	}
	grant(e.kind.Group, project.Plural(e.kind.Kind)+"/status", "get", "update")
	files, err := e.files()
	if err != nil {
		return needs, err
	}
	needs.Image = watches.ImageNeeds{Files: files, Programs: []string{program}}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		// A collection has tasks for much that the project never does.
		if strings.HasPrefix(name, "collections/") || !slices.Contains([]string{".yml", ".yaml", ".j2"}, filepath.Ext(name)) {
			continue
		}
		text, err := os.ReadFile(files[name])
		if err != nil {
			return needs, err
		}
		if strings.Contains(string(text), "k8s_event") {
			grant("", "events", "create", "get", "patch")
		}
		for _, use := range usesIn(string(text)) {
			if use.readOnly {
				grant(use.kind.Group, resourceOf(use.kind), "get", "list", "watch")
			} else if use.kind != e.kind {
				grant(use.kind.Group, resourceOf(use.kind), "create", "delete", "get", "list", "patch", "update", "watch")
			}
		}
	}
	return needs, nil
}

func resourceOf(kind schema.GroupVersionKind) string {
	if scheme.Scheme.Recognizes(kind) {
		plural, _ := meta.UnsafeGuessKindToResource(kind) // which is right for those that are built in
		return plural.Resource
	}
	return project.Plural(kind.Kind)
}

type use struct {
	kind     schema.GroupVersionKind
	readOnly bool
}

var (
	keyLine = regexp.MustCompile(`^(\s*(?:- +)?)([\w.]+):\s*["']?([\w./-]*)["']?\s*(?:#.*)?$`)
	lookups = regexp.MustCompile(`(?:lookup|query|q)\(\s*["'](?:[\w.]+\.)?k8s["'][^)]*`)
	keyword = regexp.MustCompile(`(kind|api_version)\s*=\s*["']([\w./-]+)["']`)
)

// usesIn finds the objects in text that may be a template, and so goes by indentation.
// A kind counts at the top of a document, or where a module takes one, and so not in a reference.
func usesIn(text string) (uses []use) {
	type block struct {
		indent                int
		parent, kind, version string
	}
	stack, lastKey := []block{{indent: -1}}, ""
	closeTo := func(indent int) {
		for ; len(stack) > 1 && stack[len(stack)-1].indent > indent; stack = stack[:len(stack)-1] {
			b := stack[len(stack)-1]
			module := b.parent[strings.LastIndex(b.parent, ".")+1:]
			if b.version == "" && (module == "k8s" || module == "k8s_info") {
				b.version = "v1"
			}
			if b.kind != "" && b.version != "" && slices.Contains([]string{"", "k8s", "k8s_info", "k8s_json_patch", "definition", "resource_definition"}, module) {
				uses = append(uses, use{schema.FromAPIVersionAndKind(b.version, b.kind), module == "k8s_info"})
			}
		}
	}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "---") {
			closeTo(-1)
			lastKey = ""
		}
		m := keyLine.FindStringSubmatch(strings.TrimRight(line, "|>-\r\n"))
		if m == nil {
			continue
		}
		indent, parent := len(m[1]), lastKey
		if closeTo(indent); strings.Contains(m[1], "-") && stack[len(stack)-1].indent == indent { // the next item of a list
			parent = stack[len(stack)-1].parent
			closeTo(indent - 1)
		}
		if stack[len(stack)-1].indent < indent {
			stack = append(stack, block{indent: indent, parent: parent})
		}
		switch lastKey = m[2]; lastKey {
		case "kind":
			stack[len(stack)-1].kind = m[3]
		case "apiVersion", "api_version":
			stack[len(stack)-1].version = m[3]
		}
	}
	closeTo(-1)
	for _, lookup := range lookups.FindAllString(text, -1) {
		args := map[string]string{"api_version": "v1"}
		for _, m := range keyword.FindAllStringSubmatch(lookup, -1) {
			args[m[1]] = m[2]
		}
		if args["kind"] != "" {
			uses = append(uses, use{schema.FromAPIVersionAndKind(args["api_version"], args["kind"]), true})
		}
	}
	return uses
}
