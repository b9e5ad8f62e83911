package check

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// A cluster keeps a run's world up to date, through [Run.take].
type cluster interface {
	config() *rest.Config
	// follow has the world hold the objects of a resource from now on. An invariant may call it.
	follow(resource)
	// catchUp returns once the world shows every write that has returned.
	catchUp()
	// refusal returns the permission that u lacks for an answered request, if any.
	refusal(u user, req faults.Request) (permission, bool)
	failWorkload(kind string, key types.NamespacedName, failing bool) error
	stop() error
}

func startCluster(r *Run) (cluster, error) {
	if r.checker.opts.Real {
		return startReal(r)
	}
	return startSimulated(r)
}
