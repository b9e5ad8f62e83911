package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/settle-k8s/settle"
)

const trialTimeout = 10 * time.Minute

// A subject is a running library under measurement.
type subject struct {
	library
	requests atomic.Int64
}

// withSubject starts a contender, with no rate limit, and measures it once it is running.
func withSubject(ctx context.Context, cfg *rest.Config, c contender, measure func(context.Context, *subject) error) error {
	s := new(subject)
	cfg.QPS = -1
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{next, &s.requests} })
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	if s.library, err = c.new(cfg, scheme); err != nil {
		return err
	}

	ctx, stop := context.WithTimeout(ctx, trialTimeout)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.run(ctx) })
	group.Go(func() error {
		defer stop()
		if err := s.warmUp(ctx); err != nil {
			return fmt.Errorf("waiting for the manager to start: %w", err)
		}
		return measure(ctx, s)
	})
	return group.Wait()
}

// warmUp reads a Namespace until that takes no request. By then the manager runs, and the costs of
// connecting and of discovery, which belong to no kind, are paid.
func (s *subject) warmUp(ctx context.Context) error {
	namespaces := typed[corev1.Namespace](nil, &corev1.NamespaceList{}, kind{})
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		before := s.requests.Load()
		err := s.get(ctx, namespaces, settle.Key{Name: corev1.NamespaceDefault})
		if _, early := errors.AsType[*cache.ErrCacheNotStarted](err); early {
			return false, nil
		}
		return s.requests.Load() == before, err
	})
}

type countingTransport struct {
	next     http.RoundTripper
	requests *atomic.Int64
}

func (t countingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.requests.Add(1)
	return t.next.RoundTrip(request)
}
