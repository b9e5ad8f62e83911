package check

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/sim/faults"
)

// A Cluster is a run, seen from one of its clusters. The steps of a scenario act on that one.
type Cluster struct {
	*Run
	name   string // empty for the first
	server server
	access *access // nil on a real cluster
	admin  *rest.Config
}

// A server keeps a run's world up to date, through [Run.take].
type server interface {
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

// NewCluster adds an empty simulated cluster to the run.
func (r *Run) NewCluster(name string) *Cluster {
	r.proceed()
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		r.Fatalf("NewCluster was given the name %q: %s.", name, strings.Join(problems, "; "))
	}
	if slices.ContainsFunc(r.allClusters(), func(c *Cluster) bool { return c.name == name }) {
		r.Fatalf("There is a cluster %q already. Give each a name of its own.", name)
	}
	c, err := r.addCluster(name)
	r.must("NewCluster", err)
	return c
}

func (r *Run) addCluster(name string) (c *Cluster, err error) {
	c = &Cluster{Run: r, name: name}
	if name == "" && r.checker.opts.Real {
		c.server, err = startReal(c)
	} else if c.access, err = newAccess(name); err == nil {
		c.server, err = startSimulated(c)
	}
	if err != nil {
		return nil, err
	}
	c.admin = c.configThrough(r.steps)
	r.locked(func() { r.clusters = append(r.clusters, c) })
	return c, nil
}

func (r *Run) allClusters() []*Cluster {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clusters
}

// clusterAt returns the cluster that requests for a host go to.
func (r *Run) clusterAt(host string) *Cluster {
	all := r.allClusters()
	return all[max(0, slices.IndexFunc(all, func(c *Cluster) bool { return c.access.isAt(host) }))]
}

// seed differs between the clusters of a run, so that their UIDs do.
func (c *Cluster) seed() uint64 {
	if c.name == "" {
		return c.trial.randomSeed()
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, c.trial.randomSeed(), c.name)
	return hash.Sum64()
}

// inCluster returns the words that follow an object or a request to say where it is.
func inCluster(name string) string {
	if name == "" {
		return ""
	}
	return " in " + name
}

// Config is for the scenario's own requests, which meet no faults.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.admin) }

// Start runs a controller on c for the rest of the run.
func (c *Cluster) Start(main Controller) {
	c.proceed()
	if main == nil {
		c.Fatalf("Start was given a nil function; pass one that runs the controller.")
	}
	c.start(func(ctx context.Context, through *faults.Injector) error {
		cfg := c.configThrough(through)
		if account := c.checker.opts.ServiceAccount; account.Name != "" && c.access == nil {
			cfg.Impersonate.UserName = userOf(account).name
		}
		return main(ctx, cfg)
	})
}
