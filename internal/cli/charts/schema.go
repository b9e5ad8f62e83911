package charts

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type props = apiextensionsv1.JSONSchemaProps

// maxSchemaDepth ends a schema that refers to itself.
const maxSchemaDepth = 12

// specSchema says as much of a chart's values as a CRD can. It never has the server drop a
// field, since templates read values that no file lists. It requires none and defaults none,
// since the chart's own values do that. The chart's schema is checked in full at each render.
func specSchema(c *chart.Chart) props {
	spec := ofValue("", c.Values)
	var root map[string]any
	if json.Unmarshal(c.Schema, &root) == nil {
		spec = ofSchema(root, root, 0)
	}
	spec.Type, spec.Nullable, spec.Enum, spec.XPreserveUnknownFields = "object", false, nil, new(true)
	return spec
}

// anything is nullable, like each schema here, because a null removes a default.
func anything() props { return props{Nullable: true, XPreserveUnknownFields: new(true)} }

// ofValue infers a schema from a default value.
func ofValue(key string, value any) props {
	p := anything()
	switch value := value.(type) {
	case map[string]any:
		p.Type = "object"
		for key, inner := range value {
			if p.Properties == nil {
				p.Properties = map[string]props{}
			}
			p.Properties[key] = ofValue(key, inner)
		}
	case []any:
		return props{Type: "array", Nullable: true, Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(anything())}}
	case bool:
		return props{Type: "boolean", Nullable: true}
	case string:
		if value != "" && !takesEither(key) { // an empty string is how charts write "unset", for any type
			return props{Type: "string", Nullable: true}
		}
	case float64:
		if !takesEither(key) && value == math.Trunc(value) && value != 0 && value != 1 {
			return props{Type: "integer", Nullable: true}
		} else if !takesEither(key) { // 0 and 1 may be the ends of a ratio
			return props{Type: "number", Nullable: true}
		}
	}
	return p
}

// takesEither reports whether Kubernetes takes both a number and text for a field of this name.
func takesEither(key string) bool {
	return slices.Contains([]string{"cpu", "memory", "storage", "size", "tag", "port", "targetPort", "maxSurge", "maxUnavailable", "minAvailable"}, key)
}

// ofSchema keeps the parts of a JSON schema that a CRD has too.
func ofSchema(root, schema map[string]any, depth int) props {
	p := anything()
	p.Description, _ = schema["description"].(string)
	if depth > maxSchemaDepth {
		return p
	}
	if ref, ok := schema["$ref"].(string); ok {
		target := ofSchema(root, resolve(root, ref), depth+1)
		if p.Description != "" {
			target.Description = p.Description
		}
		return target
	}
	switch p.Type = typeOf(schema); p.Type {
	case "object":
		properties, _ := schema["properties"].(map[string]any)
		for key, inner := range properties {
			if p.Properties == nil {
				p.Properties = map[string]props{}
			}
			inner, _ := inner.(map[string]any)
			p.Properties[key] = ofSchema(root, inner, depth+1)
		}
	case "array":
		items, _ := schema["items"].(map[string]any)
		p.XPreserveUnknownFields, p.Items = nil, &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(ofSchema(root, items, depth+1))}
	case "string", "integer", "number", "boolean":
		p.XPreserveUnknownFields = nil
		constrain(&p, schema)
	default:
		p.Type = ""
	}
	return p
}

// typeOf returns "" unless the schema has one type beside null.
func typeOf(schema map[string]any) string {
	name, _ := schema["type"].(string)
	names, _ := schema["type"].([]any)
	if names = slices.DeleteFunc(slices.Clone(names), func(name any) bool { return name == "null" }); len(names) == 1 {
		name, _ = names[0].(string)
	}
	if schema["type"] == nil && schema["properties"] != nil {
		return "object"
	}
	return name
}

func constrain(p *props, schema map[string]any) {
	if minimum, ok := schema["minimum"].(float64); ok && (p.Type == "number" || minimum == math.Trunc(minimum)) {
		p.Minimum = &minimum
	}
	if maximum, ok := schema["maximum"].(float64); ok && (p.Type == "number" || maximum == math.Trunc(maximum)) {
		p.Maximum = &maximum
	}
	pattern, _ := schema["pattern"].(string)
	if _, err := regexp.Compile(pattern); err == nil {
		p.Pattern = pattern
	}
	choices, _ := schema["enum"].([]any)
	for _, choice := range choices {
		text, _ := json.Marshal(choice) // it was JSON before
		p.Enum = append(p.Enum, apiextensionsv1.JSON{Raw: text})
	}
}

// resolve returns nil for any reference but a pointer into root.
func resolve(root map[string]any, ref string) map[string]any {
	path, ok := strings.CutPrefix(ref, "#/")
	if !ok {
		return nil
	}
	for step := range strings.SplitSeq(path, "/") {
		root, _ = root[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)].(map[string]any)
	}
	return root
}
