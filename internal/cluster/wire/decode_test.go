package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/rand"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/resource"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/randfill"
)

var decodedPodKind = corev1.SchemeGroupVersion.WithKind("Pod")

func apiFiller(source rand.Source) *randfill.Filler {
	return fuzzer.FuzzerFor(metafuzzer.Funcs, source, serializer.NewCodecFactory(runtime.NewScheme())).NilChance(0.3).NumElements(0, 3).
		Funcs(func(value *intstr.IntOrString, c randfill.Continue) { *value = intstr.FromInt32(c.Int31()) })
}

// oddities has the fields on which JSON decoders tend to disagree.
type oddities struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	*Promoted
	hiddenType

	Untagged string
	Skipped  string                `json:"-"`
	Small    int8                  `json:"small"`
	Float    float32               `json:"float"`
	Quoted   int                   `json:"quoted,string"`
	Pointer  *bool                 `json:"pointer,omitempty"`
	Bytes    []byte                `json:"bytes"`
	Array    [2]int                `json:"array"`
	Slice    []struct{ A, B int }  `json:"slice"`
	ByNumber map[int]string        `json:"byNumber"`
	Any      any                   `json:"any"`
	Loose    map[string]any        `json:"loose"`
	Time     *metav1.Time          `json:"time"`
	Duration time.Duration         `json:"duration"`
	Quantity resource.Quantity     `json:"quantity"`
	Port     intstr.IntOrString    `json:"port"`
	Raw      runtime.RawExtension  `json:"raw"`
	Named    struct{ Inner int }   `json:",inline"`
	Both     struct{ Nested int }  `json:"both,inline"`
	Opaque   struct{ hidden bool } `json:"opaque"`

	Unsigned uint16              `json:"unsigned"`
	Number   json.Number         `json:"number"`
	Address  netip.Addr          `json:"address"`
	Strings  map[string]string   `json:"strings"`
	Limits   corev1.ResourceList `json:"limits"`
	Pointers map[string]*[]int   `json:"pointers"`
	Created  metav1.Time         `json:"created"`
	Self     *oddities           `json:"self"`
	Tied     struct {
		Promoted
		Rival
	} `json:"tied"`
	Unnamed struct{ metav1.Duration } `json:"unnamed"`
}

type (
	Promoted struct {
		Inner    int
		Untagged string // the outer one hides it
	}
	Rival      struct{ Inner int }
	hiddenType struct{ Nested int }
)

func (o *oddities) DeepCopyObject() runtime.Object { return nil }

// agreeWithAPIMachinery decodes JSON both ways, into a fresh object from blank and into unstructured.
func agreeWithAPIMachinery(t *testing.T, data []byte, blank func() runtime.Object) {
	t.Helper()
	var content map[string]any
	contentErr := utiljson.Unmarshal(data, &content)
	typed := blank()
	typedErr := utiljson.Unmarshal(data, typed)
	for _, c := range []struct {
		got, want runtime.Object
		fails     bool
	}{
		{blank(), typed, typedErr != nil},
		{&unstructured.Unstructured{}, &unstructured.Unstructured{Object: content}, contentErr != nil || content == nil},
	} {
		c.want.GetObjectKind().SetGroupVersionKind(decodedPodKind)
		reused := bytes.Clone(data)
		err := Object{JSON, reused}.Decode(decodedPodKind, c.got)
		clear(reused)
		if (err != nil) != c.fails || err == nil && !reflect.DeepEqual(c.got, c.want) {
			t.Fatalf("%s\n got %#v, %v\nwant %#v, failure %t", data, c.got, err, c.want, c.fails)
		}
	}
}

func TestRandomPodsDecodeAsWithAPIMachinery(t *testing.T) {
	filler := apiFiller(rand.NewSource(1))
	for range 50 {
		var pod, got, want corev1.Pod
		filler.Fill(&pod)
		objects := everyEncodingOf(t, &pod)
		agreeWithAPIMachinery(t, objects[1].Data, func() runtime.Object { return &corev1.Pod{} })

		protobuf := objects[0]
		if err := cmp.Or(want.Unmarshal(bytes.Clone(protobuf.Data)), protobuf.Decode(decodedPodKind, &got)); err != nil {
			t.Fatal(err)
		}
		clear(protobuf.Data)
		if want.SetGroupVersionKind(decodedPodKind); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	}
}

func TestEveryValueInEveryFieldDecodesAsWithAPIMachinery(t *testing.T) {
	fields := strings.Fields(`metadata Metadata Untagged untagged Skipped - small float quoted pointer bytes array slice byNumber
		any loose time duration quantity port raw Named Inner both Nested opaque unknown
		unsigned number address strings limits pointers created self tied unnamed \u0073mall`)
	values := strings.Fields(`null true 0 -0 1 1.0 1e2 300 9223372036854775808 1e999 "" "1" "1.5Gi" "aGk=" "aG\nk=" "null" "\ud800"
		"2024-02-29T12:00:00+01:00" [] [1] [1,2,3] [null] [{"A":1,"b":2}] [{"B":3}] {} {"1":"a","1":"b"} {"a":[1,1.5,{"b":null}]}
		{"Inner":1,"Nested":2} {"name":"a","Name":"b","creationTimestamp":null} [1,] {"a"} 01
		-1 - 1. 1e "::1" "1s" "é\u00e9\"" "\x" {"a":"1Gi","b":null} {"a":[1]} {"small":1} nul truee`)
	blank := func() runtime.Object { return &oddities{} }
	for _, field := range fields {
		for i, value := range values {
			member := `"` + field + `":`
			agreeWithAPIMachinery(t, []byte("{"+member+value+"}"), blank)
			agreeWithAPIMachinery(t, []byte("{"+member+values[(i+1)%len(values)]+","+member+value+"}"), blank)
		}
	}
}

func FuzzDecodeJSON(f *testing.F) {
	f.Add([]byte(`{"metadata":{"name":"a"},"any":[1,2.5,"x"],"loose":{"a":{}},"time":"2024-02-29T12:00:00Z","quoted":"1","slice":[{"A":1}]}`))
	f.Add([]byte(`{"bytes":"aGk=","array":[1],"byNumber":{"1":"a"},"raw":{"a":1},"port":"http","quantity":"1Gi","float":0.1,"pointer":true}`))
	f.Add([]byte(`{"self":{"Inner":1,"Nested":2,"unsigned":7},"strings":{"a":"\"é\n"},"limits":{"cpu":"1"},"pointers":{"a":[1]},"x":[{"y":-1.5e+3}]}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, data []byte) {
		agreeWithAPIMachinery(t, data, func() runtime.Object { return &oddities{} })
	})
}

func TestDecodingErrorsSayWhereButNotWhat(t *testing.T) {
	for data, where := range map[string]string{
		`{"small":31337}`:       "/small",
		`{"time":"31337"}`:      "/time",
		`{"quantity":"31337?"}`: "/quantity",
		`{"any":31337e999}`:     "/any",
		`{"any":31337x}`:        "at byte 12",
	} {
		err := Object{JSON, []byte(data)}.Decode(decodedPodKind, &oddities{})
		if err == nil || !strings.Contains(err.Error(), where) || strings.Contains(err.Error(), "31337") {
			t.Errorf("%s: got %v, want %q and no value", data, err, where)
		}
	}
}

// A keeper breaks the contract of UnmarshalJSON, as some users' types do.
type keeper struct{ raw []byte }

func (k *keeper) UnmarshalJSON(raw []byte) error { k.raw = raw; return nil }

func TestATypeThatKeepsItsJSONDoesNotShareTheBuffer(t *testing.T) {
	for _, text := range []string{`{"kept":"mine"}`, `{"kept":"mine","slow":"127.0.0.1"}`} {
		var into struct {
			Kept keeper     `json:"kept"`
			Slow netip.Addr `json:"slow"` // which the fast decoder declines
		}
		data := []byte(text)
		err := unmarshalJSON(data, &into)
		if clear(data); err != nil || string(into.Kept.raw) != `"mine"` {
			t.Errorf("%s: got %q, %v", text, into.Kept.raw, err)
		}
	}
}
