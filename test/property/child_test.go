package property

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
)

// A child is the test's own way to one object on the real server. Nothing here goes through settle.
type child struct {
	kind
	shape
	ctx     context.Context
	client  dynamic.Interface
	address types.NamespacedName
}

func (c *child) in(version string) dynamic.ResourceInterface {
	return c.client.Resource(c.path().GroupResource().WithVersion(version)).Namespace(c.address.Namespace)
}

// named returns a copy of content that can be sent.
func (c *child) named(version string, content object) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)}
	obj.SetGroupVersionKind(c.GroupKind().WithVersion(version))
	obj.SetNamespace(c.address.Namespace)
	obj.SetName(c.address.Name)
	return obj
}

// get returns nil if there is no child.
func (c *child) get() (*unstructured.Unstructured, error) {
	obj, err := c.in(c.Version).Get(c.ctx, c.address.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}

// tryCreate returns what a create of content would store, under another name.
func (c *child) tryCreate(content object) (fields, error) {
	obj := c.named(c.Version, content)
	obj.SetName(c.address.Name + "-fresh")
	back := slices.Clone(c.twins)
	slices.Reverse(back)
	stored, err := c.in(c.Version).Create(c.ctx, replaced(obj, c.twins), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return fields{}, err
	}
	return c.fieldsOf(replaced(stored, back).Object), nil
}

func replaced(obj *unstructured.Unstructured, pairs []string) *unstructured.Unstructured {
	if len(pairs) == 0 {
		return obj
	}
	result := &unstructured.Unstructured{}
	if err := json.Unmarshal([]byte(strings.NewReplacer(pairs...).Replace(encode(obj.Object))), &result.Object); err != nil {
		panic(err)
	}
	return result
}

// tryUpdate returns what an update of the child to content would store.
func (c *child) tryUpdate(live *unstructured.Unstructured, content object) (fields, error) {
	obj := c.named(c.Version, content)
	obj.SetResourceVersion(live.GetResourceVersion())
	stored, err := c.in(c.Version).Update(c.ctx, obj, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fields{}, err
	}
	return c.fieldsOf(stored.Object), nil
}

// isRefusal tells the server's verdict on an object from a request that failed.
func isRefusal(err error) bool { return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) }

func (c *child) fieldsOf(obj object) fields { return c.flatten(contentOf(obj)) }

// contentOf returns what an intent can speak of: no status, and none of the server's or settle's bookkeeping.
func contentOf(obj object) object {
	content, metadata := maps.Clone(obj), object{}
	for _, name := range []string{"labels", "annotations"} {
		entries := object{}
		if all, _, _ := unstructured.NestedFieldNoCopy(obj, "metadata", name); all != nil {
			maps.Copy(entries, all.(object))
		}
		maps.DeleteFunc(entries, func(key string, _ any) bool {
			return strings.Contains(key, "settle-k8s.github.io/") || key == "deprecated.daemonset.template.generation"
		})
		metadata[name] = entries
	}
	content["metadata"] = metadata
	if texts, ok := content["stringData"].(object); ok {
		old, _ := content["data"].(object)
		data := object{}
		maps.Copy(data, old)
		for key, text := range texts {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text.(string)))
		}
		content["data"] = data
	}
	for _, name := range []string{"apiVersion", "kind", "status", "stringData"} {
		delete(content, name)
	}
	return content
}
