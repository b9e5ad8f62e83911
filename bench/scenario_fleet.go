package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/bench/internal/usage"
	"github.com/settle-k8s/settle/internal/sim/check"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

const (
	// Of every hangEvery clusters, one hangs after the cue hang.
	hangEvery     = 4
	hang      cue = "hang"
)

// By default there are 200 clusters of 100 Pods.
func (p plan) clusters() int       { return max(p.Objects/50, hangEvery) }
func (p plan) podsPerCluster() int { return max(p.Objects/100, 1) }

// fleetScenario watches Pods, Services and Deployments in each of many simulated clusters, over TLS.
func fleetScenario(name string, pods int) scenario {
	return scenario{name: name, prepare: fleetOf(pods).prepare, measure: func(ctx context.Context, t *trial) error {
		heap, goroutines := usage.LiveHeap(), runtime.NumGoroutine()
		return t.contender.watchFleet(ctx, t, func() {
			time.Sleep(time.Second) // for requests to wind down
			t.record("heap", (usage.LiveHeap()-heap)/float64(t.clusters()))
			t.record("goroutines", float64(runtime.NumGoroutine()-goroutines)/float64(t.clusters()))
		})
	}}
}

// hangingScenario times the owners of the healthy clusters, first alone and then beside those of the hanging ones.
func hangingScenario() scenario {
	return scenario{name: "hanging", settleOnly: true, prepare: fleetOf(dataset.Replicas).prepare, measure: func(ctx context.Context, t *trial) error {
		for _, round := range []string{"warm-up", "alone", "beside"} {
			if round == "beside" {
				if err := t.cue(hang); err != nil {
					return err
				}
			}
			began := time.Now()
			err := runFleet(ctx, t, round, func(i int) bool { return i%hangEvery > 0 || round == "beside" }, t.clusters()*(hangEvery-1)/hangEvery, func() {
				t.record(round, time.Since(began).Seconds())
			})
			if err != nil {
				return err
			}
		}
		return nil
	}}
}

// A fleetOf is clusters with that many Pods each.
type fleetOf int

// prepare gives each cluster a Secret with its kubeconfig, and a ConfigMap of the same name to be its owner.
func (pods fleetOf) prepare(ctx context.Context, s *stage) (_ setting, err error) {
	var hanging atomic.Bool
	var stops []func()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "fleet-"}}
	set := setting{server: s.plane.Config(), cues: map[cue]func(context.Context) error{hang: func(context.Context) error { hanging.Store(true); return nil }}}
	set.close = func() {
		for _, stop := range stops {
			stop()
		}
	}
	err = s.client.Create(ctx, namespace)
	for i := 0; i < s.plan.clusters() && err == nil; i++ {
		var kubeconfig []byte
		kubeconfig, err = pods.serveCluster(ctx, i, &stops, func() bool { return i%hangEvery == 0 && hanging.Load() })
		name := metav1.ObjectMeta{Namespace: namespace.Name, Name: strconv.Itoa(i)}
		err = errors.Join(err, s.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: name}), s.client.Create(ctx, &corev1.Secret{ObjectMeta: name, Data: map[string][]byte{"kubeconfig": kubeconfig}}))
	}
	if set.namespace = namespace.Name; err != nil {
		set.close()
	}
	return set, err
}

func (pods fleetOf) serveCluster(ctx context.Context, i int, stops *[]func(), hangs func() bool) (kubeconfig []byte, _ error) {
	server, err := simulator.New(simulator.Options{Seed: uint64(i), WithoutControllers: []string{"kubelet", "garbage-collector-controller"}})
	if err != nil {
		return nil, err
	}
	cfg, stop, err := simulator.Listen(mayHang{server.Config().Transport, hangs})
	if *stops = append(*stops, server.Close); err != nil {
		return nil, err
	}
	*stops = append(*stops, stop)
	user, err := settle.NewManager(server.Config(), settle.Options{Name: "user"})
	for n := 0; n < int(pods) && err == nil; n++ {
		pod := dataset.Pod(n)
		pod.Namespace = metav1.NamespaceDefault
		err = user.Client().Create(ctx, pod)
	}
	if err != nil {
		return nil, err
	}
	return check.Kubeconfig(cfg.Host, cfg.CAData, cfg.BearerToken)
}

type mayHang struct {
	next  http.RoundTripper
	hangs func() bool
}

func (m mayHang) RoundTrip(req *http.Request) (*http.Response, error) {
	if !m.hangs() {
		return m.next.RoundTrip(req)
	}
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func watchFleetWithSettle(ctx context.Context, t *trial, synced func()) error {
	return runFleet(ctx, t, "fleet", func(int) bool { return true }, t.clusters(), synced)
}

// runFleet reads the three kinds in each selected cluster, and ensures a Service there. It calls reached once that many owners are Ready.
func runFleet(ctx context.Context, t *trial, name string, selected func(i int) bool, count int, reached func()) error {
	m, err := settle.NewManager(t.server, settle.Options{Name: "fleet", Namespaces: []string{t.namespace}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	var ready sync.Map
	var readyCount atomic.Int64
	err = settle.Register(m, settle.Controller[*corev1.ConfigMap]{Name: name, Workers: workers, OwnsAny: true, Reconcile: func(ctx context.Context, p *settle.Pass, owner *corev1.ConfigMap) error {
		if i, err := strconv.Atoi(owner.Name); err != nil || !selected(i) {
			return nil
		}
		there, err := p.In(ctx, settle.Target{Kubeconfig: settle.KeyOf(owner)})
		if err != nil {
			return err
		}
		_, podsErr := settle.List[*corev1.Pod](ctx, there)
		_, deploymentsErr := settle.List[*appsv1.Deployment](ctx, there)
		if err := errors.Join(podsErr, deploymentsErr, there.Ensure(ctx, fleetService(name))); err != nil {
			return err
		}
		if _, again := ready.LoadOrStore(owner.Name, nil); !again {
			readyCount.Add(1)
		}
		return nil
	}})
	if err != nil {
		return err
	}
	return while(ctx, m.Run, func(ctx context.Context) error {
		err := pollUntil(ctx, func() bool { return int(readyCount.Load()) >= count })
		if err == nil {
			reached()
		}
		return err
	})
}

func fleetService(name string) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
}

// watchFleet gives each cluster one of controller-runtime's, and has no manager or controller beside them.
func (p peer) watchFleet(ctx context.Context, t *trial, synced func()) error {
	configs, err := fleetConfigs(ctx, t)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running errgroup.Group
	err = inParallel(ctx, workers, len(configs), func(attempt context.Context, i int) error {
		c, err := cluster.New(configs[i], func(o *cluster.Options) { o.Cache = p.options.Cache })
		if err != nil {
			return err
		}
		running.Go(func() error { return c.Start(ctx) })
		c.GetCache().WaitForCacheSync(attempt)
		reader := c.GetClient()
		return errors.Join(reader.Create(attempt, fleetService("fleet")),
			reader.List(attempt, &corev1.PodList{}), reader.List(attempt, &appsv1.DeploymentList{}), reader.List(attempt, &corev1.ServiceList{}))
	})
	if err == nil {
		synced()
	}
	stop()
	return errors.Join(err, running.Wait())
}

func fleetConfigs(ctx context.Context, t *trial) (configs []*rest.Config, _ error) {
	var secrets corev1.SecretList
	home, err := client.New(t.server, client.Options{})
	if err == nil {
		err = home.List(ctx, &secrets, client.InNamespace(t.namespace))
	}
	for _, secret := range secrets.Items {
		cfg, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
		if err != nil {
			return nil, fmt.Errorf("in Secret %s: %w", secret.Name, err)
		}
		cfg.QPS, configs = -1, append(configs, cfg)
	}
	return configs, err
}
