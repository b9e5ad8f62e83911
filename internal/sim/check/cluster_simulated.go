package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/sim/simulator"
	"github.com/settle-k8s/settle/internal/sim/simulator/rbac"
)

// simulatedCluster hears of each change as it is stored.
type simulatedCluster struct {
	run    *Cluster
	server *simulator.Server
}

func startSimulated(r *Cluster) (server, error) {
	opts := r.checker.opts.Cluster
	if r.name != "" {
		opts.Bare, opts.Manifests = false, nil
		if r.checker.opts.Real { // its controllers are not the simulator's
			opts.WithoutControllers = nil
		}
	}
	if opts.Bare {
		return nil, errors.New("the option Bare needs RealCluster; on the simulator, use WithoutControllers")
	}
	for _, obj := range opts.Manifests {
		if at := r.refOf(obj.Unstructured); isPolicy(at) {
			return nil, fmt.Errorf("the manifests hold the %s, and the simulator evaluates no admission policy; "+
				"leave it out, use RealCluster, or if it need only exist, create it in the scenario", at)
		}
	}
	off := slices.Clone(opts.WithoutControllers)
	if opts.WithoutNodes {
		off = append(off, "kubelet")
	}
	server, err := simulator.New(simulator.Options{Seed: r.seed(), WithoutControllers: off, CRDs: &r.checker.crds})
	if err != nil {
		return nil, err
	}
	c := &simulatedCluster{r, server}
	server.OnCommit(c.committed)
	r.observing.Lock()
	for _, obj := range server.Objects() {
		r.locked(func() { r.putLocked(r.refOf(obj), obj) })
	}
	r.observing.Unlock()
	if err := manifest.Apply(r.ctx, server.Config(), opts.Manifests); err != nil {
		server.Close()
		return nil, err
	}
	return c, nil
}

// isPolicy reports whether an object is an admission policy or its binding.
func isPolicy(at ref) bool {
	return at.Group == admissionv1.GroupName && !strings.HasSuffix(at.Kind, "WebhookConfiguration")
}

func (c *simulatedCluster) committed(commit simulator.Commit) {
	r := c.run
	r.observing.Lock()
	defer r.observing.Unlock()
	at, obj := r.refOf(commit.Object), commit.Object
	if commit.Verb == "delete" {
		obj = nil
	}
	if commit.Verb == "create" && isPolicy(at) {
		r.note(byCluster, "stores the %s, and will not enforce it", at)
		r.locked(func() { r.unenforced = append(r.unenforced, at.String()) })
	}
	if r.take(at, obj) {
		r.checkInvariants()
	}
}

func (c *simulatedCluster) config() *rest.Config { return c.server.Config() }

func (c *simulatedCluster) follow(resource) {}

func (c *simulatedCluster) catchUp() {
	if unsupported := c.server.Unsupported(); len(unsupported) > 0 {
		c.run.fail("The simulator does not do this; use settletest.RealCluster.\n%s", bullets(unsupported))
	}
}

func (c *simulatedCluster) failWorkload(kind string, key types.NamespacedName, failing bool) error {
	c.server.FailWorkload(kind, key, failing)
	return nil
}

func (c *simulatedCluster) stop() error {
	c.server.Close()
	c.run.locked(func() {
		c.run.unenforced = append(c.run.unenforced, c.server.UncalledWebhooks()...)
		c.run.servedWebhooks = c.run.servedWebhooks || c.server.ServedWebhooks()
	})
	return nil
}

// refusal asks what RBAC would have said, since the controllers' requests are an administrator's.
func (c *simulatedCluster) refusal(u user, req faults.Request) (permission, bool) {
	name := req.Name
	if req.Verb == "create" && req.Subresource == "" { // the server authorizes before it reads the body
		name = ""
	}
	for _, p := range needs(req) {
		if !c.server.Allows(u.name, rbac.Action{Verb: p.verb, Group: p.group, Resource: p.resource, Namespace: req.Namespace, Name: name}) {
			return p, true
		}
	}
	return permission{}, false
}
