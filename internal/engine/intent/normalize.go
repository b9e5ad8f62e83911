package intent

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/engine/owner"
	"github.com/settle-k8s/settle/internal/patch"
)

// Invalid returns the error for an intent that cannot work as it is.
func Invalid(format string, args ...any) error {
	return outcome.Declare(outcome.Stalled, "Invalid", format, args...)
}

// cleanMetadata removes what only the server sets, and what is null or empty. It checks
// the rest, since the accessors of an unstructured object take a wrong type for nothing.
func cleanMetadata(content patch.Object) error {
	metadata, _ := content["metadata"].(patch.Object)
	dropNulls(metadata)
	for _, serverSet := range []string{"managedFields", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		delete(metadata, serverSet)
	}
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return isEmpty(value) })
	for _, name := range []string{"name", "namespace"} {
		if err := checkString("metadata."+name, metadata[name]); err != nil {
			return err
		}
	}
	for _, name := range []string{"labels", "annotations"} {
		values, ok := metadata[name].(patch.Object)
		if !ok && metadata[name] != nil {
			return Invalid("metadata.%s is not a map; write it as NAME: VALUE", name)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if err := checkString("metadata."+name+"["+key+"]", values[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkString(path string, value any) error {
	if _, ok := value.(string); !ok && value != nil {
		return Invalid("%s is not a string; in YAML, put its value in quotes", path)
	}
	return nil
}

func dropNulls(value any) {
	eachObject(value, "", func(_ string, fields patch.Object) {
		maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	})
}

// eachObject calls visit with value and each object below it, and the name of the field that holds each.
func eachObject(value any, name string, visit func(name string, fields patch.Object)) {
	switch value := value.(type) {
	case patch.Object:
		visit(name, value)
		for name, inner := range value {
			eachObject(inner, name, visit)
		}
	case []any:
		for _, item := range value {
			eachObject(item, name, visit)
		}
	}
}

// foldStringData moves stringData into data. The server does that only after it
// has recorded who owns what, so a key dropped from stringData would linger.
func foldStringData(secret patch.Object) {
	texts, _ := secret["stringData"].(patch.Object)
	data, _ := secret["data"].(patch.Object)
	for key, value := range texts {
		if text, ok := value.(string); ok {
			put(&data, key, base64.StdEncoding.EncodeToString([]byte(text)))
			secret["data"] = data
			delete(texts, key)
		}
	}
	if texts != nil && len(texts) == 0 {
		delete(secret, "stringData")
	}
}

// normalize spells content in the way that a server-side apply needs, with the same meaning.
func normalize(content patch.Object, kind schema.GroupKind) (err error) {
	dropNulls(content)
	if kind == (schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}) && content["aggregationRule"] != nil && isEmpty(content["rules"]) {
		delete(content, "rules") // which the aggregator fills
	}
	if kind == (schema.GroupKind{Kind: "ServiceAccount"}) {
		dropRepeats(content, "secrets")
	}
	// The server derives policyTypes only once, so egress rules that came later would have no effect.
	if spec, _ := content["spec"].(patch.Object); kind == (schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}) && !isEmpty(spec["egress"]) && isEmpty(spec["policyTypes"]) {
		spec["policyTypes"] = []any{"Ingress", "Egress"}
	}
	eachObject(content, "", func(name string, fields patch.Object) {
		switch {
		case name == "metadata":
			dropRepeats(fields, "finalizers")
			dropRecords(fields)
		case name == "spec" && fields["containers"] != nil:
			normalizePod(fields)
		case name == "containers", name == "initContainers":
			if env, ok := fields["env"].([]any); ok && err == nil {
				fields["env"], err = lastWins(env)
			}
		}
	})
	return err
}

// dropRecords removes the runtime's records from annotations that were copied from
// the owner. In a Pod template, each change to one would restart the Pods.
func dropRecords(metadata patch.Object) {
	annotations, _ := metadata["annotations"].(patch.Object)
	had := len(annotations)
	maps.DeleteFunc(annotations, func(key string, _ any) bool {
		return owner.IsReserved(key) && key != owner.Annotation && !strings.HasPrefix(key, owner.HashPrefix)
	})
	if had > 0 && len(annotations) == 0 {
		delete(metadata, "annotations")
	}
}

func normalizePod(spec patch.Object) {
	dropRepeats(spec, "imagePullSecrets")
	if alias, _ := spec["serviceAccount"].(string); alias != "" && spec["serviceAccountName"] == nil {
		spec["serviceAccountName"] = alias // or the stored name would win over a changed alias
	}
	aliases, _ := spec["hostAliases"].([]any)
	if len(aliases) < 2 {
		return
	}
	first := map[string]patch.Object{}
	spec["hostAliases"] = slices.DeleteFunc(aliases, func(item any) bool {
		alias, _ := item.(patch.Object)
		ip, _ := alias["ip"].(string)
		if first[ip] == nil {
			first[ip] = alias
			return false
		}
		earlier, _ := first[ip]["hostnames"].([]any)
		more, _ := alias["hostnames"].([]any)
		first[ip]["hostnames"] = append(earlier, more...)
		return true
	})
}

// dropRepeats removes the items of a list that repeat an earlier one exactly.
func dropRepeats(fields patch.Object, name string) {
	if items, ok := fields[name].([]any); ok && len(items) > 1 {
		seen := map[string]bool{}
		fields[name] = slices.DeleteFunc(items, func(item any) (repeated bool) {
			text := fmt.Sprint(item)
			repeated, seen[text] = seen[text], true
			return repeated
		})
	}
}

// lastWins keeps the last variable of each name, as a container does. Where $(NAME)
// refers to one that goes, its value is written in.
func lastWins(env []any) ([]any, error) {
	nameOf := func(item any) string {
		fields, _ := item.(patch.Object)
		name, _ := fields["name"].(string)
		return name
	}
	last := map[string]int{}
	for i, item := range env {
		last[nameOf(item)] = i
	}
	if len(last) == len(env) {
		return env, nil
	}
	kept, gone := make([]any, 0, len(last)), map[string]patch.Object{}
	for i, item := range env {
		fields, _ := item.(patch.Object)
		if value, ok := fields["value"].(string); ok {
			var err error
			if fields["value"], err = expand(value, gone); err != nil {
				return env, err
			}
		}
		if name := nameOf(item); last[name] == i || name == "" {
			kept = append(kept, item)
			delete(gone, name)
		} else {
			gone[name] = fields
		}
	}
	return kept, nil
}

// maxExpanded is more than any object can hold, and bounds variables that double each other.
const maxExpanded = 1 << 21

// expand replaces each $(NAME) in value that refers to one of variables. $$ is an escape.
func expand(value string, variables map[string]patch.Object) (string, error) {
	var result strings.Builder
	for {
		before, after, found := strings.Cut(value, "$")
		if result.WriteString(before); !found {
			return result.String(), nil
		}
		if strings.HasPrefix(after, "$") {
			result.WriteString("$$")
			value = after[1:]
			continue
		}
		name, rest, closed := strings.Cut(strings.TrimPrefix(after, "("), ")")
		variable := variables[name]
		if !strings.HasPrefix(after, "(") || !closed || variable == nil {
			result.WriteString("$")
			value = after
			continue
		}
		text, _ := variable["value"].(string)
		if result.WriteString(text); variable["valueFrom"] != nil || result.Len() > maxExpanded {
			return "", Invalid("env has %s twice, and $(%[1]s) refers to the first, which cannot be written in its place; give the first another name", name)
		}
		value = rest
	}
}

// isEmpty reports whether value is null, or a list or an object with nothing in it.
func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case patch.Object:
		return len(value) == 0
	}
	return value == nil
}
