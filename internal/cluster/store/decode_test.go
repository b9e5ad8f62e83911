package store

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// wrapped is a second Go type for ConfigMaps. It inherits methods that do not know about it.
type wrapped struct{ corev1.ConfigMap }

func TestEveryFormComesFromTheOneEntry(t *testing.T) {
	for _, encoding := range []wire.Encoding{wire.JSON, wire.Protobuf} {
		config := configMaps()
		config.Hot = NewHotSet(0)
		s := New(config)
		cm := configMap("ns/a", "u", "7", "hello")
		cm.Generation = 3
		must(t, s.Put(encode(t, encoding, cm)))
		e, _ := s.Get(keyOf("ns/a"))

		cm.SetGroupVersionKind(config.Kind)
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(cm)
		must(t, err)
		for range 3 { // cold, admitted and hot
			for _, want := range []runtime.Object{
				cm, &wrapped{*cm}, &unstructured.Unstructured{Object: content},
				&metav1.PartialObjectMetadata{TypeMeta: cm.TypeMeta, ObjectMeta: cm.ObjectMeta},
			} {
				got, err := s.Decode(e, want)
				if err != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("%v: got %#v, %v\nwant %#v", encoding, got, err, want)
				}
				got.(metav1.Object).SetName("the caller owns it")
			}
		}
		if hits := config.Hot.Stats().Hits; hits < 3 {
			t.Errorf("%v: %d hits, want at least one for each type that can be copied", encoding, hits)
		}
	}
}

func TestAnEntryKnowsItsMetadata(t *testing.T) {
	s := New(configMaps())
	cm := configMap("ns/a", "u", "7", "")
	cm.Generation, cm.DeletionTimestamp = 3, new(metav1.Now())
	cm.Labels = map[string]string{ownerLabel: "q", "empty": ""}
	cm.OwnerReferences = []metav1.OwnerReference{{UID: "p"}}
	must(t, s.Put(encode(t, wire.Protobuf, cm)))
	e, _ := s.Get(keyOf("ns/a"))
	_, hasEmpty := e.Label("empty")
	_, hasOther := e.Label("other")
	got := fmt.Sprintln(e.Key(), e.UID(), e.ResourceVersion(), e.Generation(), e.Terminating(), e.Owners(), hasEmpty, hasOther)
	if want := "ns/a u 7 3 true [p q] true false\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnUnreadableObjectIsNamedAndKept(t *testing.T) {
	nested := strings.Repeat("[", MaxNesting) + strings.Repeat("]", MaxNesting)
	for want, data := range map[string]string{
		`"/data/text"`:   `{"text":12345}`,
		"nests deeper":   nested,
		"over the limit": `{"text":"` + strings.Repeat("12345", MaxObjectBytes/5) + `"}`,
	} {
		s := New(configMaps())
		must(t, s.AddIndex("text", byText))
		must(t, s.Put(wire.Object{Data: []byte(`{"data":` + data + `,"metadata":{"namespace":"ns","name":"a","resourceVersion":"1"}}`)}))
		must(t, s.Put(encode(t, wire.JSON, configMap("ns/b", "u", "2", "red"))))

		e, _ := s.Get(keyOf("ns/a"))
		if e == nil {
			t.Fatalf("%s: it was taken for deleted", want)
		}
		_, err := s.Decode(e, &corev1.ConfigMap{})
		failure, ok := errors.AsType[*ObjectError](err)
		if !ok || failure.Key != (types.NamespacedName{Namespace: "ns", Name: "a"}) ||
			!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "12345") {
			t.Errorf("got %v, want an error that names ns/a, says %s and quotes no value", err, want)
		}
		entries, _, err := s.List(Query{Index: "text", Value: "red"})
		if got := fmt.Sprint(names(entries), failedObjects(err)); got != "[ns/b] [ns/a]" {
			t.Errorf("%s: entries and failures are %s", want, got)
		}

		must(t, s.Put(encode(t, wire.JSON, configMap("ns/a", "", "3", "red"))))
		if entries, _, err := s.List(Query{Index: "text", Value: "red"}); err != nil || len(entries) != 2 {
			t.Errorf("%s: after the repair: %v, %v", want, names(entries), err)
		}
	}
}

func TestAnObjectWithoutANameIsAnError(t *testing.T) {
	s := New(configMaps())
	for _, data := range []string{``, `[]`, `{}`, `{"metadata":{"name":1}}`} {
		if err := s.Put(wire.Object{Data: []byte(data)}); err == nil {
			t.Errorf("%q was accepted", data)
		}
	}
}
