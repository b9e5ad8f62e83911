package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

// A seeder writes the test data through the API server, which adds its defaults and managedFields.
type seeder struct {
	client    client.Client
	meanBytes map[string]int // of each kind that has been filled, as the server sends it
}

// newSeeder also creates the namespaces and the custom kinds.
func newSeeder(ctx context.Context, cfg *rest.Config) (*seeder, error) {
	scheme, schemeErr := newScheme()
	crds, crdErr := storageVersionCRDs()
	if err := errors.Join(schemeErr, crdErr); err != nil {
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
	if err := manifest.Apply(ctx, cfg, crds); err != nil {
		return nil, err
	}
	var last error
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = c.List(ctx, &dataset.ApplicationList{})
		return last == nil, nil
	}) != nil {
		return nil, fmt.Errorf("the custom kind was not served in time: %w", last)
	}
	return &seeder{c, map[string]int{}}, nil
}

// storageVersionCRDs returns the example's CRDs without the versions that need its conversion webhook.
func storageVersionCRDs() ([]manifest.Object, error) {
	crds, err := manifest.ReadFS(config.CRDs, ".")
	if err != nil {
		return nil, err
	}
	for _, object := range crds {
		var crd apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
			return nil, err
		}
		crd.Spec.Conversion = nil
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		if object.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&crd.Spec); err != nil {
			return nil, err
		}
	}
	return crds, nil
}

func (s *seeder) fill(ctx context.Context, k kind, count int) error {
	var total atomic.Int64
	err := inParallel(ctx, 16, count, func(ctx context.Context, i int) error {
		size, err := s.create(ctx, k, func() client.Object { return k.generate(i) })
		total.Add(int64(size))
		return err
	})
	s.meanBytes[k.name] = int(total.Load()) / count
	return err
}

func (s *seeder) create(ctx context.Context, k kind, generate func() client.Object) (size int, err error) {
	object := generate()
	if err := s.client.Create(ctx, object, client.FieldOwner(k.manager)); err != nil {
		return 0, err
	}
	if k.statusManager != "" {
		version := object.GetResourceVersion()
		object = generate() // the reply to the create has no status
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

// inParallel calls f for each i below count, and stops at the first failure.
func inParallel(ctx context.Context, atOnce, count int, f func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < count && running.Err() == nil; i++ {
		group.Go(func() error { return f(running, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
