package store

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func TestEveryVersionReadsBackIdentical(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := New(configMaps())
		given := map[*Entry]wire.Object{}
		sizes := rapid.SampledFrom([]int{0, 30, 600, 2100, 9000, 40_000})
		uids := rapid.SampledFrom([]string{"", "a", "{", "\x00", `"`, noise(1, 36), noise(2, 36)}) // JSON escapes some
		for version := range 12 {
			name := rapid.StringMatching("[a-d]").Draw(t, "name")
			text := noise(1, sizes.Draw(t, "shared")) + rapid.String().Draw(t, "text") + noise(version, sizes.Draw(t, "own"))
			encoding := rapid.SampledFrom([]wire.Encoding{wire.JSON, wire.Protobuf}).Draw(t, "encoding")
			object := encode(t, encoding, configMap(name, uids.Draw(t, "uid"), strconv.Itoa(version+1), text))
			reused := wire.Object{Encoding: encoding, Data: bytes.Clone(object.Data)}
			must(t, s.Put(reused))
			clear(reused.Data)
			e, _ := s.Get(keyOf(name))
			given[e] = object
		}
		for range 2 {
			for e, want := range given {
				got, err := e.Raw()
				if err != nil || got.Encoding != want.Encoding || !bytes.Equal(got.Data, want.Data) {
					t.Fatalf("%v at %s changed: %v", e.Key(), e.ResourceVersion(), err)
				}
				clear(got.Data)
			}
		}
	})
}

// reachable returns the bytes of all blobs that the store's entries keep alive, and how many are dictionaries.
func reachable(s *Store) (stored, dictionaries int) {
	seen := map[*blob]bool{}
	for slot := range s.postings.ascend(everything, types.NamespacedName{}) {
		for b := slot.entry.body.Load(); b != nil && !seen[b]; b = b.base {
			seen[b] = true
			stored += b.stored()
			if b.role == dictionary {
				dictionaries++
			}
		}
	}
	return stored, dictionaries
}

func TestMemoryFollowsInformation(t *testing.T) {
	const families, replicas, common, perFamily, perObject = 50, 10, 4000, 800, 100
	s := New(configMaps())
	for i := range families * replicas {
		family := i % families // replicas do not arrive together
		cm := configMap(fmt.Sprintf("f%d-%d", family, i), strconv.Itoa(i), strconv.Itoa(i+1),
			noise(-1, common)+noise(family, perFamily)+noise(families+i, perObject))
		cm.Labels = map[string]string{ownerLabel: strconv.Itoa(family)}
		must(t, s.Put(encode(t, wire.Protobuf, cm)))
	}
	information := common + families*(perFamily+replicas*perObject)
	if stored, _ := reachable(s); stored > information*3/2 {
		t.Errorf("%d bytes are stored for %d of information", stored, information)
	}
}

func TestDictionariesFollowDriftAndAreReleased(t *testing.T) {
	const eras, perEra = 12, 1500
	s := New(configMaps())
	survivors := map[string]string{}
	version := 0
	put := func(name, text string) *Entry {
		version++
		cm := configMap(name, name, strconv.Itoa(version), text)
		cm.Labels = map[string]string{ownerLabel: name}
		must(t, s.Put(encode(t, wire.Protobuf, cm)))
		e, _ := s.Get(keyOf(name))
		return e
	}
	for era := range eras {
		// Each era has boilerplate of its own, in more variants than any one neighbour shows.
		text := func() string { return noise(-era*8-version%8, 700) + noise(version, 100) }
		for i := range perEra {
			put(fmt.Sprint("churn-", i%20), text())
		}
		name := fmt.Sprint("survivor-", era)
		survivors[name] = text()
		if body := put(name, survivors[name]).body.Load(); body.stored() > 250 {
			t.Errorf("era %d: an object with 100 bytes of its own takes %d", era, body.stored())
		}
	}
	if _, dictionaries := reachable(s); dictionaries > keptEditions+1 || s.packer.edition() <= keptEditions+1 {
		t.Errorf("%d dictionaries of %d are held, want at most %d of more", dictionaries, s.packer.edition()+1, keptEditions+1)
	}
	for name, want := range survivors {
		if e, _ := s.Get(keyOf(name)); textOf(t, s, e) != want {
			t.Errorf("%s changed when it was repacked", name)
		}
	}
}

func TestIncompressibleVersionsDoNotPileUp(t *testing.T) {
	const objects, size = 20, 70_000
	s := New(configMaps())
	for i := range 3 * objects {
		must(t, s.Put(encode(t, wire.Protobuf, configMap(strconv.Itoa(i%objects), "u", strconv.Itoa(i+1), noise(i, size)))))
	}
	if stored, _ := reachable(s); stored > objects*(size+100) {
		t.Errorf("%d bytes are stored for %d", stored, objects*size)
	}
}

func TestAUIDIsHeldOnce(t *testing.T) {
	s := New(configMaps())
	for i := range 10 {
		must(t, s.Put(encode(t, wire.JSON, configMap(strconv.Itoa(i), noise(i, 36), strconv.Itoa(i+1), "text"))))
	}
	if e, _ := s.Get(keyOf("9")); e.body.Load().stored() >= 36 {
		t.Errorf("an object that has little but its UID takes %d bytes", e.body.Load().stored())
	}
}
