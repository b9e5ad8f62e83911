//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
)

const (
	replicas = 3
	patience = 3 * time.Minute
)

// A stage is the cluster and the replicas. It sees the cluster through client-go, not through what it judges.
type stage struct {
	plan
	cluster *devcluster.Cluster
	client  *kubernetes.Clientset
	log     *os.File
	live    [replicas]*process // the first is never killed, so that a leak would show in it
	all     []*process
	round   int

	mu       sync.Mutex
	children map[childOf]map[string]bool // the name of each that was ever seen
}

type childOf struct{ key, round string }

func start(ctx context.Context, p plan) (*stage, error) {
	cluster, err := devcluster.Start(ctx, devcluster.Options{Bare: true})
	if err != nil {
		return nil, err
	}
	s := &stage{plan: p, cluster: cluster, children: map[childOf]map[string]bool{}}
	if err := s.set(ctx); err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *stage) set(ctx context.Context) (err error) {
	if s.client, err = kubernetes.NewForConfig(s.cluster.Config()); err != nil {
		return err
	}
	if s.log, err = os.CreateTemp("", "settle-soak-*.log"); err != nil {
		return err
	}
	fmt.Printf("The replicas log to %s.\n", s.log.Name())
	if _, err := s.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	for i := range s.objects {
		obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: objectName(i), Labels: map[string]string{roundLabel: "0"}}}
		if _, err := s.client.CoreV1().ConfigMaps(namespace).Create(ctx, obj, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	children := informers.NewSharedInformerFactory(s.client, 0).Core().V1().ServiceAccounts().Informer()
	_, err = children.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { s.saw(obj.(*corev1.ServiceAccount)) }})
	if err := errors.Join(err, children.SetWatchErrorHandler(func(*cache.Reflector, error) {}), s.cluster.WriteKubeconfig(s.kubeconfig())); err != nil {
		return err
	}
	go children.RunWithContext(ctx)
	for i := range s.live {
		if err := s.startReplica(i); err != nil {
			return err
		}
	}
	return nil
}

func objectName(i int) string { return "object-" + strconv.Itoa(i) }

func (s *stage) kubeconfig() string { return filepath.Join(s.cluster.Dir(), "soak.kubeconfig") }

func (s *stage) startReplica(i int) error {
	p, err := startProcess(s.kubeconfig(), s.log)
	if err == nil {
		s.live[i], s.all = p, append(s.all, p)
	}
	return err
}

func (s *stage) stop() error {
	for _, p := range s.all {
		_ = p.end(syscall.SIGKILL)
	}
	return errors.Join(s.cluster.Stop(), s.log.Close())
}

func (s *stage) saw(child *corev1.ServiceAccount) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := childOf{child.OwnerReferences[0].Name, child.Labels[roundLabel]}
	if s.children[id] == nil {
		s.children[id] = map[string]bool{}
	}
	s.children[id][child.Name] = true
}

// change gives an object a round that it has never had.
func (s *stage) change(ctx context.Context, i int) error {
	s.round++
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"%d"}}}`, roundLabel, s.round)
	_, err := s.client.CoreV1().ConfigMaps(namespace).Patch(ctx, objectName(i), types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// rest waits until every object is right and the shards are shared evenly, and returns the first replica's usage then.
func (s *stage) rest(ctx context.Context) (footprint, error) {
	if err := poll(ctx, func() error { return errors.Join(s.converged(ctx), s.even(ctx)) }); err != nil {
		return footprint{}, fmt.Errorf("it did not converge in %v: %w", patience, err)
	}
	_, before := s.live[0].notes()
	var now []footprint
	err := poll(ctx, func() error {
		if _, now = s.live[0].notes(); len(now) < len(before)+3 {
			return errors.New("the first replica has stopped reporting")
		}
		return nil
	})
	if err != nil {
		return footprint{}, err
	}
	return now[len(now)-1], nil
}

func (s *stage) converged(ctx context.Context) error {
	objects, err := s.client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	children, err := s.client.CoreV1().ServiceAccounts(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	rounds := map[string][]string{}
	for _, child := range children.Items {
		s.saw(&child)
		owner := child.OwnerReferences[0].Name
		rounds[owner] = append(rounds[owner], child.Labels[roundLabel])
	}
	for _, obj := range objects.Items {
		if want, got := obj.Labels[roundLabel], rounds[obj.Name]; obj.Annotations[doneAnnotation] != want || len(got) != 1 || got[0] != want {
			return fmt.Errorf("%s is in round %s, says %q, and has children of rounds %v", obj.Name, want, obj.Annotations[doneAnnotation], got)
		}
	}
	return nil
}

func (s *stage) even(ctx context.Context) error {
	leases, err := s.client.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	held := map[string]int{}
	for _, l := range leases.Items {
		if strings.HasPrefix(l.Name, "soak-shard-") {
			held[*l.Spec.HolderIdentity]++
		}
	}
	for holder, n := range held {
		if holder == "" || n != shards/replicas {
			return fmt.Errorf("the shards are shared as %v", held)
		}
	}
	return nil
}

func poll(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(patience); ; {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
