package settletest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/server/hooks"
	"github.com/settle-k8s/settle/webhook"
)

// tripsPerSeed is how many objects go each way.
const tripsPerSeed = 200

// RoundTrip fails the test if a conversion loses anything. It converts random
// objects of each version to the other and back, through JSON as a server does,
// and shows the first that comes back changed. The objects are the same in every
// run; -settletest.seeds adds more.
//
// validHub and validSpoke may be nil. They mend a random object where the schema
// would refuse it, such as a string that has to be a number.
func RoundTrip[Hub, Spoke settle.Object](t testing.TB, c webhook.Conversion[Hub, Spoke], validHub func(Hub), validSpoke func(Spoke)) {
	t.Helper()
	if c.ToHub == nil || c.FromHub == nil {
		t.Fatal("settletest.RoundTrip: the conversion lacks a direction; set both ToHub and FromHub")
	}
	for seed := range int64(max(*seedsFlag, 1) * tripsPerSeed) {
		if err := errors.Join(trip(seed, validHub, c.FromHub, c.ToHub), trip(seed, validSpoke, c.ToHub, c.FromHub)); err != nil {
			t.Fatalf("settletest.RoundTrip: %v", err)
		}
	}
}

func trip[Home, Away settle.Object](seed int64, valid func(Home), there func(Home, Away) error, back func(Away, Home) error) error {
	var start, sent, returned Home
	err := outcome.Recover(func() error {
		start = reflect.New(reflect.TypeFor[Home]().Elem()).Interface().(Home)
		randomObjects(seed).Fill(start)
		if valid != nil {
			valid(start)
		}
		var none schema.GroupVersionKind
		data, err := json.Marshal(start)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &sent); err != nil { // as it is once JSON has had its say
			return err
		}
		for _, step := range []hooks.Step{hooks.NewStep(none, none, there), hooks.NewStep(none, none, back)} {
			if data, err = step(data); err != nil {
				return err
			}
		}
		return json.Unmarshal(data, &returned)
	})
	home, away := reflect.TypeFor[Home](), reflect.TypeFor[Away]()
	if err != nil {
		return fmt.Errorf("a %v does not convert to a %v and back: %w\nIf the schema refuses this object, mend it in validHub or validSpoke:\n%s", home, away, err, indented(start))
	}
	if !equality.Semantic.DeepEqual(sent, returned) {
		return fmt.Errorf("a %v comes back changed from being a %v (- sent, + returned):\n%s", home, away, diff.Diff(sent, returned))
	}
	return nil
}

// randomObjects fills the types that have rules of their own with values that keep them.
func randomObjects(seed int64) *randfill.Filler {
	return randfill.NewWithSeed(seed).NilChance(0.2).NumElements(0, 3).MaxDepth(12).Funcs(
		func(*metav1.TypeMeta, randfill.Continue) {},
		func(m *metav1.ObjectMeta, c randfill.Continue) {
			*m = metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("object-", seed), Generation: c.Int63()}
			c.Fill(&m.Labels)
			c.Fill(&m.Annotations)
		},
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(1<<40), resource.BinarySI)
		},
		func(v *intstr.IntOrString, c randfill.Continue) {
			if *v = intstr.FromInt32(c.Int31()); c.Bool() {
				*v = intstr.FromString(c.String(0))
			}
		},
		func(raw *runtime.RawExtension, c randfill.Continue) {
			raw.Raw = fmt.Appendf(nil, `{"n":%d}`, c.Int31())
		},
		func(raw *apiextensionsv1.JSON, c randfill.Continue) {
			raw.Raw = fmt.Appendf(nil, `{"n":%d}`, c.Int31())
		},
	)
}

func indented(obj runtime.Object) []byte {
	text, _ := json.MarshalIndent(obj, "", "  ") // it is only an aid
	return text
}
