package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/settle-k8s/settle/internal/dev/controlplane"
)

func TestApply(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	plane, err := controlplane.Start(t.Context(), controlplane.Options{Bare: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := plane.Stop(); err != nil {
			t.Error(err)
		}
	})
	crd, err := os.ReadFile("testdata/widgets.yaml")
	if err != nil {
		t.Fatal(err)
	}
	apply := func(t *testing.T, text string) error { return Apply(t.Context(), plane.Config(), parse(t, text)) }
	const (
		widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: w\n"
		pod    = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - {name: a, image: a}\n  - name: b\n    image: b\n"
	)

	t.Run("in any order, and again as kubectl saves it", func(t *testing.T) {
		widgets := dynamic.NewForConfigOrDie(plane.Config()).Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"})
		for size, saved := range []string{"", "  uid: other\n  resourceVersion: '1'\n  managedFields: [{manager: m}]\n"} {
			text := fmt.Sprintf("%s  namespace: shop\n%sspec: {size: %d}\n---\napiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n---\n%s", widget, saved, size+1, crd)
			if err := apply(t, text); err != nil {
				t.Fatal(err)
			}
			got, err := widgets.Namespace("shop").Get(t.Context(), "w", metav1.GetOptions{})
			if err != nil || got.Object["spec"].(map[string]any)["size"] != int64(size+1) {
				t.Fatalf("got %v, %v; want size %d", got, err, size+1)
			}
		}
	})

	t.Run("with characters that YAML has to escape", func(t *testing.T) {
		if err := apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: text}, data: {a: "a\Nb\x7f"}}`); err != nil {
			t.Fatal(err)
		}
		configMaps := dynamic.NewForConfigOrDie(plane.Config()).Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"})
		got, err := configMaps.Namespace("default").Get(t.Context(), "text", metav1.GetOptions{})
		if err != nil || got.Object["data"].(map[string]any)["a"] != "a\u0085b\x7f" {
			t.Fatalf("got %q, %v", got, err)
		}
	})

	for name, test := range map[string]struct {
		text string
		line int
		want string
	}{
		"invalid value":      {widget + "spec:\n  size: 0\n", 6, `Widget "w"`},
		"invalid in list":    {pod + "    imagePullPolicy: Sometimes\n", 9, "Sometimes"},
		"unknown field":      {pod + "    colour: red\n", 9, "colour"},
		"wrong type":         {head + "data:\n  a: b\n  app.port: 80\n", 7, "expected string"},
		"invalid key":        {head + "data:\n  a: b\n  c d: e\n", 7, "c d"},
		"unknown metadata":   {widget + "  remarks: checked\n", 5, "remarks"},
		"number as text":     {widget + "spec:\n  size: '3'\n", 6, "size"},
		"kind in lower case": {"apiVersion: v1\nkind: configmap\nmetadata: {name: g}\n", 2, "no such kind"},
		"bad quantity":       {pod + "    resources: {limits: {cpu: lots}}\n", 1, "quantities"},
		"unknown kind":       {"apiVersion: v1\nkind: Gadget\nmetadata: {name: g}\n", 2, "no such kind"},
		"no namespace":       {head + "  namespace: nowhere\n", 5, `"nowhere" not found`},
		"clashing CRD":       {strings.ReplaceAll(string(crd), "widgets", "gizmos"), 8, "clash"},
	} {
		t.Run(name, func(t *testing.T) {
			err := apply(t, string(crd)+"---\n"+test.text)
			prefix := fmt.Sprintf("f.yaml:%d: ", strings.Count(string(crd), "\n")+1+test.line)
			if err == nil || !strings.HasPrefix(err.Error(), prefix) || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %s… %s", err, prefix, test.want)
			}
		})
	}
}
