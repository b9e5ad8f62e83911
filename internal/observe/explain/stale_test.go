package explain

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
)

func TestAKindIsStaleOnceItsWatchFailsOrFallsSilent(t *testing.T) {
	now := time.Unix(1000, 0)
	for _, c := range []struct {
		stats cache.KindStats
		want  string
	}{
		{cache.KindStats{LastContact: now.Add(-55 * time.Second)}, ""},
		{cache.KindStats{Failure: errors.New("it is not installed")}, ""},
		{cache.KindStats{LastContact: now.Add(-95 * time.Second)}, "The API server has said nothing about Pod for 1m35s: it may be frozen or cut off"},
		{cache.KindStats{LastContact: now.Add(-time.Second), Failure: errors.New("refused")}, "The API server has said nothing about Pod for 1s: refused"},
	} {
		c.stats.Kind = schema.GroupVersionKind{Kind: "Pod"}
		if got := Staleness([]cache.KindStats{c.stats}, now); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
