package store

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

func TestTagsKeepEveryOwnerAndLabel(t *testing.T) {
	meta, want := wire.Meta{Owners: []types.UID{"first", "second"}}, map[string]string{}
	for i, key := range append([]string{"a", "app.kubernetes.io/nam", strings.Repeat("k", 300)}, commonKeys[:]...) {
		want[key] = strings.Repeat("v", 9*i) // from none to more than one byte of length can say
		meta.Labels = append(meta.Labels, wire.Label{Key: key, Value: want[key]})
	}
	packed := newTags(meta, "")
	if got := maps.Collect(packed.labels()); !maps.Equal(got, want) {
		t.Errorf("got labels %v, want %v", got, want)
	}
	if got := slices.Collect(packed.owners()); !slices.Equal(got, meta.Owners) {
		t.Errorf("got owners %v, want %v", got, meta.Owners)
	}
	if strings.Contains(string(packed), "managed-by") {
		t.Error("a common key is spelled out")
	}
}
