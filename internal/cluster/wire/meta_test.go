package wire

import (
	"cmp"
	"encoding/json"
	"math/rand"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func metaOfDecoded(from *metav1.ObjectMeta) Meta {
	m := Meta{
		Namespace: from.Namespace, Name: from.Name, UID: from.UID, ResourceVersion: from.ResourceVersion,
		Generation: from.Generation, Terminating: from.DeletionTimestamp != nil,
	}
	for key, value := range from.Labels {
		m.Labels = append(m.Labels, Label{key, value})
	}
	slices.SortFunc(m.Labels, func(a, b Label) int { return cmp.Compare(a.Key, b.Key) })
	for _, owner := range from.OwnerReferences {
		m.Owners = append(m.Owners, owner.UID)
	}
	return m
}

// everyEncodingOf returns a Pod as protobuf, as compact JSON and as indented JSON.
func everyEncodingOf(t testing.TB, pod *corev1.Pod) []Object {
	t.Helper()
	protobuf, protobufErr := pod.Marshal()
	compact, compactErr := json.Marshal(pod)
	indented, indentedErr := json.MarshalIndent(pod, " ", "\t")
	if err := cmp.Or(protobufErr, compactErr, indentedErr); err != nil {
		t.Fatal(err)
	}
	return []Object{{Protobuf, protobuf}, {JSON, compact}, {JSON, indented}}
}

func TestMetaAgreesWithDecoding(t *testing.T) {
	filler := apiFiller(rand.NewSource(1))
	for i := range 200 {
		var pod corev1.Pod
		filler.Fill(&pod.ObjectMeta)
		pod.Name += `"\{[`
		if pod.DeletionTimestamp = nil; i%2 == 0 {
			pod.DeletionTimestamp = new(metav1.Unix(int64(i+1), 0))
		}
		for _, object := range everyEncodingOf(t, &pod) {
			got, err := object.Meta()
			if want := metaOfDecoded(&pod.ObjectMeta); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%v: got %+v, %v\nwant %+v", object.Encoding, got, err, want)
			}
		}
	}
}

func TestMetadataOnlyDropsTheBodyAndItsCopy(t *testing.T) {
	for _, others := range []map[string]string{{}, {"a": "1", "z": `"}`}} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Hostname: "hunter2"}}
		pod.Name, pod.Annotations = "a", others
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubectl"}}
		want := pod.ObjectMeta.DeepCopy()
		pod.Annotations[lastApplied] = `{"spec":{"hostname":"hunter2"}}`
		for _, object := range everyEncodingOf(t, pod) {
			cut, err := object.MetadataOnly()
			var got metav1.PartialObjectMetadata
			if err := cmp.Or(err, cut.Decode(decodedPodKind, &got)); err != nil {
				t.Fatal(err)
			}
			if strings.Contains(string(cut.Data), "hunter2") || !equality.Semantic.DeepEqual(&got.ObjectMeta, want) {
				t.Errorf("%v: got %q", object.Encoding, cut.Data)
			}
		}
	}
}

func TestMalformedMetadataIsAnError(t *testing.T) {
	for _, object := range []Object{
		{JSON, nil},
		{JSON, []byte(`{"metadata":{"name":"a"`)},
		{JSON, []byte(`{"metadata":{"name":"a",}}`)},
		{JSON, []byte(`{"metadata":{"generation":"1"}}`)},
		{JSON, []byte(`{"metadata":{"labels":{"a":1}}}`)},
		{JSON, []byte(`{"metadata":{"ownerReferences":{}}}`)},
		{Protobuf, []byte("\x0a\x05\x0a\x01a")},
		{Protobuf, []byte("\x0a\x03\x0a\x05a")},
	} {
		if m, err := object.Meta(); err == nil {
			t.Errorf("%q gave %+v", object.Data, m)
		}
	}
}

func TestDeeperThanCountsBracketsOutsideStrings(t *testing.T) {
	object := Object{JSON, []byte(` {"a":"[[\"[[","b":[[],[{}]]}`)}
	if !object.DeeperThan(3) || object.DeeperThan(4) {
		t.Errorf("%s is not taken to be 4 deep", object.Data)
	}
}

func TestOnlyDecimalVersionsAreOrdered(t *testing.T) {
	for other, want := range map[string]int{"9": 1, "10": 0, "11": -1, "99999999999999999999999": -1} {
		if got, ok := CompareVersions("10", other); got != want || !ok {
			t.Errorf("10 against %s: got %d, %t; want %d", other, got, ok, want)
		}
	}
	for _, other := range []string{"", "0", "09", "-1", "1x"} {
		if got, ok := CompareVersions("10", other); got != 0 || ok {
			t.Errorf("10 against %q: got %d, %t; want no order", other, got, ok)
		}
	}
}

// FuzzMeta checks that no input panics, and that whatever apimachinery can read and write back is
// scanned to the same metadata, before and after MetadataOnly.
func FuzzMeta(f *testing.F) {
	var seed corev1.Pod
	apiFiller(rand.NewSource(1)).Fill(&seed.ObjectMeta)
	for _, object := range everyEncodingOf(f, &seed) {
		f.Add(object.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, object := range []Object{{JSON, data}, {Protobuf, data}} {
			_, _ = object.Meta()
			_, _ = object.MetadataOnly()
			object.DeeperThan(1)
		}
		var pod corev1.Pod
		if utiljson.Unmarshal(data, &pod) != nil || pod.DeletionTimestamp != nil && pod.DeletionTimestamp.IsZero() {
			return
		}
		for _, whole := range everyEncodingOf(t, &pod) {
			cut, cutErr := whole.MetadataOnly()
			for _, object := range []Object{whole, cut} {
				got, err := object.Meta()
				if want := metaOfDecoded(&pod.ObjectMeta); cmp.Or(cutErr, err) != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("%v: got %+v, %v\nwant %+v", object.Encoding, got, cmp.Or(cutErr, err), want)
				}
			}
		}
	})
}
