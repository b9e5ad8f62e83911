// Package simulator is a Kubernetes API server in memory, with stand-ins for
// the controllers that tests depend on. It opens no socket and waits only on
// channels and timers, so it works within testing/synctest as it does outside.
//
// docs/simulator.md lists what it does and does not do.
package simulator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
	"github.com/settle-k8s/settle/internal/sim/simulator/rbac"
	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
	"github.com/settle-k8s/settle/internal/sim/simulator/standins"
	"github.com/settle-k8s/settle/internal/sim/simulator/webhooks"
)

// Options configures a Server. The zero value runs every stand-in.
type Options struct {
	// Seed decides UIDs and generated names. Under one seed, an object gets
	// the same ones whatever else was created before it.
	Seed uint64
	// Name tells apart servers that share a seed. The UID of kube-system, which
	// identifies a cluster, follows from the two, and is random if neither is set.
	Name string
	// WithoutControllers turns off stand-ins, named as in kube-controller-manager's
	// --controllers flag. "kubelet" is the one that schedules and runs Pods.
	WithoutControllers []string
	// Inert turns off all of them.
	Inert bool
	// CRDs, if several servers share it, saves all but the first from compiling each CRD.
	CRDs *CRDCache
}

// A CRDCache holds compiled CRDs. The zero value is ready. It is safe for
// concurrent use, also from several synctest bubbles.
type CRDCache struct{ compiler kinds.Compiler }

// A Server is one simulated cluster. It is safe for concurrent use.
type Server struct {
	registry    *registry.Registry
	authorizer  rbac.Authorizer
	webhooks    *webhooks.Caller
	controllers *standins.Controllers
	running     context.Context
	stop        context.CancelFunc
	stopped     chan struct{}

	mu          sync.Mutex
	observers   []func(Commit)
	unsupported []string
}

// New starts a server that holds only the four namespaces of a new cluster.
// One that starts in a synctest bubble must be used and closed in it.
func New(opts Options) (*Server, error) {
	s := &Server{stopped: make(chan struct{})}
	s.running, s.stop = context.WithCancel(context.Background())
	s.webhooks = webhooks.New(s.running)
	var err error
	if s.registry, err = registry.New(&cmp.Or(opts.CRDs, &CRDCache{}).compiler, s.webhooks, s.committed); err != nil {
		return nil, err
	}
	if s.controllers, err = standins.New(s.registry, opts.WithoutControllers); err != nil {
		return nil, err
	}
	s.webhooks.Registry = s.registry
	s.authorizer = rbac.Authorizer{Registry: s.registry}
	seed := fmt.Sprint(opts.Seed, opts.Name)
	if s.registry.Seed(seed); opts.Seed == 0 && opts.Name == "" {
		s.registry.Seed(rand.Text())
	}
	w := registry.Write{Kind: s.registry.Builtin(corev1.GroupName, "namespaces"), Manager: "kube-apiserver"}
	for _, name := range []string{metav1.NamespaceDefault, corev1.NamespaceNodeLease, metav1.NamespacePublic, metav1.NamespaceSystem} {
		ns := w.Kind.New()
		ns.SetName(name)
		if _, err := s.registry.Create(w, ns); err != nil {
			return nil, err
		}
	}
	s.registry.Seed(seed)
	go func() {
		defer close(s.stopped)
		if !opts.Inert {
			s.controllers.Run(s.running)
		}
	}()
	return s, nil
}

const host = "simulator.invalid"

// Config returns a new configuration for an administrator, with no rate limit, whose Transport leads to s.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: "http://" + host, Transport: transport{s, rbac.Administrator()}, QPS: -1}
}

// Close ends the stand-ins and every watch. Later requests fail.
func (s *Server) Close() {
	s.stop()
	<-s.stopped
}

// Objects returns copies of everything stored, in the storage version and without
// managedFields, by group, resource, namespace and name.
func (s *Server) Objects() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, e := range s.registry.All() {
		objects = append(objects, s.export(e.Object))
	}
	return objects
}

// export leaves out managedFields, which are most of the cost of converting an object.
func (s *Server) export(obj kinds.Object) *unstructured.Unstructured {
	obj = kinds.Copy(obj)
	obj.SetManagedFields(nil)
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return u
	}
	u, err := kinds.Unstructured(obj)
	if err != nil {
		s.noteUnsupported("converting " + obj.GetName() + ": " + err.Error())
	}
	return u
}

// A Commit is one stored change.
type Commit struct {
	// Verb is "create", "update" or "delete": what became of the object, whatever the request's verb.
	Verb string
	// Object is a copy, without managedFields, of what is now stored or of what was until it was deleted.
	Object *unstructured.Unstructured
	// FieldManager is the writer's, or the start of its user agent if it named
	// none. The stand-ins are kube-controller-manager, kube-scheduler and kubelet.
	FieldManager string
	Subresource  string
}

// OnCommit adds a function to call after each stored change, in order. Nothing
// else is stored until it returns, so it may read the server and sees exactly
// that state. It must not write to the server, nor close it.
func (s *Server) OnCommit(observe func(Commit)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, observe)
}

func (s *Server) committed(c registry.Change) {
	s.controllers.Wake()
	s.mu.Lock()
	observers := s.observers
	s.mu.Unlock()
	for _, observe := range observers {
		verb := map[watch.EventType]string{watch.Added: "create", watch.Modified: "update", watch.Deleted: "delete"}[c.Type]
		observe(Commit{Verb: verb, Object: s.export(c.Object), FieldManager: c.Manager, Subresource: c.Subresource})
	}
}

// Busy reports whether the stand-ins have yet to look at the latest change.
func (s *Server) Busy() bool { return s.controllers.Busy() }

// FailWorkload says whether a workload, which need not exist yet, is to fail.
// A "Job" then fails. A "Pod" is not ready, nor are those of the latest template
// of a "Deployment" or "StatefulSet". Any other kind is listed by Unsupported.
func (s *Server) FailWorkload(kind string, key types.NamespacedName, failing bool) {
	if err := s.controllers.Fail(kind, key, failing); err != nil {
		s.noteUnsupported(err.Error())
	}
}

// Unsupported lists, once each, the requests that only a real server could have answered. Each got a 501.
func (s *Server) Unsupported() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.unsupported)
}

// ServedWebhooks reports whether anything has ever served one.
func (s *Server) ServedWebhooks() bool { return s.webhooks.Served() }

// UncalledWebhooks names those that a request matched, and that were passed over because nothing has served them.
func (s *Server) UncalledWebhooks() []string { return s.webhooks.Uncalled() }

func (s *Server) noteUnsupported(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.unsupported, what) {
		s.unsupported = append(s.unsupported, what)
	}
}

var errClosed = errors.New("the simulated API server is closed")
