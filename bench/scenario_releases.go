package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/usage"
	"github.com/settle-k8s/settle/helm"
)

// releaseScenario installs and upgrades releases of the chart from "helm create", and then leaves them alone.
func releaseScenario() scenario {
	return scenario{name: "releases", settleOnly: true, prepare: onRealServer, measure: measureReleases}
}

func (p plan) releases() int { return p.Objects / 50 }

// rest is how long the releases are left alone: a minute, at the default size.
func (p plan) rest() time.Duration { return time.Duration(p.Objects) * 6 * time.Millisecond }

func newChart() (*helm.Chart, error) {
	dir, err := os.MkdirTemp("", "settle-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path, err := chartutil.Create("web", dir)
	if err != nil {
		return nil, err
	}
	return helm.Load(path)
}

// beyondWatches counts the requests that are not watches. It counts apart the list
// of one object with which each renewal of a watch checks the server's version.
type beyondWatches struct {
	next           http.RoundTripper
	checks, others *atomic.Int64
}

func (t beyondWatches) RoundTrip(request *http.Request) (*http.Response, error) {
	switch query := request.URL.Query(); {
	case query.Get("limit") == "1":
		t.checks.Add(1)
	case !query.Has("watch"):
		t.others.Add(1)
	}
	return t.next.RoundTrip(request)
}

func measureReleases(ctx context.Context, t *trial) error {
	chart, chartErr := newChart()
	user, userErr := t.newUser()
	keys, err := t.createMany(ctx, t.releases(), func(name metav1.ObjectMeta) settle.Object {
		return &corev1.ConfigMap{ObjectMeta: name, Data: map[string]string{"tag": "1"}}
	})
	if err := errors.Join(chartErr, userErr, err); err != nil {
		return err
	}
	var checks, requests, ready atomic.Int64
	var counted sync.Map
	cfg := rest.CopyConfig(t.server)
	cfg.WrapTransport = func(next http.RoundTripper) http.RoundTripper { return beyondWatches{next, &checks, &requests} }
	before := usage.LiveHeap()
	m, err := settle.NewManager(cfg, settle.Options{Name: "releases", Namespaces: []string{keys[0].Namespace}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if err := settle.Register(m, settle.Controller[*corev1.ConfigMap]{
		Name: "release", OwnsAny: true, Workers: workers,
		Reconcile: func(ctx context.Context, p *settle.Pass, owner *corev1.ConfigMap) error {
			values := map[string]any{"fullnameOverride": "web-" + owner.Name, "image": map[string]any{"tag": owner.Data["tag"]}}
			err := helm.Ensure(ctx, p, helm.Release{Chart: chart, Name: owner.Name, Values: values})
			if settle.ReasonOf(err) == "ChildNotReady" {
				return errors.Join(err, reportAvailable(ctx, user, settle.Key{Namespace: owner.Namespace, Name: "web-" + owner.Name}))
			} else if err != nil {
				return err
			}
			if _, again := counted.LoadOrStore(owner.Name+owner.Data["tag"], true); !again {
				ready.Add(1)
			}
			return p.Prune(ctx)
		},
	}); err != nil {
		return err
	}
	count := int64(len(keys))
	return while(ctx, m.Run, func(ctx context.Context) error {
		if err := errors.Join(
			pollUntil(ctx, func() bool { return ready.Load() == count }),
			inParallel(ctx, workers, len(keys), func(ctx context.Context, i int) error {
				owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: keys[i].Namespace, Name: keys[i].Name}}
				return user.Patch(ctx, owner, types.MergePatchType, []byte(`{"data":{"tag":"2"}}`))
			}),
			pollUntil(ctx, func() bool {
				return ready.Load() == 2*count && usage.Gauge(m.Metrics(), "workqueue_depth")+usage.Gauge(m.Metrics(), "controller_runtime_active_workers") == 0
			}),
		); err != nil {
			return err
		}
		checks.Store(0)
		requests.Store(0)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(t.rest()):
		}
		t.record("requests", float64(requests.Load()))
		t.record("checks", float64(checks.Load()))
		t.record("heap", (usage.LiveHeap()-before)/float64(count))
		return nil
	})
}

// reportAvailable stands in for the Deployment controller, which the benchmark's server lacks.
func reportAvailable(ctx context.Context, user *settle.Client, key settle.Key) error {
	d, err := settle.Get[*appsv1.Deployment](ctx, user, key)
	if err != nil {
		return err
	}
	return user.Patch(ctx, d, types.MergePatchType, fmt.Appendf(nil, `{"status": {
		"observedGeneration": %d, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
		"conditions": [{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]}}`,
		d.Generation), settle.Subresource(d, "status"))
}
