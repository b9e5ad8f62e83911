package reflector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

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
// A kind that cannot be watched is polled: paging ⇄ watching, with a pause.
//
// A version that cannot be resumed from leads back to resolving, since a CRD that is
// made again looks no different, and so does a resource that is gone. Only a completed list leads to watching.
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
	pause    bool          // back off first
	sleep    time.Duration // or wait this long
	failure  error         // nil if the ending is routine
	midWatch bool          // the failure came through a watch that had opened well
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
	find := r.cfg.Client.Resolve
	if r.lists.Load() > 0 {
		find = r.cfg.Client.Rediscover
	}
	resource, err := find(ctx, r.cfg.Kind)
	if err != nil {
		return r.failed(err, resolving)
	}
	if r.selection.Resource = resource; r.cfg.Resolved != nil {
		r.cfg.Resolved(resource)
	}
	if resource.NoList && resource.NoWatch {
		return r.failed(fmt.Errorf("%w: read it with settle.Live()", apierrors.NewMethodNotSupported(resource.GroupResource(), "list")), resolving)
	}
	return step{next: streaming}
}

// verify guards against a server restored from a backup, which would accept a
// watch from its own future and stay silent. It comes before every resumption:
// even a bookmark does not rule out a restore since, or beneath the server's cache.
func (r *Reflector) verify(ctx context.Context) step {
	ours := r.cfg.Store.Version()
	if _, ordered := wire.CompareVersions(ours, ours); !ordered {
		r.audits = audits{}
		return step{next: watching}
	}
	theirs, err := r.cfg.Client.Version(ctx, r.selection)
	if order, _ := wire.CompareVersions(theirs, ours); err == nil && order < 0 {
		err = errOtherHistory
	} else if err == nil {
		r.audits.sighted()
		err = r.audit(ctx)
		r.audits.lostSight = time.Now()
	}
	switch {
	case errors.Is(err, errOtherHistory):
		r.log.WarnContext(ctx, "The API server went back in time, as after a restore; listing again", "ours", ours, "theirs", theirs)
		return step{next: resolving, pause: true}
	case apierrors.IsForbidden(err):
		// A streaming list needs only the verb watch. If that is gone too, the watch will say so.
		if r.audits = (audits{}); !r.warnedOfList {
			r.warnedOfList = true
			r.log.WarnContext(ctx, "Without permission to list, a restore of the cluster from a backup would go unnoticed", "error", err)
		}
	case isCut(err) && !r.audits.due.IsZero() && theirs != "": // a list can get through such a proxy
		return step{next: resolving, pause: true}
	case err != nil:
		return r.failed(err, verifying)
	}
	return step{next: watching}
}

// isCut reports whether a stream just stopped, as any may at any time.
func isCut(err error) bool {
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return false
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) || wire.BrokeOff(err)
}
