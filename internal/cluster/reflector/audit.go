package reflector

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// A restored etcd hands out its versions again. Once it has passed the store's, a watch resumes without
// complaint, in a history that is not the store's. No restore leaves a watch unbroken, so after a break
// the store is audited: compared with a list of metadata, for anything that one history cannot explain.
const (
	// outage is how long the server must have been out of sight for a restore to be likely.
	outage = 3 * time.Second
	// These are the least times between audits. Some proxies cut every watch.
	auditAfterOutage = 30 * time.Second
	auditAfterCut    = 10 * time.Minute
	// replayTime is how long a resumed watch gets to report the deletions that an audit has found.
	replayTime = 5 * time.Second
)

var errOtherHistory = errors.New("the server's objects do not follow from those that were watched")

// audits is when the store was and will be audited.
type audits struct {
	last, due time.Time // zero if there is none
	lostSight time.Time // when the last watch ended; zero while one is open
	// missing are the entries that the last audit did not find. replayed says that a watch has since had time to remove them.
	missing  []*store.Entry
	replayed bool
}

// request makes an audit due, no sooner than interval after the last. A short watch comes first:
// after most outages the server refuses to resume it, and the list that follows needs no audit.
func (a *audits) request(interval time.Duration) {
	at := a.last.Add(interval)
	if soonest := time.Now().Add(replayTime); at.Before(soonest) {
		at = soonest
	}
	if a.due.IsZero() || at.Before(a.due) {
		a.due = at
	}
}

// sighted notes that the server has answered.
func (a *audits) sighted() {
	if !a.lostSight.IsZero() && time.Since(a.lostSight) >= outage {
		a.due = time.Time{}
		a.request(auditAfterOutage)
	}
	a.lostSight = time.Time{}
}

// watchEnded notes the end of a watch that should have ended at end.
func (a *audits) watchEnded(end time.Time, steady bool) {
	a.lostSight, a.replayed = end, a.replayed || steady
	if left := time.Until(end); left > 0 {
		a.lostSight = time.Now()
		if left > outage {
			a.request(auditAfterCut)
		}
	}
}

// shorten returns a watch's timeout, cut down so that it ends when an audit needs attention.
func (a *audits) shorten(timeout time.Duration) time.Duration {
	switch {
	case len(a.missing) > 0:
		return replayTime + time.Second
	case a.due.IsZero():
		return timeout
	}
	return min(timeout, max(time.Until(a.due).Truncate(time.Second)+time.Second, replayTime+time.Second))
}

// audit returns errOtherHistory if the store cannot have come from the server's history. A change that races
// with it may look the same, which costs only a list. It does nothing unless an audit is due or under way.
func (r *Reflector) audit(ctx context.Context) error {
	a := &r.audits
	if a.replayed {
		for _, e := range a.missing {
			if held, _ := r.cfg.Store.Get(e.Key()); held == e {
				return errOtherHistory
			}
		}
		a.missing = nil
	}
	if a.due.IsZero() || time.Now().Before(a.due) {
		return nil
	}
	ours := r.cfg.Store.Version()
	entries, _, _ := r.cfg.Store.List(store.Query{}) // only an index can fail
	unlisted := make(map[types.NamespacedName]*store.Entry, len(entries))
	for _, e := range entries {
		unlisted[e.Key()] = e
	}
	metadata := r.selection
	metadata.Format = wire.Format{Protobuf: true, MetadataOnly: true}
	_, err := r.cfg.Client.List(ctx, metadata, func(obj wire.Object) error {
		m, err := obj.Meta()
		key := types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
		if err == nil && !follows(m, unlisted[key], ours) {
			return errOtherHistory
		}
		delete(unlisted, key)
		return err
	})
	if err != nil {
		return err
	}
	*a = audits{last: time.Now()}
	for _, e := range unlisted {
		a.missing = append(a.missing, e)
	}
	return nil
}

// follows reports whether listed is held, which may be nil, or is a later change that a watch from version will report.
func follows(listed wire.Meta, held *store.Entry, version string) bool {
	if held != nil && held.UID() == listed.UID && held.ResourceVersion() == listed.ResourceVersion {
		return true
	}
	isAfter := func(version string) bool {
		order, ordered := wire.CompareVersions(listed.ResourceVersion, version)
		return order > 0 || !ordered
	}
	return isAfter(version) && (held == nil || isAfter(held.ResourceVersion()))
}
