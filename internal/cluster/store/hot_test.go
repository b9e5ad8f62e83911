package store

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func TestTheHotSetKeepsWhatIsReadAgainWithinItsBudget(t *testing.T) {
	const budget = 64 << 10
	config := configMaps()
	config.Hot = NewHotSet(budget)
	s := New(config)
	for i := range 200 {
		must(t, s.Put(encode(t, wire.Protobuf, configMap(strconv.Itoa(i), "u", strconv.Itoa(i+1), noise(i, 2000)))))
	}
	entries, _, err := s.List(Query{})
	must(t, err)

	for _, e := range entries {
		for range 3 {
			_, err := s.DecodeCold(e, &corev1.ConfigMap{})
			must(t, err)
		}
		textOf(t, s, e)
	}
	if stats := config.Hot.Stats(); stats.Objects != 0 {
		t.Fatalf("scans and single reads got in: %+v", stats)
	}

	favourite := entries[0]
	textOf(t, s, favourite)
	textOf(t, s, favourite)
	for _, e := range entries[1:] {
		textOf(t, s, e)
		textOf(t, s, e)
		hits := config.Hot.Stats().Hits
		if textOf(t, s, favourite); config.Hot.Stats().Hits != hits+1 {
			t.Fatal("the most read object was pushed out")
		}
	}
	if stats := config.Hot.Stats(); stats.Bytes > budget || stats.Bytes < budget*9/10 || stats.Objects > budget/2000 {
		t.Errorf("%+v, want nearly %d bytes", stats, budget)
	}

	s.BeginList().Commit("1000")
	if stats := config.Hot.Stats(); stats.Objects != 0 || stats.Bytes != 0 {
		t.Errorf("deleted objects stay hot: %+v", stats)
	}
}

func TestRoundsOfReadsDoNotTurnTheHotSetOver(t *testing.T) {
	config := configMaps()
	config.Hot = NewHotSet(256 << 10)
	s := New(config)
	for i := range 24 {
		must(t, s.Put(encode(t, wire.Protobuf, configMap(strconv.Itoa(i), "u", strconv.Itoa(i+1), noise(i, 20_000)))))
	}
	entries, _, err := s.List(Query{})
	must(t, err)
	hitsOfFourthRound := func(round []*Entry) (hits int) {
		for range 4 {
			before := config.Hot.Stats().Hits
			for _, e := range round {
				textOf(t, s, e)
			}
			hits = int(config.Hot.Stats().Hits - before)
		}
		return hits
	}

	if hits, fit := hitsOfFourthRound(entries[:20]), config.Hot.Stats().Objects; fit >= 20 || hits < fit {
		t.Errorf("a round of 20 had %d hits, though %d objects fit", hits, fit)
	}
	if hits := hitsOfFourthRound(entries[20:]); hits != 4 {
		t.Errorf("after the reads moved on to 4 other objects, %d were hits", hits)
	}
}
