package store

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func TestPostingsLeaveLittleRoomUnused(t *testing.T) {
	s := New(configMaps())
	for version, i := range rand.New(rand.NewPCG(1, 1)).Perm(2000) {
		cm := configMap(strconv.Itoa(i), "u", strconv.Itoa(version+1), "")
		cm.Labels = map[string]string{"own": cm.Name, "shared": strconv.Itoa(i % 7)}
		must(t, s.Put(encode(t, wire.Protobuf, cm)))
	}
	used, room := 0, 0
	for _, chunk := range s.postings.chunks {
		used, room = used+len(chunk), room+cap(chunk)
	}
	if room > used*5/4 {
		t.Errorf("%d postings have room for %d", used, room)
	}
}
