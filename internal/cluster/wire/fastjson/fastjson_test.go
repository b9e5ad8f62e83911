package fastjson

import (
	"encoding/json"
	"math/rand"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/randfill"
)

// Package wire compares odd and malformed input with apimachinery's decoder, and fuzzes that.
// Declining everything would pass those tests, and fails this one.
func TestWhatServersWriteIsNotDeclined(t *testing.T) {
	random := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), serializer.NewCodecFactory(runtime.NewScheme())).NilChance(0.3).NumElements(0, 2).
		Funcs(func(value *intstr.IntOrString, c randfill.Continue) { *value = intstr.FromInt32(c.Int31()) })
	for range 20 {
		for _, object := range []any{&corev1.Pod{}, &corev1.Secret{}, &corev1.Node{}, &appsv1.StatefulSet{}} {
			random.Fill(object)
			data, err := json.Marshal(object)
			if err != nil {
				t.Fatal(err)
			}
			for _, goType := range []reflect.Type{reflect.TypeOf(object).Elem(), reflect.TypeFor[any]()} {
				got, want := reflect.New(goType).Interface(), reflect.New(goType).Interface()
				if ok, err := Decode(append(data, '\n'), got), utiljson.Unmarshal(data, want); !ok || err != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("%s\n got %+v, %t\nwant %+v, %v", data, got, ok, want, err)
				}
			}
		}
	}
}

func TestATypeMayContainItselfToALimitedDepth(t *testing.T) {
	type tree struct{ Branches []tree }
	for levels, want := range map[int]bool{maxDepth / 2: true, 1_000_000: false} {
		data := []byte(strings.Repeat(`{"Branches":[`, levels) + strings.Repeat(`]}`, levels))
		for _, into := range []any{new(tree), new(any), new(struct{})} {
			if got := Decode(data, into); got != want {
				t.Errorf("%d levels into %T: got %t", levels, into, got)
			}
		}
	}
}

func TestEveryByteAnywhereInAStringIsReadOrDeclined(t *testing.T) {
	for b := range 256 {
		for at := range 19 {
			data := []byte(`{"A":"` + strings.Repeat("!", 19) + `"}`)
			data[len(`{"A":"`)+at] = byte(b)
			var got, want struct{ A string }
			ok, err := Decode(data, &got), utiljson.Unmarshal(data, &want)
			if ok != (err == nil && b < 0x80) || ok && got != want {
				t.Fatalf("%q: got %q, %t, want %q, %v", data, got, ok, want, err)
			}
		}
	}
}

func TestNamesThatBeginAlikeAreToldApart(t *testing.T) {
	type alike struct{ A, Abcde, Abcdef, Abcdefg, Abcdefgh, Abcdefgi, Éa int }
	for _, name := range strings.Fields(`A a Ab Abcde Abcdef Abcdefg Abcdefgh Abcdefgi Abcdefgj Abcdefghi Éa \u0041bcdef A\":`) {
		for _, rest := range []string{`}`, `,"":2,"padding":3}`} {
			data := []byte(`{"` + name + `":1` + rest)
			var got, want alike
			if ok, err := Decode(data, &got), utiljson.Unmarshal(data, &want); !ok || err != nil || got != want {
				t.Errorf("%s: got %+v, %t, want %+v, %v", data, got, ok, want, err)
			}
			for cut := range data {
				if Decode(data[:cut:cut], new(alike)) {
					t.Errorf("%s was accepted", data[:cut])
				}
			}
		}
	}
}
