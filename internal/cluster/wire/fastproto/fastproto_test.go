package fastproto

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
)

type marshaler interface{ Marshal() ([]byte, error) }

func newFiller(nilChance float64, most int) *randfill.Filler {
	return fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(nilChance).NumElements(1, most).Funcs(
		func(value *intstr.IntOrString, c randfill.Continue) { *value = intstr.FromInt32(c.Int31()) },
		func(value *runtime.RawExtension, c randfill.Continue) { c.Fill(&value.Raw) })
}

func randomMessage(t testing.TB, filler *randfill.Filler, goType reflect.Type) []byte {
	t.Helper()
	object := reflect.New(goType).Interface()
	filler.Fill(object)
	data, err := object.(marshaler).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// agree decodes data both ways, and expects the same object and the same error.
func agree(t *testing.T, goType reflect.Type, data []byte) {
	t.Helper()
	got, want := reflect.New(goType).Interface().(Message), reflect.New(goType).Interface().(Message)
	reused := bytes.Clone(data)
	err, wantErr := Unmarshal(reused, got), want.Unmarshal(data)
	clear(reused)
	if fmt.Sprint(err) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) {
		t.Fatalf("%v from %x\n got %v, %v\nwant %v, %v", goType, data, got, err, want, wantErr)
	}
}

// With no field left nil, this also shows that every struct tag agrees with the generated code.
func TestEveryBuiltInKindDecodesAsWithItsGeneratedCode(t *testing.T) {
	goTypes := []reflect.Type{reflect.TypeFor[metav1.PartialObjectMetadata]()}
	for _, goType := range scheme.Scheme.AllKnownTypes() {
		list := strings.HasSuffix(goType.Name(), "List") // those are split, and never decoded
		if !list && reflect.PointerTo(goType).Implements(reflect.TypeFor[Message]()) && !slices.Contains(goTypes, goType) {
			goTypes = append(goTypes, goType)
		}
	}
	slices.SortFunc(goTypes, func(a, b reflect.Type) int {
		return cmp.Or(cmp.Compare(a.PkgPath(), b.PkgPath()), cmp.Compare(a.Name(), b.Name()))
	})
	full, sparse := newFiller(0, 1), newFiller(0.4, 3)
	for _, goType := range goTypes {
		for _, filler := range []*randfill.Filler{full, sparse} {
			data := randomMessage(t, filler, goType)
			agree(t, goType, data)
			var d decoder
			if d.message(compiler{}.layoutOf(goType), data, reflect.New(goType).UnsafePointer()); d.failed {
				t.Errorf("%v had to be decoded twice", goType)
			}
		}
	}
}

// disorder repeats, swaps, drops, renumbers and damages records, at any depth.
func disorder(random *rand.Rand, data []byte) []byte {
	var records [][]byte
	for rest := data; len(rest) > 0; {
		_, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			return data
		}
		records, rest = append(records, rest[:size]), rest[size:]
	}
	if len(records) == 0 {
		return protowire.AppendFixed32(protowire.AppendTag(nil, 1, protowire.Fixed32Type), 1)
	}
	i, j := random.Intn(len(records)), random.Intn(len(records))
	number, wireType, tagSize := protowire.ConsumeTag(records[i])
	switch choice := random.Intn(16); {
	case choice == 0:
		records = slices.Insert(records, j, records[i])
	case choice == 1:
		records[i], records[j] = records[j], records[i]
	case choice == 2:
		records[i] = nil
	case choice == 3:
		records[i] = append(protowire.AppendTag(nil, number+protowire.Number(random.Intn(40)), wireType), records[i][tagSize:]...)
	case choice == 4 || wireType != protowire.BytesType:
		records[i] = bytes.Clone(records[i])
		records[i][random.Intn(len(records[i]))] = byte(random.Intn(256))
	default:
		content, _ := protowire.ConsumeBytes(records[i][tagSize:])
		records[i] = protowire.AppendBytes(bytes.Clone(records[i][:tagSize]), disorder(random, content))
	}
	return slices.Concat(records...)
}

func TestOddAndMalformedInputDecodesAsWithTheGeneratedCode(t *testing.T) {
	random, filler := rand.New(rand.NewSource(1)), newFiller(0.5, 2)
	for _, goType := range []reflect.Type{
		reflect.TypeFor[corev1.Pod](), reflect.TypeFor[corev1.Secret](), reflect.TypeFor[corev1.ResourceQuota](), reflect.TypeFor[corev1.PodSecurityContext](),
	} {
		for range 12 {
			data := randomMessage(t, filler, goType)
			for range 20 {
				agree(t, goType, disorder(random, data))
				agree(t, goType, disorder(random, disorder(random, data)))
			}
			agree(t, goType, append(data, randomMessage(t, filler, goType)...))
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	goTypes := []reflect.Type{reflect.TypeFor[corev1.Pod](), reflect.TypeFor[corev1.Container](), reflect.TypeFor[metav1.ObjectMeta]()}
	for _, goType := range goTypes {
		f.Add(randomMessage(f, newFiller(0.3, 1), goType))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, goType := range goTypes {
			agree(t, goType, data)
		}
	})
}

// A foreign type has tags that its decoder does not follow.
type foreign struct {
	Text string `protobuf:"bytes,1,opt,name=text"`
}

func (f *foreign) Unmarshal(data []byte) error {
	f.Text = fmt.Sprintf("%x", data)
	return nil
}

func TestOtherTypesAreLeftToTheirOwnDecoders(t *testing.T) {
	agree(t, reflect.TypeFor[foreign](), []byte("\x0a\x02hi"))
}

func TestAPodTakesFewerAllocationsThanWithTheGeneratedCode(t *testing.T) {
	data := randomMessage(t, newFiller(0, 1), reflect.TypeFor[corev1.Pod]())
	ours := testing.AllocsPerRun(3, func() { _ = Unmarshal(data, new(corev1.Pod)) })
	generated := testing.AllocsPerRun(3, func() { _ = new(corev1.Pod).Unmarshal(data) })
	if ours > generated*3/4 {
		t.Errorf("%v allocations, against %v", ours, generated)
	}
}
