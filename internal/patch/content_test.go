package patch

import (
	"encoding/json"
	"net"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
)

// A level is an integer that is encoded as a word.
type level int

func (l level) MarshalJSON() ([]byte, error) { return json.Marshal(strings.Repeat("i", int(l))) }

func (l *level) UnmarshalJSON(data []byte) error {
	*l = level(strings.Count(string(data), "i"))
	return nil
}

type encoded struct {
	metav1.TypeMeta `json:",inline"`
	Address         net.IP         `json:"address,omitempty"`
	Level           level          `json:"level,omitempty"`
	Serial          int64          `json:"serial,string,omitempty"`
	Ports           map[int]string `json:"ports,omitempty"`
	Large           int64          `json:"large,omitempty"`
}

func (e *encoded) DeepCopyObject() runtime.Object { return e }

func TestContentAndIntoFollowATypesOwnEncoding(t *testing.T) {
	obj := &encoded{Address: net.ParseIP("192.0.2.1"), Level: 3, Serial: 7, Ports: map[int]string{80: "http"}, Large: 1<<62 + 1}
	want := Object{"address": "192.0.2.1", "level": "iii", "serial": "7", "ports": Object{"80": "http"}, "large": int64(1<<62 + 1)}
	if got, err := Content(obj); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Content: got %#v, %v", got, err)
	}
	back := &encoded{Ports: map[int]string{1: "left over"}}
	if err := Into(want, back); err != nil || !reflect.DeepEqual(back, obj) {
		t.Errorf("Into: got %+v, %v", back, err)
	}
}

func TestUnstructuredContentIsNotShared(t *testing.T) {
	spec := Object{"size": 1}
	content, err := Content(&unstructured.Unstructured{Object: Object{"spec": spec}})
	var back unstructured.Unstructured
	if err != nil || Into(content, &back) != nil {
		t.Fatal("it cannot be converted")
	}
	content["spec"].(Object)["size"] = 2
	if spec["size"] != 1 || !reflect.DeepEqual(back.Object, Object{"spec": Object{"size": int64(1)}}) {
		t.Errorf("the original is %v, and the copy %v", spec, back.Object)
	}
}

func TestContentOfEveryBuiltinKindAgreesWithEncodingJSON(t *testing.T) {
	checked := 0
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		obj := reflect.New(goType).Interface().(runtime.Object)
		if !isBuiltin(obj) || strings.HasSuffix(kind.Kind, "List") {
			continue
		}
		filler(1, 0.3).Fill(obj)
		var want Object
		data, err := json.Marshal(obj)
		if err != nil || utiljson.Unmarshal(data, &want) != nil {
			t.Fatalf("%v: %v", kind, err)
		}
		if got, err := Content(obj); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%v: it differs by %v (error: %v)", kind, Diff(want, got), err)
		}
		checked++
	}
	if checked < 100 {
		t.Errorf("only %d kinds were checked", checked)
	}
}

// Stored hashes of intents were made from the upstream converter's result.
func TestContentOfEveryBuiltinKindAgreesWithUpstream(t *testing.T) {
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		for seed := range int64(3) {
			obj := reflect.New(goType).Interface().(runtime.Object)
			if !isBuiltin(obj) || strings.HasSuffix(kind.Kind, "List") {
				continue
			}
			filler(seed, 0.3*float64(seed+1)).Fill(obj)
			want, wantErr := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
			if got, err := Content(obj); err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%v, seed %d: it differs by %v (errors: %v, %v)", kind, seed, Diff(want, got), err, wantErr)
			}
		}
	}
}

func filler(seed int64, nilChance float64) *randfill.Filler {
	return randfill.NewWithSeed(seed).NilChance(nilChance).NumElements(0, 1).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(5000), resource.DecimalSI)
		},
		func(f *metav1.FieldsV1, _ randfill.Continue) { _ = f.UnmarshalJSON([]byte(`{"f:a":{}}`)) },
		func(r *runtime.RawExtension, _ randfill.Continue) { r.Raw = []byte(`{"a":1}`) },
	)
}

func BenchmarkContent(b *testing.B) {
	sts := &appsv1.StatefulSet{}
	sts.Spec.Template.Spec.Containers = []corev1.Container{{
		Name: "db", Image: "db:1", Args: []string{"--port", "5432"}, Ports: []corev1.ContainerPort{{ContainerPort: 5432}},
		Env:       []corev1.EnvVar{{Name: "A", Value: "1"}, {Name: "B", Value: "2"}},
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}},
	}}
	for name, convert := range map[string]func(){
		"settle":   func() { _, _ = Content(sts) },
		"upstream": func() { _, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(sts) },
		"digest":   func() { _, _ = Digest(sts) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				convert()
			}
		})
	}
}
