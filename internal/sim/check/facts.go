package check

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/observe/redact"
)

// A fact is one value in an object or in an outside system.
type fact struct {
	object  string // "Secret default/db"
	path    string // "data.password"
	value   string
	secret  bool
	outside bool
}

// A state is all the facts of a run at one moment.
type state []fact

func (f fact) shown() string {
	if f.secret {
		return redact.Mask
	}
	return strconv.Quote(f.value)
}

// namePath is the fact that every object has.
const namePath = "metadata.name"

func (f fact) kind() string {
	kind, _, _ := strings.Cut(f.object, " ")
	return kind
}

var brackets = regexp.MustCompile(`\[[^]]*\]`)

// field returns the path as [Ignored] has it.
func (f fact) field() string { return brackets.ReplaceAllString(f.path, "") }

// Ignored names fields that may differ and change freely.
type Ignored struct {
	Kind  string   // or the name of some outside state
	Paths []string // none: all of it
}

// bookkeeping changes along with any other field, or with each run of a playbook.
var bookkeeping = []string{"apiVersion", "kind", "metadata.managedFields", "metadata.resourceVersion", "metadata.generation", "status.conditions.ansibleResult"}

// allocated holds, by kind, what the cluster hands out or counts in order of arrival.
var allocated = map[string][]string{
	"Service":    {"spec.clusterIP", "spec.clusterIPs", "spec.ports.nodePort", "spec.healthCheckNodePort"},
	"Pod":        {"spec.nodeName"},
	"Deployment": {"metadata.annotations.deployment.kubernetes.io/revision"},
}

// sets holds, by kind, the lists outside status and metadata whose order means nothing.
var sets = map[string][]string{
	"Service":            {"spec.ports", "spec.externalIPs", "spec.loadBalancerSourceRanges"},
	"Endpoints":          {"subsets"},
	"EndpointSlice":      {"endpoints", "ports"},
	"NetworkPolicy":      {"spec.ingress", "spec.egress", "spec.policyTypes"},
	"Role":               {"rules"},
	"ClusterRole":        {"rules"},
	"RoleBinding":        {"subjects"},
	"ClusterRoleBinding": {"subjects"},
}

// A flattener turns one object, or the state of one outside system, into facts.
type flattener struct {
	object string
	skip   []string // paths without their brackets
	sets   []string
	// portable makes the facts fit to compare with another run's. Lists lose their
	// order where it is one of arrival, and times and generations their values.
	portable   bool
	outside    bool
	secret     bool
	generation int64

	facts []fact
}

// skipping returns the ignored paths of a kind, in which "" stands for all.
func skipping(ignored []Ignored, kind string) (paths []string) {
	for _, ig := range ignored {
		if ig.Kind == kind && len(ig.Paths) == 0 {
			return []string{""}
		} else if ig.Kind == kind {
			paths = append(paths, ig.Paths...)
		}
	}
	return paths
}

func isSecret(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind().GroupKind() == schema.GroupKind{Kind: "Secret"}
}

func objectFacts(at ref, obj *unstructured.Unstructured, portable bool, skip ...string) []fact {
	if obj == nil {
		return nil
	}
	f := flattener{object: at.String(), skip: slices.Concat(skip, bookkeeping), portable: portable, secret: isSecret(obj), generation: obj.GetGeneration()}
	if portable {
		f.skip, f.sets = append(f.skip, allocated[at.Kind]...), sets[at.Kind]
	}
	if portable && f.secret && obj.Object["type"] == "helm.sh/release.v1" { // it has times in it, compressed; its labels say how it stands
		f.skip = append(f.skip, "data.release")
	}
	f.walk("", "", obj.Object)
	return f.facts
}

// outsideFacts takes a value as encoding/json decodes it.
func outsideFacts(name string, value any, skip []string) []fact {
	f := flattener{object: name, skip: skip, portable: true, outside: true}
	f.walk("", "", value)
	return f.facts
}

func (f *flattener) walk(path, bare string, value any) {
	if slices.Contains(f.skip, bare) {
		return
	}
	switch value := value.(type) {
	case nil:
		f.addEmpty(path)
	case map[string]any:
		if len(value) == 0 {
			f.addEmpty(path)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			f.walk(strings.TrimPrefix(path+"."+key, "."), strings.TrimPrefix(bare+"."+key, "."), value[key])
		}
	case []any:
		if len(value) == 0 {
			f.addEmpty(path)
		}
		unordered := f.portable && (f.outside || strings.HasPrefix(path, "status.") || strings.HasPrefix(path, "metadata.") ||
			slices.ContainsFunc(f.sets, func(set string) bool { return strings.HasPrefix(bare, set) }))
		for i, item := range value {
			index := strconv.Itoa(i)
			if unordered {
				index = labelOf(item)
			}
			f.walk(path+"["+index+"]", bare, item)
		}
	default:
		f.add(path, fmt.Sprint(value))
	}
}

// addEmpty keeps the members of a set that is written as a map.
func (f *flattener) addEmpty(path string) {
	if f.outside && path != "" {
		f.add(path, "")
	}
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d)?`)

func (f *flattener) add(path, value string) {
	isData := f.secret && strings.HasPrefix(path, "data.")
	if isData {
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
			value = string(decoded)
		}
	}
	switch {
	case !f.portable:
	case f.sets != nil && strings.HasPrefix(path, "metadata.annotations.intent.settle-k8s.github.io/"):
		value = "(hash)" // of the lists in their order
	case strings.HasSuffix(path, ".observedGeneration") && value == strconv.FormatInt(f.generation, 10):
		value = "(current)"
	case strings.HasSuffix(path, ".observedGeneration"):
		value = "(out of date)"
	case strings.Count(value, ":") >= 2:
		value = timestamp.ReplaceAllString(value, "(time)")
	}
	// kubectl keeps a copy of the data in an annotation.
	f.facts = append(f.facts, fact{f.object, path, value, isData || f.secret && strings.HasPrefix(path, "metadata.annotations."), f.outside})
}

// labelOf tells an item of a list from the others, if it has a field for that.
func labelOf(item any) string {
	fields, _ := item.(map[string]any)
	kind, _ := fields["type"].(string)
	name, _ := fields["name"].(string)
	return cmp.Or(name, kind)
}
