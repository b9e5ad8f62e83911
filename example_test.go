package settle_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/settle-k8s/settle"
)

// Site is the custom kind of these examples: a web server and its DNS record.
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              SiteSpec   `json:"spec"`
	Status            SiteStatus `json:"status,omitzero"`
}

type SiteSpec struct {
	Host     string `json:"host"`
	Config   string `json:"config"`
	Replicas int32  `json:"replicas"`
}

type SiteStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Replicas           int32              `json:"replicas,omitempty"`
	RecordID           string             `json:"recordID,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (s *Site) DeepCopyObject() runtime.Object {
	dup := *s
	s.DeepCopyInto(&dup.ObjectMeta)
	dup.Status.Conditions = slices.Clone(s.Status.Conditions)
	return &dup
}

func siteScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Site"}, &Site{})
	orExit(builtin.AddToScheme(scheme))
	return scheme
}

func siteManager() *settle.Manager {
	opts := settle.Options{Name: "site-operator", Scheme: siteScheme()}
	opts.BindFlags(flag.CommandLine)
	flag.Parse()
	cfg, err := opts.LoadConfig()
	orExit(err)
	mgr, err := settle.NewManager(cfg, opts)
	orExit(err)
	return mgr
}

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	mgr := siteManager()
	err := settle.Register(mgr, settle.Controller[*Site]{
		Name:       "site",
		Owns:       []settle.Object{&appsv1.Deployment{}},
		Conditions: func(s *Site) *[]metav1.Condition { return &s.Status.Conditions },
		Reconcile:  reconcileSite,
	})
	orExit(err)
	orExit(mgr.Run(settle.SignalContext()))
}

func reconcileSite(ctx context.Context, p *settle.Pass, site *Site) error {
	// Reading it is all it takes to watch it. While it is missing, the Site is Blocked.
	config, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: site.Namespace, Name: site.Spec.Config})
	if err != nil {
		return err
	}
	if config.Data["image"] == "" {
		return settle.Stalled("NoImage", "ConfigMap %s has no key \"image\"", config.Name)
	}
	server := siteServer(site, config.Data["image"])
	if err := p.Ensure(ctx, server); err != nil {
		return err
	}
	site.Status.Replicas = server.Status.ReadyReplicas
	if server.Status.ObservedGeneration < server.Generation || server.Status.UpdatedReplicas != server.Status.Replicas || site.Status.Replicas < site.Spec.Replicas {
		return settle.Progressing("RollingOut", "%d of %d replicas are ready", site.Status.Replicas, site.Spec.Replicas)
	}
	return p.Prune(ctx)
}

func siteServer(site *Site, image string) *appsv1.Deployment {
	selector := map[string]string{"example.com/site": site.Name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(site.Spec.Replicas),
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "server", Image: image}}},
			},
		},
	}
}

func ExampleKindOptions() {
	opts := settle.Options{
		Name:       "site-operator",
		Namespaces: []string{"shop", "blog"},
		Kinds: []settle.KindOptions{
			{Kind: &corev1.Pod{}, Labels: labels.Set{"app": "site"}.AsSelector()},
			{Kind: &corev1.ConfigMap{}, Bodies: settle.BodiesOnDemand},
		},
	}
	cfg, err := opts.LoadConfig()
	orExit(err)
	mgr, err := settle.NewManager(cfg, opts)
	orExit(err)
	orExit(mgr.Run(settle.SignalContext()))
}

func ExampleRegisterIndex() {
	mgr := siteManager()
	err := settle.RegisterIndex(mgr, settle.Index[*Site]{
		Name:   "host",
		Values: func(s *Site) []string { return []string{s.Spec.Host} },
	})
	orExit(err)
	orExit(settle.Register(mgr, settle.Controller[*Site]{Name: "hosts", Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
		rivals, err := settle.List[*Site](ctx, p, settle.ByIndex("host", site.Spec.Host))
		if err == nil && len(rivals) > 1 {
			return settle.Blocked("HostTaken", "%d Sites claim %s", len(rivals), site.Spec.Host)
		}
		return err
	}}))
}

func ExampleClient_Edit() {
	ctx, client := context.Background(), siteManager().Client()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}}
	err := client.Edit(ctx, node, func() error {
		node.Spec.Unschedulable = true
		return nil
	})
	orExit(err)
}

func ExampleSubresource() {
	ctx, client := context.Background(), siteManager().Client()
	pod, err := settle.Get[*corev1.Pod](ctx, client, settle.Key{Namespace: "shop", Name: "web-0"})
	orExit(err)
	err = client.Create(ctx, &policyv1.Eviction{}, settle.Subresource(pod, "eviction"))
	orExit(err)
}

func ExamplePass_Own() {
	reconcile := func(ctx context.Context, p *settle.Pass, site *Site) error {
		pods, err := settle.List[*corev1.Pod](ctx, p, settle.OwnedBy(site))
		if err != nil {
			return err
		}
		for range int(site.Spec.Replicas) - len(pods) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: site.Name + "-"}}
			pod.Spec.Containers = []corev1.Container{{Name: "server", Image: "server"}}
			if err := p.Own(pod); err != nil {
				return err
			}
			if err := p.Create(ctx, pod); err != nil {
				return err
			}
		}
		return nil
	}
	orExit(settle.Register(siteManager(), settle.Controller[*Site]{Name: "pods", Owns: []settle.Object{&corev1.Pod{}}, Reconcile: reconcile}))
}

// A dnsService is a system outside the cluster.
type dnsService interface {
	// Put makes or updates the one record that has token.
	Put(ctx context.Context, token, host string) (id string, err error)
	// Delete succeeds if no record has token.
	Delete(ctx context.Context, token string) error
	// Changed yields the Site of each record that somebody else edits, until ctx ends.
	Changed(ctx context.Context) <-chan settle.Key
}

func ExamplePass_IdempotencyKey() {
	var dns dnsService // your client
	mgr := siteManager()
	err := settle.Register(mgr, settle.Controller[*Site]{
		Name: "dns",
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			p.RecheckAfter(10 * time.Minute)
			id, err := dns.Put(ctx, p.IdempotencyKey("record"), site.Spec.Host)
			if err == nil {
				site.Status.RecordID = id
			}
			return err
		},
		Finalize: func(ctx context.Context, p *settle.Pass, _ *Site) error {
			return dns.Delete(ctx, p.IdempotencyKey("record"))
		},
	})
	orExit(err)
	err = mgr.Go("dns-changes", func(ctx context.Context) error {
		for key := range dns.Changed(ctx) {
			if err := mgr.Wake("dns", key); err != nil {
				return err
			}
		}
		return nil
	})
	orExit(err)
}

func ExampleWatch() {
	err := settle.Register(siteManager(), settle.Controller[*Site]{
		Name:      "site",
		Owns:      []settle.Object{&appsv1.Deployment{}},
		Reconcile: reconcileSite,
		Filter:    settle.AnnotationsChanged[*Site],
		Watches: []settle.Watcher{settle.Watch[*corev1.Namespace]{
			Filter: settle.LabelsChanged[*corev1.Namespace],
			Map: func(ctx context.Context, r settle.Reader, ns *corev1.Namespace) (keys []settle.Key, err error) {
				sites, err := settle.List[*Site](ctx, r, settle.InNamespace(ns.Name))
				for _, site := range sites {
					keys = append(keys, settle.KeyOf(site))
				}
				return keys, err
			},
		}},
	})
	orExit(err)
}

func ExampleController_manages() {
	err := settle.Register(siteManager(), settle.Controller[*networkingv1.Ingress]{
		Name: "ingress",
		Manages: func(_ context.Context, _ settle.Reader, ingress *networkingv1.Ingress) (bool, error) {
			class := ingress.Spec.IngressClassName
			return class != nil && *class == "site", nil
		},
		Reconcile: func(_ context.Context, _ *settle.Pass, ingress *networkingv1.Ingress) error {
			ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{Hostname: "edge.example.com"}}
			return nil
		},
	})
	orExit(err)
}

func ExampleController_unstructured() {
	err := settle.Register(siteManager(), settle.Controller[*unstructured.Unstructured]{
		Name:       "backup",
		Kind:       schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Backup"},
		Conditions: func(*unstructured.Unstructured) *[]metav1.Condition { return nil },
		Reconcile: func(_ context.Context, _ *settle.Pass, backup *unstructured.Unstructured) error {
			return unstructured.SetNestedField(backup.Object, "backups/"+backup.GetName(), "status", "path")
		},
	})
	orExit(err)
}

func ExampleRegisterTask() {
	err := settle.RegisterTask(siteManager(), settle.Task{
		Name: "routes",
		Run: func(ctx context.Context, p *settle.Pass) error {
			routes := map[string]string{}
			for site, err := range settle.All[*Site](ctx, p) {
				if err != nil {
					return err
				}
				routes[site.Spec.Host] = settle.KeyOf(site).String()
			}
			config, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: "edge", Name: "routes"})
			if err != nil {
				return err
			}
			return p.Edit(ctx, config, func() error { config.Data = routes; return nil })
		},
	})
	orExit(err)
}

func ExampleBlocked() {
	errQuota := errors.New("the quota is used up")
	err := settle.Blocked("NoQuota", "creating the record: %w", errQuota)
	fmt.Println(err)
	fmt.Println(errors.Is(err, errQuota))
	// Output:
	// creating the record: the quota is used up
	// true
}
