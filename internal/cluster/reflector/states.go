package reflector

import (
	"context"
	"errors"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A state is what the reflector tries next. With nothing going wrong:
//
//	resolving → streaming → verifying ⇄ watching
//
// and where the server has no streaming lists:
//
//	resolving → streaming → paging → watching ⇄ verifying
//
// A version that cannot be resumed from leads back to streaming, and a resource
// that is gone to resolving. Only a completed list leads to watching.
type state uint8

const (
	resolving state = iota // finding the kind's resource
	streaming              // reading a streaming list, then the changes that follow it
	paging                 // reading a paged list
	verifying              // making sure that the server is not behind the store
	watching               // reading changes, from where the store stands
)

// A step is how an attempt ended.
type step struct {
	next     state
	pause    bool  // back off first
	failure  error // nil if the ending is routine
	midWatch bool  // the failure came through a watch that had opened well
}

func (r *Reflector) attempt(ctx context.Context, current state) step {
	switch current {
	case streaming:
		return r.streamList(ctx)
	case paging:
		return r.pageList(ctx)
	case verifying:
		return r.verify(ctx)
	case watching:
		return r.watch(ctx)
	default:
		return r.resolve(ctx)
	}
}

// failed returns the step after an error, which is retry unless the resource is gone.
func (r *Reflector) failed(err error, retry state) step {
	if apierrors.IsNotFound(err) && r.cfg.Resource == nil {
		// The store stays as it is: a version that is no longer served still has its objects.
		r.cfg.Client.Forget(r.cfg.Kind)
		return step{next: resolving, pause: true, failure: wire.NoSuchKind(r.cfg.Kind)}
	}
	return step{next: retry, pause: true, failure: err}
}

func (r *Reflector) resolve(ctx context.Context) step {
	if r.cfg.Resource != nil {
		r.selection.Resource = *r.cfg.Resource
		return step{next: streaming}
	}
	resource, err := r.cfg.Client.Resolve(ctx, r.cfg.Kind)
	if err != nil {
		return r.failed(err, resolving)
	}
	r.selection.Resource = resource
	return step{next: streaming}
}

// verify guards against a server restored from a backup, which would accept a
// watch from its own future and stay silent. It comes before every resumption:
// even a bookmark does not rule out a restore since, or beneath the server's cache.
func (r *Reflector) verify(ctx context.Context) step {
	ours := r.cfg.Store.Version()
	if _, ordered := wire.CompareVersions(ours, ours); !ordered {
		return step{next: watching}
	}
	theirs, err := r.cfg.Client.Version(ctx, r.selection)
	switch order, _ := wire.CompareVersions(theirs, ours); {
	case apierrors.IsForbidden(err):
		// A streaming list needs only the verb watch. If that is gone too, the watch will say so.
		if !r.warnedOfList {
			r.warnedOfList = true
			r.log.WarnContext(ctx, "Without permission to list, a restore of the cluster from a backup would go unnoticed", "error", err)
		}
	case err != nil:
		return r.failed(err, verifying)
	case order < 0:
		r.log.WarnContext(ctx, "The API server went back in time, as after a restore; listing again", "ours", ours, "theirs", theirs)
		return step{next: streaming, pause: true}
	}
	return step{next: watching}
}

// isCut reports whether a stream just stopped, as any may at any time.
func isCut(err error) bool {
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return false
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err)
}
