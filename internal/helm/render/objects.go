package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

var sourceComment = regexp.MustCompile(`^# Source: (.+)`)

// Objects parses a manifest as Helm does, with lists replaced by their items.
func Objects(manifest string) (objects []*unstructured.Unstructured, err error) {
	documents := releaseutil.SplitManifests(manifest)
	names := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(names))
	for _, name := range names {
		var content any
		text, err := yaml.YAMLToJSON([]byte(documents[name]))
		if err == nil {
			err = utiljson.Unmarshal(text, &content)
		}
		if err == nil {
			objects, err = appendObjects(objects, content)
		}
		if source := sourceComment.FindStringSubmatch(documents[name]); err != nil && source != nil {
			return nil, fmt.Errorf("in %s: %w", source[1], err)
		} else if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func appendObjects(objects []*unstructured.Unstructured, content any) (_ []*unstructured.Unstructured, err error) {
	if content == nil {
		return objects, nil
	}
	fields, _ := content.(map[string]any)
	obj := &unstructured.Unstructured{Object: fields}
	items, isList := fields["items"].([]any)
	switch {
	case obj.GetAPIVersion() == "" || obj.GetKind() == "":
		return nil, errors.New("an object has no apiVersion or no kind")
	case !isList && obj.GetKind() != "List":
		if cmp.Or(obj.GetName(), obj.GetGenerateName()) == "" {
			return nil, fmt.Errorf("a %s has no metadata.name that is a string", obj.GetKind())
		}
		return append(objects, obj), checkMetadata(obj)
	}
	for _, item := range items {
		if objects, err = appendObjects(objects, item); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// checkMetadata refuses labels and annotations that Unstructured would silently drop.
func checkMetadata(obj *unstructured.Unstructured) error {
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(obj.Object, "metadata", field); err != nil {
			return fmt.Errorf("the %s of %s %s must be a map of strings; quote numbers and booleans", field, obj.GetKind(), obj.GetName())
		}
	}
	return nil
}
