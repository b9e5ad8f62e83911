package store

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func TestATransformCannotDisturbTheOrder(t *testing.T) {
	config := configMaps()
	config.Transform = func(object wire.Object) (wire.Object, error) {
		var cm corev1.ConfigMap
		must(t, object.Decode(config.Kind, &cm))
		if cm.Data["text"] == "skip" {
			return wire.Object{}, ErrSkip
		}
		cm.UID, cm.ResourceVersion, cm.Labels = "", "1", cm.Data
		return encode(t, object.Encoding, &cm), nil
	}
	s := New(config)
	for _, cm := range []*corev1.ConfigMap{configMap("a", "u", "5", "first"), configMap("a", "u", "7", "second"), configMap("a", "u", "6", "late"), configMap("a", "u", "8", "skip")} {
		must(t, s.Put(encode(t, wire.Protobuf, cm)))
	}
	found, _, err := s.List(Query{Labels: labels.SelectorFromSet(labels.Set{"text": "second"})})
	must(t, err)
	if len(found) != 1 || found[0].UID() != "u" || found[0].ResourceVersion() != "7" || s.Version() != "7" {
		t.Fatalf("found %v at version %s", names(found), s.Version())
	}
	must(t, s.Remove(encode(t, wire.Protobuf, configMap("a", "u", "9", "skip"))))
	if s.Stats().Objects != 0 || s.Version() != "9" {
		t.Errorf("a skipped deletion left %+v at version %s", s.Stats(), s.Version())
	}
}

func TestAChangeSaysWhereItCameFrom(t *testing.T) {
	for _, reportFinal := range []bool{false, true} {
		var s *Store
		var got []string
		config := configMaps()
		config.ReportFinal = reportFinal
		config.Observe = func(c Change) {
			if got = append(got, fmt.Sprint(c.Listed, c.Initial)); c.Final != nil {
				got = append(got, textOf(t, s, c.Final))
			}
		}
		s = New(config)
		for _, name := range []string{"a", "b"} {
			listing := s.BeginList()
			must(t, listing.Put(encode(t, wire.JSON, configMap(name, name, "1", "stored"))))
			listing.Commit("2")
		}
		must(t, s.Remove(encode(t, wire.JSON, configMap("b", "b", "3", "final"))))
		want := []string{"true true", "true false", "true false", "false false"}
		if reportFinal {
			want = append(want, "final")
		}
		if !slices.Equal(got, want) || s.Stats() != (Stats{}) {
			t.Errorf("observed %q, want %q; the store holds %+v", got, want, s.Stats())
		}
	}
}

func TestASnapshotAgreesWithWhatWasObserved(t *testing.T) {
	const objects = 500
	observed := 0
	config := configMaps()
	config.Observe = func(Change) { observed++ }
	s := New(config)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range objects {
			if err := s.Put(encode(t, wire.Protobuf, configMap(fmt.Sprint(i), "u", fmt.Sprint(i+1), ""))); err != nil {
				t.Error(err)
			}
		}
	}()
	for finished := false; !finished; {
		select {
		case <-done:
			finished = true
		default:
		}
		s.Snapshot(func(entries []*Entry) {
			if len(entries) != observed || finished && observed != objects {
				t.Errorf("a snapshot has %d entries after %d changes", len(entries), observed)
			}
		})
	}
}
