// Package standins plays the parts of kube-controller-manager, the scheduler
// and the kubelet on the simulated API server.
//
// Each stand-in looks at every object and takes one step. A step that changes
// something leads to another, and one that fails waits for the next change.
package standins

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

// StepDelay is how long the stand-ins take to react, and to go from one step to the next.
const StepDelay = 100 * time.Millisecond

const controllerManager = "kube-controller-manager"

// Controllers are the stand-ins of one server.
type Controllers struct {
	registry *registry.Registry
	enabled  []controller
	wake     chan struct{}

	// Only steps use these.
	podNames  map[types.UID]podNames             // by ReplicaSet
	templates map[string]*corev1.PodTemplateSpec // by StatefulSet revision
	deadline  time.Time                          // of a step that no change will prompt, or zero

	mu       sync.Mutex
	failing  map[workload]bool
	due      bool
	stepping bool
}

type controller struct {
	name string
	step func(*Controllers)
}

type workload struct {
	kind string
	key  types.NamespacedName
}

// notPlayed names upstream's other controllers, which a test may turn off to no effect.
const notPlayed = `bootstrap-signer certificatesigningrequest-approving certificatesigningrequest-cleaner
	certificatesigningrequest-signing clusterrole-aggregation cronjob daemonset device-taint-eviction disruption
	endpoints endpointslice-mirroring ephemeral-volume horizontal-pod-autoscaler
	kube-apiserver-serving-clustertrustbundle-publisher legacy-serviceaccount-token-cleaner node-ipam node-lifecycle
	persistentvolume-attach-detach persistentvolume-expander persistentvolume-protection
	persistentvolumeclaim-protection pod-garbage-collector podcertificaterequest-cleaner podgroup-protection
	replicationcontroller resourceclaim resourcepoolstatusrequest resourcequota root-ca-certificate-publisher
	selinux-warning service-cidr serviceaccount serviceaccount-token storage-version-migrator
	storageversion-garbage-collector taint-eviction token-cleaner ttl
	validatingadmissionpolicy-status volumeattributesclass-protection`

// New returns all the stand-ins but the named ones.
func New(r *registry.Registry, without []string) (*Controllers, error) {
	enabled := []controller{
		{"garbage-collector-controller", (*Controllers).collectGarbage},
		{"namespace-controller", (*Controllers).emptyNamespaces},
		{"crd-finalizer", (*Controllers).emptyCRDs},
		{"kubelet", (*Controllers).runPods},
		{"replicaset-controller", (*Controllers).runReplicaSets},
		{"deployment-controller", (*Controllers).runDeployments},
		{"statefulset-controller", (*Controllers).runStatefulSets},
		{"job-controller", (*Controllers).runJobs},
		{"ttl-after-finished-controller", (*Controllers).expireJobs},
		{"persistentvolume-binder-controller", (*Controllers).bindClaims},
		{"endpointslice-controller", (*Controllers).runEndpointSlices},
	}
	var names []string
	for _, m := range enabled {
		names = append(names, m.name)
	}
	for _, name := range without {
		stem, ok := strings.CutSuffix(name, "-controller")
		if !slices.Contains(names, name) && (!ok || !slices.Contains(strings.Fields(notPlayed), stem)) {
			return nil, fmt.Errorf("there is no controller named %q: the simulator runs %s", name, strings.Join(names, ", "))
		}
	}
	return &Controllers{
		registry:  r,
		enabled:   slices.DeleteFunc(enabled, func(m controller) bool { return slices.Contains(without, m.name) }),
		wake:      make(chan struct{}, 1),
		templates: map[string]*corev1.PodTemplateSpec{},
		failing:   map[workload]bool{},
	}, nil
}

// Run takes steps until ctx ends.
func (c *Controllers) Run(ctx context.Context) {
	for {
		var deadline <-chan time.Time
		if !c.deadline.IsZero() {
			deadline = time.After(time.Until(c.deadline))
		}
		select {
		case <-c.wake:
		case <-deadline:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(StepDelay):
		case <-ctx.Done():
			return
		}
		if c.registry.Exclusively(ctx, c.step) != nil {
			return
		}
	}
}

func (c *Controllers) step() {
	c.mu.Lock()
	c.due, c.stepping = false, true
	select {
	case <-c.wake:
	default:
	}
	c.mu.Unlock()

	c.deadline = time.Time{}
	for _, m := range c.enabled {
		m.step(c)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.stepping = false
}

// stepAt asks for a step at a time, unless an earlier one is asked for. Each step must ask anew.
func (c *Controllers) stepAt(t time.Time) {
	if c.deadline.IsZero() || t.Before(c.deadline) {
		c.deadline = t
	}
}

// Wake asks for a step.
func (c *Controllers) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = true
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Busy reports whether a step is due or under way.
func (c *Controllers) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.due || c.stepping
}

// Fail says whether a workload, which need not exist yet, is to fail.
func (c *Controllers) Fail(kind string, key types.NamespacedName, failing bool) error {
	if !slices.Contains([]string{"Deployment", "StatefulSet", "Job", "Pod"}, kind) {
		return fmt.Errorf("no stand-in can fail a %q: name a Deployment, StatefulSet, Job or Pod", kind)
	}
	c.mu.Lock()
	c.failing[workload{kind, key}] = failing
	c.mu.Unlock()
	c.Wake()
	return nil
}

func (c *Controllers) isFailing(kind, namespace, name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failing[workload{kind, types.NamespacedName{Namespace: namespace, Name: name}}]
}
