package settletest_test

import (
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/settletest"
)

// A Cloud makes one bucket for each token.
type Cloud interface {
	CreateBucket(ctx context.Context, token string) (id string, err error)
}

// runBuckets gives a bucket to each ConfigMap that asks for one.
func runBuckets(ctx context.Context, cfg *rest.Config, opts settle.Options, cloud Cloud) error {
	mgr, err := settle.NewManager(cfg, opts)
	if err != nil {
		return err
	}
	err = settle.Register(mgr, settle.Controller[*corev1.ConfigMap]{
		Name: "bucket",
		Reconcile: func(ctx context.Context, p *settle.Pass, cm *corev1.ConfigMap) error {
			if cm.Data["bucket"] != "wanted" {
				return nil
			}
			id, err := cloud.CreateBucket(ctx, rand.Text())
			if err != nil {
				return err
			}
			return p.Edit(ctx, cm, func() error { cm.Data["bucket"] = id; return nil })
		},
	})
	if err != nil {
		return err
	}
	return mgr.Run(ctx)
}

type fakeCloud struct {
	run     *settletest.Run
	mu      sync.Mutex
	buckets map[string]string // IDs by token
}

func (c *fakeCloud) CreateBucket(ctx context.Context, token string) (id string, err error) {
	err = c.run.Call(ctx, "create bucket", func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.buckets[token] == "" {
			c.buckets[token] = "b-" + rand.Text()[:8]
		}
		id = c.buckets[token]
		return nil
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

func (c *fakeCloud) state() any {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.buckets)
}

func TestBuckets(t *testing.T) {
	settletest.Check(t, func(r *settletest.Run) {
		cloud := &fakeCloud{run: r, buckets: map[string]string{}}
		r.Outside("buckets", cloud.state)
		r.Start(func(ctx context.Context, cfg *rest.Config) error {
			return runBuckets(ctx, cfg, settle.Options{Name: "buckets", Logger: r.Logger()}, cloud)
		})
		r.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: photos}, data: {bucket: wanted}}`)
		r.Settle()
	})
}
