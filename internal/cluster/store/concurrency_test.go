package store

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func TestReadersWritersListsAndIndexesRunTogether(t *testing.T) {
	const keys, versions = 50, 1500
	config := configMaps()
	config.Hot = NewHotSet(32 << 10)
	s := New(config)
	objects := make([]wire.Object, versions)
	for i := range objects {
		version := strconv.Itoa(i + 1)
		objects[i] = encode(t, wire.Protobuf, configMap(strconv.Itoa(i%keys), "u", version, "all "+noise(i/100, 400)+" "+version))
	}
	report := func(err error) {
		if err != nil {
			t.Error(err)
		}
	}

	var group sync.WaitGroup
	group.Go(func() {
		for i, object := range objects {
			report(s.Put(object))
			if i%500 == 499 {
				s.BeginList() // abandoned
			}
		}
	})
	group.Go(func() {
		for i, object := range objects {
			report(s.Saw(object))
			if e, _ := s.Get(keyOf(strconv.Itoa(i % keys))); e == nil || before(e.ResourceVersion(), strconv.Itoa(i+1)) {
				t.Errorf("a read missed the write of version %d", i+1)
			}
		}
	})
	for reader := range 3 {
		group.Go(func() {
			index := fmt.Sprint("text", reader)
			report(s.AddIndex(index, byText))
			for range 30 {
				entries, _, err := s.List(Query{Index: index, Value: "all"})
				report(err)
				for _, e := range entries {
					object, err := s.Decode(e, &corev1.ConfigMap{})
					if err != nil || !strings.HasSuffix(object.(*corev1.ConfigMap).Data["text"], " "+e.ResourceVersion()) {
						t.Errorf("%v has the wrong body: %v", e.Key(), err)
					}
				}
			}
		})
	}
	group.Wait()
	for reader := range 3 {
		if entries, _, err := s.List(Query{Index: fmt.Sprint("text", reader), Value: "all"}); err != nil || len(entries) != keys {
			t.Errorf("index %d has %d entries, %v; want %d", reader, len(entries), err, keys)
		}
	}
}

func TestAStuckIndexFunctionHoldsUpOnlyItsOwnWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(configMaps())
		release := make(chan struct{})
		must(t, s.AddIndex("slow", func(object wire.Object) ([]string, error) {
			values, err := byText(object)
			if len(values) > 0 {
				<-release
			}
			return values, err
		}))
		stuck, result := encode(t, wire.JSON, configMap("a", "u", "1", "stuck")), make(chan error)
		go func() { result <- s.Saw(stuck) }()
		synctest.Wait()

		must(t, s.Put(encode(t, wire.JSON, configMap("a", "u", "2", ""))))
		close(release)
		must(t, <-result)
		if e, _ := s.Get(keyOf("a")); e.ResourceVersion() != "2" {
			t.Errorf("the slow write took the key back to version %s", e.ResourceVersion())
		}
	})
}

// A stuckConfigMap is not decoded from protobuf until it is released.
type stuckConfigMap struct {
	corev1.ConfigMap
	release <-chan struct{}
}

func (cm *stuckConfigMap) Unmarshal(data []byte) error {
	<-cm.release
	return cm.ConfigMap.Unmarshal(data)
}

func TestASlowReaderDoesNotHoldUpTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, release := configMaps(), make(chan struct{})
		config.Hot, config.New = NewHotSet(0), func() runtime.Object { return &stuckConfigMap{release: release} }
		s := New(config)
		must(t, s.Put(encode(t, wire.Protobuf, configMap("a", "u", "1", "old"))))
		e, _ := s.Get(keyOf("a"))
		var reader sync.WaitGroup
		reader.Go(func() {
			if object, err := s.Decode(e, &corev1.ConfigMap{}); err != nil || object.(*corev1.ConfigMap).Data["text"] != "old" {
				t.Errorf("the reader got %v, %v", object, err)
			}
		})
		synctest.Wait()

		must(t, s.Put(encode(t, wire.Protobuf, configMap("a", "u", "2", "new"))))
		if now, _ := s.Get(keyOf("a")); now.ResourceVersion() != "2" {
			t.Errorf("the store is at version %s", now.ResourceVersion())
		}
		close(release)
		reader.Wait()
	})
}

func TestASlowRelistDoesNotHoldUpReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, release := configMaps(), make(chan struct{})
		config.New = func() runtime.Object { return &stuckConfigMap{release: release} }
		s := New(config)
		cm := configMap("a", "u", "1", "text")
		must(t, s.Put(encode(t, wire.JSON, cm)))
		// The same version in another encoding is compared by decoding it, with the writers' lock held.
		listing, item, result := s.BeginList(), encode(t, wire.Protobuf, cm), make(chan error, 1)
		go func() { result <- listing.Put(item) }()
		synctest.Wait()

		entries, _, err := s.List(Query{})
		if e, _ := s.Get(keyOf("a")); err != nil || len(entries) != 1 || textOf(t, s, e) != "text" || len(result) > 0 {
			t.Errorf("listed %v, %v; the relist has moved on: %t", names(entries), err, len(result) > 0)
		}
		close(release)
		must(t, <-result)
	})
}
