package cache

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/wait"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const kindUnavailable = "KindUnavailable"

// An UnreadableError is a read that got as far as no store. Config.Recovered reports when it could.
// It is never a NotFound.
type UnreadableError struct{ err error }

func (e *UnreadableError) Error() string { return e.err.Error() }
func (e *UnreadableError) Unwrap() error { return e.err }

// BlockedReason is the reason of the condition that a pass which returns e gets.
func (e *UnreadableError) BlockedReason() string {
	switch {
	case apierrors.IsForbidden(e.err):
		return "Forbidden"
	case meta.IsNoMatchError(e.err):
		return "KindNotInstalled"
	}
	return kindUnavailable
}

func unreadable(format string, args ...any) error {
	return &UnreadableError{fmt.Errorf(format, args...)}
}

// NeedsRetry reports whether a read that failed with err may succeed later without any watch saying so.
func NeedsRetry(err error) bool {
	if _, ok := errors.AsType[*UnreadableError](err); ok || errors.Is(err, context.Canceled) {
		return false
	}
	return wire.IsRequestFailure(err)
}

// await returns nil once h allows reads, and an error if waiting would not help.
func (k *kind) await(ctx context.Context, h *health) error {
	for first := true; ; first = false {
		changed, err := h.readable()
		if err == nil {
			return nil
		}
		// A kind that was installed a moment ago only awaits its watch's next attempt.
		if !errors.Is(err, errFirstList) && (!meta.IsNoMatchError(err) || !k.served(ctx)) {
			return unreadable("reading %s: %w", k.gvk.Kind, err)
		}
		if first {
			defer wait.ForCache(ctx, h.began)()
		}
		select {
		case <-changed:
		case <-k.ctx.Done():
			return unreadable("reading %s: %w", k.gvk.Kind, errStopped)
		case <-ctx.Done():
			return unreadable("waiting for the first list of %s: %w", k.gvk.Kind, context.Cause(ctx))
		}
	}
}

func (k *kind) served(ctx context.Context) bool {
	_, err := k.cache.Client.Resolve(ctx, k.gvk)
	return err == nil
}

// unlistable reports whether the kind is known to be served only by name.
func (k *kind) unlistable() bool {
	resource := k.resource.Load()
	return resource != nil && resource.NoList
}

// Usable returns nil once each watch of gvk has had its first result, and at least one can be read.
// A namespace that joins later does not count until it has had its result.
func (c *Cache) Usable(gvk schema.GroupVersionKind) error {
	failure := c.StatsOf(gvk).Unreadable
	readable := false
	for _, p := range c.partitions(gvk, "") {
		err, _ := p.health.state()
		first := errors.Is(err, errFirstList)
		if first && !p.joined {
			return err
		}
		readable = readable || err == nil || first
	}
	if readable {
		return nil
	}
	return failure
}
