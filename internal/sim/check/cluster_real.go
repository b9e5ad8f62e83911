package check

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/sim/faults"
)

const pollInterval = 200 * time.Millisecond

// realCluster lists what the run follows after each write, and now and then. It has one
// etcd, so lists of several kinds at one resourceVersion are a snapshot.
type realCluster struct {
	run     *Cluster
	cluster *devcluster.Cluster
	client  dynamic.Interface
	reviews authorizationclient.SubjectAccessReviewInterface

	mu       sync.Mutex
	followed map[schema.GroupKind]resource
	version  string // of the world
}

func startReal(r *Cluster) (server, error) {
	started, err := devcluster.Start(r.ctx, r.checker.opts.Cluster)
	if err != nil {
		return nil, err
	}
	c := &realCluster{run: r, cluster: started, followed: map[schema.GroupKind]resource{}}
	if c.client, err = dynamic.NewForConfig(c.config()); err != nil {
		return nil, errors.Join(err, started.Stop())
	}
	authorization, err := authorizationclient.NewForConfig(c.config())
	if err != nil {
		return nil, errors.Join(err, started.Stop())
	}
	c.reviews = authorization.SubjectAccessReviews()
	// Pods show that a rollout goes on, and Secrets what to keep out of a story.
	c.follow(resource{kind: corev1.SchemeGroupVersion.WithKind("Pod"), name: "pods"})
	c.follow(resource{kind: corev1.SchemeGroupVersion.WithKind("Secret"), name: "secrets"})
	r.background.Go(func() {
		for r.sleep(pollInterval) {
			c.catchUp()
		}
	})
	return c, nil
}

func (c *realCluster) config() *rest.Config {
	cfg := c.cluster.Config()
	cfg.QPS = -1
	return cfg
}

func (c *realCluster) follow(res resource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.followed[res.kind.GroupKind()]; ok {
		return
	}
	c.followed[res.kind.GroupKind()] = res
	objects, _ := c.listLocked(res)
	c.run.locked(func() {
		for at, obj := range objects {
			c.run.putLocked(at, obj)
		}
	})
}

// listLocked lists at the world's version, or takes a new one if there is none.
func (c *realCluster) listLocked(res resource) (objects map[ref]*unstructured.Unstructured, ok bool) {
	var opts metav1.ListOptions
	if c.version != "" {
		opts.ResourceVersion, opts.ResourceVersionMatch = c.version, metav1.ResourceVersionMatchExact
	}
	list, err := c.client.Resource(res.path()).List(c.run.ctx, opts)
	switch {
	case apierrors.IsNotFound(err): // its CRD has gone
		return nil, true
	case err != nil && c.run.ctx.Err() == nil:
		c.run.fail("The cluster does not list its %s: %v", res.name, err)
		fallthrough
	case err != nil:
		return nil, false
	}
	c.version = list.GetResourceVersion()
	objects = map[ref]*unstructured.Unstructured{}
	for i := range list.Items {
		objects[c.run.refOf(&list.Items[i])] = &list.Items[i]
	}
	return objects, true
}

func (c *realCluster) snapshot() (objects map[ref]*unstructured.Unstructured, kinds []schema.GroupKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version = ""
	objects = map[ref]*unstructured.Unstructured{}
	for kind, res := range c.followed {
		listed, ok := c.listLocked(res)
		if !ok {
			return nil, nil
		}
		maps.Copy(objects, listed)
		kinds = append(kinds, kind)
	}
	return objects, kinds
}

func (c *realCluster) catchUp() {
	r := c.run
	r.observing.Lock()
	defer r.observing.Unlock()
	now, kinds := c.snapshot()
	var known map[ref]*unstructured.Unstructured
	r.locked(func() { known = maps.Clone(r.world.objects) })
	changed := false
	for at, obj := range now {
		if old := known[at]; old == nil || old.GetResourceVersion() != obj.GetResourceVersion() {
			changed = r.take(at, obj) || changed
		}
	}
	for at := range known {
		if now[at] == nil && at.cluster == r.name && slices.Contains(kinds, at.GroupKind) {
			changed = r.take(at, nil) || changed
		}
	}
	if changed {
		r.checkInvariants()
	}
}

// refusal asks the server whether a 403 came from RBAC, and not from a quota or a namespace's deletion.
func (c *realCluster) refusal(u user, req faults.Request) (permission, bool) {
	if req.Code != http.StatusForbidden {
		return permission{}, false
	}
	if req.Verb == "patch" {
		req.Code = http.StatusCreated // as it would have been for an apply of a new object
	}
	for _, p := range needs(req) {
		review, err := c.reviews.Create(c.run.ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: u.name, Groups: u.groups,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: p.verb, Group: req.Group, Resource: req.Resource, Subresource: req.Subresource, Namespace: req.Namespace, Name: req.Name,
			},
		}}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return p, true
		}
	}
	return permission{}, false
}

func (c *realCluster) failWorkload(string, types.NamespacedName, bool) error {
	return errors.New("it works only on the simulator; leave out RealCluster")
}

func (c *realCluster) stop() error {
	var failure error
	select {
	case failure = <-c.cluster.Failed():
	default:
	}
	return errors.Join(failure, c.cluster.Stop())
}
