package settle_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle"
)

// The main function of an operator.
func Example() {
	opts := settle.Options{Name: "site-operator", Scheme: siteScheme()}
	opts.BindFlags(flag.CommandLine)
	flag.Parse()
	cfg, err := opts.LoadConfig()
	orExit(err)
	mgr, err := settle.NewManager(cfg, opts)
	orExit(err)

	err = settle.Register(mgr, settle.Controller[*Site]{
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
	if err := settle.ChildReady(server); err != nil { // Progressing until it has rolled out
		return err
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

// A Site waits for its ConfigMap, and goes on when that appears. No watch is declared.
func ExampleRegister() {
	mgr := siteManager(`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}, spec: {config: shop, replicas: 2}}`)
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name:       "site",
		Conditions: func(s *Site) *[]metav1.Condition { return &s.Status.Conditions },
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			_, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: site.Namespace, Name: site.Spec.Config})
			return err
		},
	}))
	defer runInBackground(mgr)()
	printWhen(mgr, "shop", "Blocked")

	orExit(mgr.Client().Create(context.Background(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}}))
	printWhen(mgr, "shop", "Ready")
	// Output:
	// shop is Blocked (NotFound)
	// shop is Ready (Reconciled)
}

// Ensure repairs the field that it sets, and leaves the other alone.
func ExamplePass_Ensure() {
	mgr := siteManager(`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}, spec: {host: shop.example.com}}`)
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name: "site",
		Owns: []settle.Object{&corev1.ConfigMap{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			return p.Ensure(ctx, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: site.Name},
				Data:       map[string]string{"host": site.Spec.Host},
			})
		},
	}))
	defer runInBackground(mgr)()
	isRight := func(child *corev1.ConfigMap) bool { return child.Data["host"] == "shop.example.com" }
	child := waitFor(mgr, "shop", isRight)

	orExit(mgr.Client().Edit(context.Background(), child, func() error {
		child.Data = map[string]string{"host": "wrong.example.com", "note": "mine"}
		return nil
	}))
	fmt.Println(waitFor(mgr, "shop", isRight).Data)
	// Output: map[host:shop.example.com note:mine]
}

// One ConfigMap in each namespace, except where somebody else has one of that name.
func ExampleReasonOf() {
	mgr := siteManager(
		`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: shop}}`,
	)
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name: "copies",
		Owns: []settle.Object{&corev1.ConfigMap{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			namespaces, err := settle.List[*corev1.Namespace](ctx, p)
			if err != nil {
				return err
			}
			var errs []error
			site.Status.LeftOut = nil
			for _, ns := range namespaces {
				if ns.DeletionTimestamp != nil {
					continue
				}
				err := p.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: site.Name}})
				switch settle.ReasonOf(err) {
				case "NotOwned", "OwnedByAnother":
					site.Status.LeftOut = append(site.Status.LeftOut, ns.Name)
				default:
					errs = append(errs, err)
				}
			}
			return errors.Join(append(errs, p.Prune(ctx))...)
		},
	}))
	defer runInBackground(mgr)()
	fmt.Println(waitFor(mgr, "shop", func(s *Site) bool { return len(s.Status.LeftOut) > 0 }).Status.LeftOut)
	// Output: [kube-system]
}

// A read sees a write at once, without waiting for the watch.
func ExampleGet() {
	ctx, mgr := context.Background(), siteManager()
	defer runInBackground(mgr)()
	key := settle.Key{Namespace: "default", Name: "shop"}
	_, err := settle.Get[*Site](ctx, mgr.Client(), key)
	fmt.Println("not found:", apierrors.IsNotFound(err))

	orExit(mgr.Client().Create(ctx, &Site{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec:       SiteSpec{Host: "shop.example.com"},
	}))
	site, err := settle.Get[*Site](ctx, mgr.Client(), key)
	orExit(err)
	fmt.Println(site.Spec.Host)
	// Output:
	// not found: true
	// shop.example.com
}

func ExampleList() {
	client := siteManager(
		`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop, labels: {tier: public}}}`,
		`{apiVersion: example.com/v1, kind: Site, metadata: {name: wiki, labels: {tier: staff}}}`,
		`{apiVersion: example.com/v1, kind: Site, metadata: {name: blog, labels: {tier: public}}}`,
	).Client()
	public := labels.Set{"tier": "public"}.AsSelector()
	sites, err := settle.List[*Site](context.Background(), client, settle.InNamespace("default"), settle.Matching(public))
	orExit(err)
	for _, site := range sites {
		fmt.Println(site.Name)
	}
	// Output:
	// blog
	// shop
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
	mgr := siteManager(
		`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}, spec: {host: example.com}}`,
		`{apiVersion: example.com/v1, kind: Site, metadata: {name: blog}, spec: {host: example.com}}`,
	)
	err := settle.RegisterIndex(mgr, settle.Index[*Site]{
		Name:   "host",
		Values: func(s *Site) []string { return []string{s.Spec.Host} },
	})
	orExit(err)
	orExit(settle.Register(mgr, settle.Controller[*Site]{
		Name:       "hosts",
		Conditions: func(s *Site) *[]metav1.Condition { return &s.Status.Conditions },
		Reconcile: func(ctx context.Context, p *settle.Pass, site *Site) error {
			rivals, err := settle.List[*Site](ctx, p, settle.ByIndex("host", site.Spec.Host))
			if err == nil && len(rivals) > 1 {
				return settle.Blocked("HostTaken", "%d Sites claim %s", len(rivals), site.Spec.Host)
			}
			return err
		},
	}))
	defer runInBackground(mgr)()
	printWhen(mgr, "shop", "Blocked")

	orExit(mgr.Client().Delete(context.Background(), &Site{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}}))
	printWhen(mgr, "shop", "Ready")
	// Output:
	// shop is Blocked (HostTaken)
	// shop is Ready (Reconciled)
}

func ExampleClient_Edit() {
	ctx, client := context.Background(), siteManager(`{apiVersion: v1, kind: Node, metadata: {name: worker-1, labels: {zone: a}}}`).Client()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}}
	err := client.Edit(ctx, node, func() error {
		node.Spec.Unschedulable = true
		return nil
	})
	orExit(err)
	fmt.Println(node.Labels, node.Spec.Unschedulable)
	// Output: map[zone:a] true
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
	mgr := siteManager(
		`{apiVersion: example.com/v1, kind: Site, metadata: {name: shop}, spec: {host: shop.example.com}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: routes}}`,
	)
	err := settle.RegisterTask(mgr, settle.Task{
		Name: "routes",
		Run: func(ctx context.Context, p *settle.Pass) error {
			routes := map[string]string{}
			for site, err := range settle.All[*Site](ctx, p) {
				if err != nil {
					return err
				}
				routes[site.Spec.Host] = settle.KeyOf(site).String()
			}
			config, err := settle.Get[*corev1.ConfigMap](ctx, p, settle.Key{Namespace: "default", Name: "routes"})
			if err != nil {
				return err
			}
			return p.Edit(ctx, config, func() error { config.Data = routes; return nil })
		},
	})
	orExit(err)
	defer runInBackground(mgr)()
	fmt.Println(waitFor(mgr, "routes", func(config *corev1.ConfigMap) bool { return len(config.Data) > 0 }).Data)
	// Output: map[shop.example.com:default/shop]
}

func ExampleOnly() {
	mgr := siteManager(
		`{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {nodeName: north, containers: [{name: web, image: web}]}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: placement}}`,
	)
	err := settle.RegisterTask(mgr, settle.Task{
		Name: "placement",
		Run: func(ctx context.Context, p *settle.Pass) error {
			pods, err := settle.List[*corev1.Pod](ctx, p, settle.Only(func(pod *corev1.Pod) any {
				return pod.Spec.NodeName // a new status is no news
			}))
			if err != nil {
				return err
			}
			nodes := map[string]string{}
			for _, pod := range pods {
				nodes[pod.Name] = pod.Spec.NodeName
			}
			return p.Apply(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "placement"}, Data: nodes})
		},
	})
	orExit(err)
	defer runInBackground(mgr)()
	fmt.Println(waitFor(mgr, "placement", func(config *corev1.ConfigMap) bool { return len(config.Data) > 0 }).Data)
	// Output: map[web:north]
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
