package cache

import (
	"errors"
	"maps"
	"slices"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

var errRedefined = errors.New("the kind has been defined anew, and is being listed again")

// resolved takes what the partition's reflector has discovered. A CRD that was made again
// with another plural or scope needs other partitions, and none of its old objects is left.
func (p *partition) resolved(resource wire.Resource) {
	if resource.Plural == p.Resource.Plural && resource.Namespaced == p.Resource.Namespaced {
		return
	}
	k := p.kind
	k.cache.mu.Lock()
	if k.partitions[p.Namespace] != p || p.ctx.Err() != nil { // another has noticed first
		k.cache.mu.Unlock()
		return
	}
	old := slices.Collect(maps.Values(k.partitions))
	clear(k.partitions)
	k.resource.Store(&resource)
	k.syncPartitionsLocked("")
	k.cache.mu.Unlock()

	for _, p := range old {
		p.health.end(errRedefined)
		p.store.BeginList().Commit("") // reports the deletions that the watch missed
		p.cancel(errRedefined)
	}
	k.cache.Log.Info("The kind has been defined anew", "kind", k.gvk.Kind, "resource", resource.Plural, "namespaced", resource.Namespaced)
	if k.cache.Redefined != nil {
		k.cache.Redefined(k.gvk)
	}
}
