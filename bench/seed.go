package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/settle-k8s/settle/bench/internal/dataset"
)

// A seeder writes the test data through the API server, which adds its defaults and managedFields.
type seeder struct{ client client.Client }

// newSeeder also creates the namespaces and the custom kind.
func newSeeder(ctx context.Context, cfg *rest.Config) (*seeder, error) {
	ctrllog.SetLogger(logr.Discard())
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	c, err := client.New(cfg, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	objects := []client.Object{dataset.ApplicationCRD()}
	for _, name := range dataset.Namespaces() {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, object := range objects {
		if err := c.Create(ctx, object); err != nil {
			return nil, err
		}
	}
	var last error
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = c.List(ctx, &dataset.ApplicationList{})
		return last == nil, nil
	}) != nil {
		return nil, fmt.Errorf("the custom kind was not served in time: %w", last)
	}
	return &seeder{c}, nil
}

// fill creates count objects, and returns their mean size as the server sends them.
func (s *seeder) fill(ctx context.Context, k kind, count int) (meanBytes int, err error) {
	var total atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error {
			size, err := s.create(ctx, k, i)
			total.Add(int64(size))
			return err
		})
	}
	err = group.Wait()
	return int(total.Load()) / count, err
}

func (s *seeder) create(ctx context.Context, k kind, i int) (size int, err error) {
	object := k.generate(i)
	if err := s.client.Create(ctx, object, client.FieldOwner(k.manager)); err != nil {
		return 0, err
	}
	if k.statusManager != "" {
		version := object.GetResourceVersion()
		object = k.generate(i) // the reply to the create has no status
		object.SetResourceVersion(version)
		if err := s.client.Status().Update(ctx, object, client.FieldOwner(k.statusManager)); err != nil {
			return 0, err
		}
	}
	if message, ok := object.(interface{ Size() int }); ok {
		return message.Size(), nil
	}
	data, err := json.Marshal(object)
	return len(data), err
}
