package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/settle-k8s/settle"
)

// This file serves the scenarios that measure settle alone, with managers of their own.

// createMany creates count objects in a new namespace.
func (t *trial) createMany(ctx context.Context, count int, build func(metav1.ObjectMeta) settle.Object) ([]settle.Key, error) {
	user, namespace, err := t.newUserWithNamespace(ctx)
	if err != nil {
		return nil, err
	}
	keys := make([]settle.Key, count)
	return keys, inParallel(ctx, workers, count, func(ctx context.Context, i int) error {
		keys[i] = settle.Key{Namespace: namespace, Name: fmt.Sprint("object-", i)}
		return user.Create(ctx, build(metav1.ObjectMeta{Namespace: keys[i].Namespace, Name: keys[i].Name}))
	})
}

func (t *trial) newUserWithNamespace(ctx context.Context) (*settle.Client, string, error) {
	user, err := t.newUser()
	if err != nil {
		return nil, "", err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "trial-"}}
	err = user.Create(ctx, namespace)
	return user, namespace.Name, err
}

// newUser returns a client that caches nothing.
func (t *trial) newUser() (*settle.Client, error) {
	scheme, schemeErr := newScheme()
	m, err := settle.NewManager(t.server, settle.Options{Name: "user", Scheme: scheme, Logger: slog.New(slog.DiscardHandler)})
	if err := errors.Join(schemeErr, err); err != nil {
		return nil, err
	}
	return m.Client(), nil
}

func runAll(managers []*settle.Manager) func(context.Context) error {
	return func(ctx context.Context) error {
		all, ctx := errgroup.WithContext(ctx)
		for _, m := range managers {
			all.Go(func() error { return m.Run(ctx) })
		}
		return all.Wait()
	}
}

func pollUntil(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
}
