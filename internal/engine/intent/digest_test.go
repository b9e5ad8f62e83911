package intent

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/randfill"

	"github.com/settle-k8s/settle/internal/patch"
)

func mustDigest(t *testing.T, value any) uint64 {
	t.Helper()
	digest, err := patch.Digest(value)
	if err != nil {
		t.Fatal(err)
	}
	return digest
}

// places returns each field and item of v that can be set.
func places(v reflect.Value) (found []reflect.Value) {
	if v.CanSet() {
		found = append(found, v)
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			found = append(found, places(v.Elem())...)
		}
	case reflect.Struct:
		for _, f := range v.Fields() {
			found = append(found, places(f)...)
		}
	case reflect.Slice:
		for i := range v.Len() {
			found = append(found, places(v.Index(i))...)
		}
	}
	return found
}

func TestDigestChangesWheneverTheIntentDoes(t *testing.T) {
	kind, changed := appsv1.SchemeGroupVersion.WithKind("StatefulSet"), 0
	for seed := range int64(150) {
		dice := rand.New(rand.NewPCG(uint64(seed), 0))
		filler := randfill.NewWithSeed(seed).NilChance(0.6).NumElements(0, 2).Funcs(
			func(q *resource.Quantity, c randfill.Continue) {
				*q = *resource.NewQuantity(c.Int63n(99), resource.DecimalSI)
			},
			func(*metav1.FieldsV1, randfill.Continue) {},
		)
		before := &appsv1.StatefulSet{}
		filler.Fill(&before.Spec)
		after := before.DeepCopy()
		if mustDigest(t, before) != mustDigest(t, after) {
			t.Fatalf("seed %d: a copy has another digest", seed)
		}
		all := places(reflect.ValueOf(&after.Spec))
		if place := all[dice.IntN(len(all))]; dice.IntN(4) == 0 {
			place.SetZero()
		} else {
			filler.Fill(place.Addr().Interface())
		}
		first, err := New(before, kind, nil)
		second, err2 := New(after, kind, nil)
		if err != nil || err2 != nil || reflect.DeepEqual(first.Object, second.Object) {
			continue
		}
		changed++
		if mustDigest(t, before) == mustDigest(t, after) || mustDigest(t, first.Unstructured) == mustDigest(t, second.Unstructured) {
			t.Errorf("seed %d: the digest misses %v", seed, patch.Diff(first.Object, second.Object))
		}
	}
	if changed < 50 {
		t.Errorf("only %d cases changed the intent", changed)
	}
}

type hidden struct{ Shown int }

type unusual struct {
	hidden
	Address netip.Addr
	Raw     json.RawMessage
	Any     any
	Parent  *unusual `json:"-"`
	private *unusual
}

func TestDigestTellsApartWhatEncodesDifferently(t *testing.T) {
	seen := map[uint64]any{}
	for _, value := range []any{
		corev1.PodSpec{}, corev1.PodSpec{Tolerations: []corev1.Toleration{}}, corev1.PodSpec{Tolerations: []corev1.Toleration{{}}},
		corev1.PodSpec{NodeSelector: map[string]string{}}, corev1.PodSpec{NodeSelector: map[string]string{"a": "b"}}, corev1.PodSpec{NodeSelector: map[string]string{"b": "a"}},
		corev1.PodSpec{HostUsers: new(false)}, corev1.PodSpec{HostUsers: new(true)}, corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{}},
		corev1.ResourceList{"a": resource.MustParse("1"), "b": resource.MustParse("2")}, corev1.ResourceList{"a": resource.MustParse("2"), "b": resource.MustParse("1")},
		unusual{}, unusual{hidden: hidden{1}}, unusual{Address: netip.IPv6Loopback()}, unusual{Address: netip.IPv4Unspecified()}, unusual{Raw: []byte("1")},
		unusual{Any: 0}, unusual{Any: false}, unusual{Any: ""}, unusual{Any: []any{"a", "b"}}, unusual{Any: []any{"ab", ""}}, unusual{Any: []any{[]any{"a"}, "b"}},
		unusual{Any: (*unstructured.Unstructured)(nil)},
	} {
		digest := mustDigest(t, value)
		if other, ok := seen[digest]; ok {
			t.Errorf("%+v and %+v have one digest", value, other)
		}
		seen[digest] = value
	}
}

func TestDigestRefusesACycleThatWouldBeEncoded(t *testing.T) {
	loop := &unusual{}
	loop.Parent, loop.private = loop, loop
	mustDigest(t, loop)
	loop.Any = []any{loop, loop}
	if _, err := patch.Digest(loop); err == nil {
		t.Error("there was no error")
	}
}
