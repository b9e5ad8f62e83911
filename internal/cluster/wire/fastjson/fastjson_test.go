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

func TestEverySpecialByteEndsAPlainPrefix(t *testing.T) {
	for b := range 256 {
		for at := range 19 {
			text, want := []byte(strings.Repeat("!", 19)), 19
			if text[at] = byte(b); b < ' ' || b >= 0x80 || b == '"' || b == '\\' {
				want = at
			}
			if got := plainPrefix(text); got != want {
				t.Fatalf("%q: got %d, want %d", text, got, want)
			}
		}
	}
}
