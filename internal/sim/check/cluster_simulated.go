package check

import (
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/faults"
	"github.com/settle-k8s/settle/internal/sim/simulator"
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
		if at := r.refOf(obj.Unstructured); isAdmission(at) {
			return nil, fmt.Errorf("the manifests hold the %s, and the simulator runs no admission; "+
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

// isAdmission reports whether an object is a webhook configuration or an admission policy.
func isAdmission(at ref) bool { return at.Group == admissionv1.GroupName }

func (c *simulatedCluster) committed(commit simulator.Commit) {
	r := c.run
	r.observing.Lock()
	defer r.observing.Unlock()
	at, obj := r.refOf(commit.Object), commit.Object
	if commit.Verb == "delete" {
		obj = nil
	}
	if commit.Verb == "create" && isAdmission(at) {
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
	return nil
}

// refusal works out what RBAC would say, since the simulator lets anybody do anything.
func (c *simulatedCluster) refusal(u user, req faults.Request) (permission, bool) {
	rules, name := c.rulesOf(u, req.Namespace), req.Name
	if req.Verb == "create" && req.Subresource == "" { // the server authorizes before it reads the body
		name = ""
	}
	for _, p := range needs(req) {
		wanted := rbacv1.PolicyRule{APIGroups: []string{p.group}, Resources: []string{p.resource}, Verbs: []string{p.verb}}
		if name != "" {
			wanted.ResourceNames = []string{name}
		}
		if covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{wanted}); !covered {
			return p, true
		}
	}
	return permission{}, false
}

// rulesOf returns the rules that are bound to u, cluster-wide or in a namespace.
func (c *simulatedCluster) rulesOf(u user, namespace string) (rules []rbacv1.PolicyRule) {
	kind := func(name string) schema.GroupKind { return schema.GroupKind{Group: rbacv1.GroupName, Kind: name} }
	for _, obj := range slices.Concat(c.run.list(kind("ClusterRoleBinding")), c.run.list(kind("RoleBinding"))) {
		binding := decodeRBAC[rbacv1.RoleBinding](obj)
		if binding.Namespace != "" && binding.Namespace != namespace || !u.isAmong(binding.Subjects, binding.Namespace) {
			continue
		}
		for _, role := range c.run.list(kind(binding.RoleRef.Kind)) {
			if role.GetName() == binding.RoleRef.Name && (role.GetNamespace() == "" || role.GetNamespace() == binding.Namespace) {
				rules = append(rules, decodeRBAC[rbacv1.Role](role).Rules...)
			}
		}
	}
	return rules
}

// decodeRBAC also takes the cluster-wide twin of T, which has the same fields.
func decodeRBAC[T rbacv1.Role | rbacv1.RoleBinding](obj *unstructured.Unstructured) (typed T) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &typed) // the server encoded it from such a type
	return typed
}
